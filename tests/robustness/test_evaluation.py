"""`evaluate` as a user meets it."""

import json
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import orbital_bench as ob
from orbital_bench.artefact import Artefact
from orbital_bench.robustness.outcomes import Outcomes
from tests.robustness.cases import PAPER, Linear, Wrapped, assert_same, perceptron, trials

QUICK = {"eps": 0.04, "attacks": [{"name": "pgd", "steps": 8, "restarts": 1}, {"name": "fab", "steps": 3}]}
NET = Linear(3)
X, Y = trials(NET)


def test_the_default_is_the_papers_four_attacks():
    result = ob.evaluate(NET, X[:3], Y[:3])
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
    assert not ob.evaluate(net, x, y, **QUICK).flags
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


def test_a_radius_meant_for_another_unit_is_pointed_out():
    assert "one unit" in ob.evaluate(NET, X * 1e-5, Y, **QUICK).notes[0]


def test_a_model_that_gets_nothing_right_needs_no_attack():
    result = ob.evaluate(NET, X, (NET(X).argmax(1) + 1) % 3, **QUICK)
    assert set(result.status) == {"wrong"} and not result.union.any() and not result.flags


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
    assert (again.flags, again.notes, again.reliable) == (("f: g",), ("n",), False)


def test_options_and_outcomes_import_no_torch():
    modules = ("robustness.threat", "robustness.outcomes", "plugins.attacks")
    code = "".join(f"import orbital_bench.{name};" for name in modules)
    code += "import sys; sys.exit('torch' in sys.modules or 'numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
