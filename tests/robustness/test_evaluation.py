"""`evaluate` as a user meets it."""

import json
import random
import subprocess
import sys

import mne
import numpy as np
import pytest
import torch
from torch import nn

import orbital_bench as ob
from orbital_bench.artefact import Artefact
from orbital_bench.robustness.outcomes import Outcomes
from tests.robustness.cases import (
    PAPER,
    Linear,
    Wrapped,
    assert_exact,
    assert_same,
    half_breakable,
    perceptron,
    trials,
)

QUICK = {"eps": 0.04, "attacks": [{"name": "pgd", "steps": 8, "restarts": 1}, {"name": "fab", "steps": 3}]}
NET = Linear(3)
X, Y = trials(NET)


@pytest.mark.parametrize("given", [{}, {"attacks": None}])
def test_the_default_is_the_papers_four_attacks(given):
    result = ob.evaluate(NET, X[:3], Y[:3], **given)
    assert tuple(result.survived) == PAPER
    assert result.attacks["pgd"].items() >= {"steps": 100, "restarts": 10}.items()


def test_the_callers_model_data_and_random_state_are_left_alone():
    net = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout(0.5), perceptron())
    x, y = trials(net, 20, (3, 16))
    net.train()[2].eval()
    net(x).sum().backward()

    def state():
        tensors = [x, *net.state_dict().values(), *(p.grad for p in net.parameters()), torch.get_rng_state()]
        facts = [m.training for m in net.modules()], [p.requires_grad for p in net.parameters()]
        return [t.tolist() for t in tensors], facts, np.random.get_state()[1].tolist(), random.getstate()

    before = state()
    assert not ob.evaluate(net, x, y, **QUICK).attack_flags
    assert state() == before


def test_any_form_of_the_same_trials_gives_the_same_result():
    expected = ob.evaluate(NET, X, Y, **QUICK)
    frozen = X.numpy().copy()
    frozen.flags.writeable = False
    for x, y in [
        (X.double().numpy(), Y.tolist()),
        (np.asfortranarray(X), Y.float()),
        (frozen, Y.numpy().astype(np.uint8)),
        (X.clone().requires_grad_(), Y.int()),
        (torch.utils.data.TensorDataset(X, Y), None),
    ]:
        assert_same(ob.evaluate(NET, x, y, **QUICK), expected)
    for mode in torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu"):
        with mode():
            assert_same(ob.evaluate(NET, X.clone(), Y, **QUICK), expected)
    assert_same(ob.evaluate(Linear(3).double(), X, Y, **QUICK), expected)


def test_a_model_may_write_to_its_input():
    doubling = Wrapped(NET, before=lambda x: x.mul_(2))
    assert_same(ob.evaluate(doubling, X, Y, **QUICK), ob.evaluate(NET, X, Y, **QUICK))


def test_a_model_may_squeeze_its_output():
    squeezing = Wrapped(NET, after=torch.squeeze)
    assert_same(ob.evaluate(squeezing, X[:1], Y[:1], **QUICK), ob.evaluate(NET, X[:1], Y[:1], **QUICK))


@pytest.mark.parametrize(
    ("x", "threat", "message"),
    [
        (X * 1e-5, {}, "as volts do"),
        (X * 1e-5, {"eps": 0.005}, "as volts do"),
        (X * 1e-5, {"eps": 0.5, "norm": "l2"}, "as volts do"),
        (X * 1e-5 + 0.02 * torch.arange(4)[:, None], {"eps": 0.005}, "as volts do"),
        (X * torch.tensor([1e-5, 1e-5, 1e-5, 1])[:, None], {"eps": 0.005}, "as volts do"),
        (X * 20, {}, "default eps.*vary by 20"),
        (X * 2e-3, {}, "default eps"),
    ],
)
def test_a_radius_meant_for_another_unit_is_refused(x, threat, message):
    with pytest.raises(ob.InputError, match=message):
        ob.evaluate(NET, x, Y, threat=threat, attacks="margin")


@pytest.mark.parametrize("scale", [1e-5, 0.01, 1, 20])
def test_a_radius_in_the_trials_unit_is_used_however_large(scale):
    net, x, y, radii, eps = half_breakable(3)
    assert_exact(ob.evaluate(net, x * scale, y, eps * scale, attacks="margin").union, radii, eps)
    assert not ob.evaluate(net, x * scale, y, 5 * scale, attacks="margin").union.any()
    assert ob.evaluate(net, x * scale, y, threat={"relative": True}, attacks="margin").union.any()


def test_float64_trials_are_not_rounded_into_another_problem():
    net, x, y, radii, eps = half_breakable(3)
    shifted, exact = x.double() + 1e8, Linear(3).double()
    weightless = Wrapped(lambda x: exact(x), before=lambda x: x - 1e8)
    for model in Wrapped(exact, before=lambda x: x - 1e8), weightless:
        result = ob.evaluate(model, shifted.numpy(), y, eps, attacks="margin")
        assert_exact(result.union, radii, eps)
        assert result.reliable
    for threat in {}, {"norm": "l2"}, {"relative": True}:
        with pytest.raises(ob.InputError, match=r"net\.double"):
            ob.evaluate(net, x.double() + 1e5, y, eps, threat=threat)


def test_a_subset_of_epochs_keeps_its_classes_or_is_refused():
    net = Linear(4)
    x, y = trials(net, wrong=0)
    events = np.c_[100 * np.arange(len(y)), np.zeros(len(y), int), 769 + y]
    names = {"tongue": 772, "left": 769, "right": 770, "feet": 771}
    epochs = mne.EpochsArray(x, mne.create_info(["C3", "C4", "Cz", "Pz"], 100, "eeg"), events, 0, names)
    assert ob.evaluate(net, epochs[:30], **QUICK).clean.all()
    for subset in epochs["right"], epochs[["feet", "tongue"]], epochs[(y != 1).numpy()], epochs[:2]:
        with pytest.raises(ob.InputError, match="pass y"):
            ob.evaluate(net, subset, **QUICK)
        assert ob.evaluate(net, subset, subset.events[:, 2] - 769, **QUICK).clean.all()


@pytest.mark.parametrize(
    "model",
    [
        Wrapped(NET, before=lambda x: torch.from_numpy(x.numpy())),
        Wrapped(NET, after=lambda logits: logits.exp().mul_(2)),
    ],
)
def test_a_model_that_cannot_be_differentiated_meets_the_black_box_attacks(model):
    result = ob.evaluate(model, X[:12], Y[:12], 0.2, attacks="margin")
    assert result.flags[0].startswith("no-gradients") and not result.reliable
    assert result.survived["square"].sum() < result.survived["margin"].sum() == result.clean.sum()


def test_a_model_that_limits_its_weights_in_forward_comes_back_unchanged():
    class Limited(Linear):
        def forward(self, x):
            self.weight.data.clamp_(-0.01, 0.01)
            return super().forward(x)

    net = Limited(3)
    assert ob.evaluate(net, X, Y, **QUICK).reliable
    assert torch.equal(net.weight, NET.weight) and net.weight.requires_grad and net.training


def test_a_model_that_gets_nothing_right_needs_no_attack():
    result = ob.evaluate(NET, X, (NET(X).argmax(1) + 1) % 3, **QUICK)
    assert set(result.status) == {"wrong"} and not result.union.any() and not result.attack_flags


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"net": lambda x: x}, "torch module"),
        ({"net": Linear(3).half()}, "net.float"),
        ({"net": Linear(1)}, "two classes"),
        ({"net": Wrapped(NET, after=lambda logits: (logits,))}, "not a tuple"),
        ({"x": X.transpose(1, 2)[:, :7]}, "7 channels × 4 samples"),
        ({"x": X[0]}, "trials, channels, samples"),
        ({"x": X.index_fill(0, torch.tensor(7), torch.nan)}, "trial 7"),
        ({"y": Y + 1}, "from 0 to 2"),
        ({"y": Y + 769}, r"from 0 to 2.*searchsorted\(\[769, 770, 771\], y\)"),
        ({"y": Y - 1}, "holds -1, 0, 1"),
        ({"net": Wrapped(NET, after=lambda logits: (logits > 0).long())}, "return the scores"),
        ({"threat": "l2"}, "norm='l2'"),
        ({"attacks": [None]}, "None is no attack"),
        ({"attacks": 5}, "5 is no attack"),
        ({"training": X}, "pair"),
        ({"training": (X, Y + 1)}, "training: y holds 1, 2, 3"),
        ({"sources": NET}, "a name"),
        ({"y": Y[1:]}, "60 trials"),
        ({"eps": -1}, "eps.*greater than 0"),
        ({"eps": float("nan")}, "eps.*finite"),
        ({"norm": "l1"}, "'linf' or 'l2'"),
        ({"attacks": []}, "at least one"),
        ({"attacks": ["pgd", "pgd"]}, "twice"),
        ({"attacks": ["apgd_ce"]}, "did you mean 'apgd-ce'"),
        ({"attacks": [{"name": "pgd", "step": 3}]}, "step"),
        ({"device": "abacus"}, "abacus"),
        ({"seed": None}, "seed"),
        ({"threat": {"band": (4, 8)}}, "rate"),
        ({"threat": {"band": (80, 90), "rate": 100}}, "no frequency"),
        ({"threat": {"channels": ["C3"]}}, "indices"),
        ({"threat": {"channels": 5}}, "has 4"),
        ({"threat": {"universal": True}}, "training="),
    ],
)
def test_bad_input_gets_a_message(change, message):
    with pytest.raises(ob.InputError, match=message):
        ob.evaluate(**{"net": NET, "x": X, "y": Y, **QUICK, **change})


@pytest.mark.parametrize("certified", [None, np.array([False, False, True, False])])
def test_outcomes_survive_the_store(certified):
    survived = {"z": np.array([False, True, True, True]), "a": np.array([False, False, True, True])}
    outcomes = Outcomes(
        np.zeros(4, int), np.array([1, 0, 0, 0]), survived, certified, ("f: g",), ("n",), False
    )
    artefact = outcomes.to_artefact()
    again = Outcomes.from_artefact(
        Artefact(artefact.arrays, json.loads(json.dumps(artefact.facts, sort_keys=True)))
    )
    assert_same(again, outcomes)
    assert list(again.status) == [
        "wrong",
        "broken",
        "undecided" if certified is None else "certified",
        "undecided",
    ]
    assert (again.attack_flags, again.notes, again.reliable) == (("f: g",), ("n",), False)


def test_options_and_outcomes_import_no_torch():
    modules = ("robustness.threat", "robustness.outcomes", "plugins.attacks")
    code = "".join(f"import orbital_bench.{name};" for name in modules)
    code += "import sys; sys.exit('torch' in sys.modules or 'numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
