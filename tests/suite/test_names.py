import pytest

import orbital_bench as ob
from orbital_bench.plugins.attacks.pgd import PGD
from orbital_bench.plugins.models.eegnet.plugin import EEGNet
from orbital_bench.plugins.objectives.trades import Trades
from orbital_bench.suite.loader import load_suite
from orbital_bench.suite.variants import variants_of


def subclass(parent, **attributes):
    return type("Mine", (parent,), {"__module__": __name__, **attributes})()


def variants(*objectives):
    return variants_of(
        load_suite("demo", {"recovery.objectives": ["clean", *objectives, "trades"]}), "eegnet"
    )


def test_each_pruned_width_has_a_batch_norm_control():
    made = variants()
    assert [name for name in made if name.endswith("BN")] == ["S25-BN", "S50-BN"]
    control = made["S25-BN"]
    assert [step.compressor.name for step in control.steps] == ["magnitude", "batch-norm"]
    assert (control.variant.role, control.variant.recovery) == ("control", "BN")
    assert control.variant.widths == made["S25-raw"].variant.widths


def test_a_label_is_not_inherited():
    made = variants(subclass(Trades, name="mine"))
    assert type(made["S25-TRADES"].steps[-1].objective) is Trades
    assert made["S25-mine"].steps[-1].objective.name == "mine"


@pytest.mark.parametrize(
    "label", ["TRADES", "Trades", "clean", "raw", "BN", "bn", "random-TRADES", "TRADES-QAT"]
)
def test_two_variants_cannot_get_one_name(label):
    with pytest.raises(ob.InputError, match="another `label`"):
        variants(subclass(Trades, name="mine", label=label))


@pytest.mark.parametrize(("key", "parent"), [("screening", PGD), ("models.eegnet.architecture", EEGNet)])
def test_a_subclass_cannot_pass_under_its_parents_name(key, parent):
    with pytest.raises(ob.InputError, match="a `name` of its own"):
        load_suite("demo", {key: subclass(parent)})


@pytest.mark.parametrize("name", ["clean", "Union", "seed"])
def test_an_attack_cannot_take_another_columns_name(name):
    with pytest.raises(ValueError, match="already have a column"):
        subclass(PGD, name=name)
