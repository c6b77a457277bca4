"""A model that hides its gradients is flagged, and either broken like its twin or shown as unreliable."""

import numpy as np
import pytest
import torch
from torch import nn

import orbital_bench as ob
from tests.robustness.cases import (
    PAPER,
    Linear,
    Wrapped,
    assert_same,
    dual,
    median_radius,
    perceptron,
    trials,
)

NET = Linear(3)
X, Y = trials(NET)
EPS = median_radius(NET.radii(X, Y, dual("linf")))
ATTACKS = [{"name": name, "steps": 10, "restarts": 1} for name in PAPER]


def evaluate(net, attacks=ATTACKS, **options):
    return ob.evaluate(net, X, Y, EPS, attacks=attacks, **options)


def flags(result):
    return {flag.partition(":")[0] for flag in result.flags}


def by_hand(logits):
    weights = (logits - logits.amax(1, keepdim=True)).exp()
    return weights / weights.sum(1, keepdim=True)


SATURATED = Wrapped(NET, after=lambda logits: 1e4 * logits)


@pytest.mark.parametrize(
    "net",
    [
        nn.Sequential(SATURATED, nn.Softmax(1)),
        Wrapped(SATURATED, after=lambda logits: logits.softmax(1)),
        Wrapped(SATURATED, after=lambda logits: nn.functional.softmax(logits[:, :, None], dim=1)[:, :, 0]),
        Wrapped(NET, after=by_hand),
    ],
)
def test_the_logits_behind_a_softmax_are_attacked(net):
    result = evaluate(net)
    assert flags(result) == {"probabilities"} and result.reliable
    assert np.array_equal(result.union, evaluate(NET).union)


def test_log_probabilities_are_as_good_as_logits():
    result = evaluate(nn.Sequential(NET, nn.LogSoftmax(1)))
    assert not result.flags
    assert_same(result, evaluate(NET))


def misleading(x):
    """The input itself, with a gradient that points elsewhere."""
    return x.detach() + (x - x.detach()).flip(2)


@pytest.mark.parametrize(
    ("net", "flag"),
    [
        (Wrapped(NET, before=lambda x: (x * 100).round() / 100), "zero-gradients"),
        (Wrapped(NET, before=torch.Tensor.detach), "zero-gradients"),
        (Wrapped(SATURATED, after=by_hand), "zero-gradients"),
        (Wrapped(NET, before=lambda x: x + (x - x).sqrt()), "non-finite-gradients"),
        (Wrapped(NET, before=misleading), "black-box-wins"),
        (Wrapped(NET, after=lambda logits: logits + 0.01 * torch.randn_like(logits)), "random-outputs"),
    ],
)
@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_unusable_gradients_make_the_union_unreliable_and_bring_in_blind_attacks(net, flag, norm):
    result = ob.evaluate(net, X, Y, EPS * (1 if norm == "linf" else 11), norm=norm, attacks=ATTACKS)
    assert flag in flags(result) and not result.reliable
    assert list(result.survived) == [*PAPER, "square", "noise"]
    assert result.attacks["square"]["queries"] > 0
    assert result.union.sum() <= result.survived["square"].sum() < result.clean.sum()


def test_the_probe_fires_where_it_can_break_nothing():
    result = ob.evaluate(Wrapped(NET, before=misleading), X, Y, EPS / 1000, attacks=ATTACKS)
    assert np.array_equal(result.union, result.clean)
    assert flags(result) == {"black-box-wins"}


def test_transfer_that_beats_the_white_box_attacks_is_flagged():
    result = evaluate(Wrapped(NET, before=misleading), [ATTACKS[0], "transfer"], sources={"Full": NET})
    assert any("'transfer' added" in flag for flag in result.flags) and not result.reliable


def test_one_stray_trial_is_flagged_but_leaves_the_union_reliable():
    x, y = trials(NET, 400)
    radii = NET.radii(x, y, dual("linf"))
    # Only one trial is breakable, and a single short step does not break it.
    rows = (radii > 1.1 * EPS) | (radii == radii[radii < 0.9 * EPS].max())
    attacks = [{"name": "pgd", "steps": 1, "restarts": 1}, "transfer"]
    result = ob.evaluate(NET, x[rows], y[rows], EPS, attacks=attacks, sources={"Full": NET})
    assert (~result.union).sum() == 1
    assert flags(result) == {"black-box-wins"} and result.reliable


def test_a_model_that_mixes_the_trials_of_a_batch_is_unreliable():
    result = evaluate(Wrapped(NET, before=lambda x: x - x.mean(0)))
    assert "batch-dependent" in flags(result) and not result.reliable


def test_a_radius_that_float32_cannot_add_is_not_robustness():
    result = ob.evaluate(Wrapped(NET, before=lambda x: x - 1e6), X + 1e6, Y, 0.005, attacks=ATTACKS[0])
    assert "radius-below-rounding" in flags(result) and not result.reliable


@pytest.mark.parametrize("seed", range(6))
def test_an_honest_model_is_not_flagged(seed):
    net = perceptron(2 + seed % 3, seed=seed)
    result = ob.evaluate(net, *trials(net, 60, (3, 16), seed), eps=0.004 * 2**seed, attacks=ATTACKS)
    assert not result.flags and result.reliable and list(result.survived) == list(PAPER)
