"""torchattacks and AutoAttack as plugins."""

import numpy as np
import pytest
import torch

import orbital_bench as ob
from orbital_bench.plugins.attacks import adapters
from tests.robustness.cases import Linear, assert_exact, dual, median_radius, trials


def torchattack(name, **options):
    return {"name": "torchattacks", "attack": name, "options": options}


def autoattack(name, **options):
    return {"name": "autoattack", "attack": name, "steps": 5, **options}


@pytest.mark.parametrize(
    ("attack", "classes", "norm"),
    [
        (torchattack("PGD"), 2, "linf"),
        (torchattack("PGDL2", alpha=2, steps=20), 2, "l2"),
        (torchattack("FGSM"), 2, "linf"),
        (torchattack("APGD"), 2, "l2"),
        (torchattack("APGDT"), 4, "linf"),
        (torchattack("FAB"), 4, "linf"),
        (torchattack("DeepFool"), 2, "l2"),
        (autoattack("apgd-ce"), 2, "linf"),
        (autoattack("apgd-t"), 4, "linf"),
        (autoattack("fab"), 4, "l2"),
        (autoattack("fab-t"), 4, "linf"),
    ],
    ids=str,
)
def test_adapted_attacks_are_exact_on_a_linear_model_in_volts_with_an_artefact(attack, classes, norm):
    net = Linear(classes)
    net.weight.data[:, 0, 0] = 0
    x, y = trials(net, 14)
    x[:, 0, 0] = 1e5
    x, net.weight.data = x * 1e-6, net.weight.data * 1e6
    radii = net.radii(x, y, dual(norm))
    eps = median_radius(radii)
    state = torch.get_rng_state()
    result = ob.evaluate(net, x, y, eps, norm=norm, attacks=attack)
    assert_exact(result.survived[f"{attack['name']}-{attack['attack'].lower()}"], radii, eps)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("attack", [torchattack("Square", n_queries=40), autoattack("square", queries=40)])
def test_their_square_runs_under_a_narrowed_threat_as_a_black_box_attack(attack):
    net = Linear(2)
    result = ob.evaluate(net, *trials(net, 10), eps=0.5, attacks=attack, threat={"channels": [0, 2]})
    assert result.union.sum() < result.clean.sum()
    assert [flag.split(":")[0] for flag in result.attack_flags] == ["no-white-box"]


def test_a_trials_outcome_does_not_depend_on_its_neighbours():
    net = Linear(2)
    x, y = trials(net, 40)
    options = {"eps": 0.5, "attacks": torchattack("PGD", steps=1, alpha=0.01)}
    forwards, backwards = ob.evaluate(net, x, y, **options), ob.evaluate(net, x.flip(0), y.flip(0), **options)
    survived = forwards.survived["torchattacks-pgd"]
    assert 0 < survived.sum() < forwards.clean.sum()
    assert np.array_equal(survived, backwards.survived["torchattacks-pgd"][::-1])


def test_torchattacks_short_default_budget_is_stated():
    net = Linear(2)
    assert ob.evaluate(net, *trials(net, 2), attacks=torchattack("APGD")).notes == (
        "torchattacks-apgd: 10 steps",
    )


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        (torchattack("pgd"), "it has APGD"),
        (torchattack("PGD", eps=0.3), "no option 'eps'"),
        (torchattack("PGDL2"), "norm"),
        (torchattack("APGD", loss="dlr"), "needs 3 classes"),
        (autoattack("apgd-t"), "needs 4 classes"),
    ],
)
def test_misuse_is_explained(attack, message):
    net = Linear(2)
    with pytest.raises(ob.InputError, match=message):
        ob.evaluate(net, *trials(net, 2), attacks=attack)


def test_a_missing_library_gets_its_install_line(monkeypatch):
    monkeypatch.setattr(adapters, "find_spec", lambda name: None)
    with pytest.raises(ob.InputError, match="pip install --no-deps torchattacks"):
        ob.evaluate(Linear(2), *trials(Linear(2)), attacks="torchattacks")
