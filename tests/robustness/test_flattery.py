"""Decoders that never look at the trial, and universal perturbations that would contradict each other."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import orbital_bench as ob
from orbital_bench.analysis.per_trial import unique_shares
from orbital_bench.analysis.scores import Scores
from orbital_bench.artefact import Artefact
from orbital_bench.robustness import universal
from orbital_bench.robustness.outcomes import CONSTANT, FORMAT_1_UNIVERSAL_NOTE, NOT_ABOVE_MAJORITY, Outcomes
from tests.robustness.cases import Linear, Wrapped, trials

QUICK = [{"name": name, "steps": 5, "restarts": 2} for name in ("pgd", "apgd-ce", "fab")]
NET = Linear(2)
X, Y = trials(NET, wrong=0)
STUCK = Wrapped(NET, after=lambda logits: logits + torch.tensor([50.0, 0]))


@pytest.mark.parametrize(
    ("net", "rows", "flags"),
    [
        (NET, Y >= 0, ()),
        (STUCK, Y >= 0, (CONSTANT, NOT_ABOVE_MAJORITY)),
        (Wrapped(NET, after=torch.neg), Y >= 0, (NOT_ABOVE_MAJORITY,)),
        # These trials cannot tell the two decoders apart.
        (NET, Y == 0, (NOT_ABOVE_MAJORITY,)),
        (STUCK, Y == 0, (NOT_ABOVE_MAJORITY,)),
        (NET, [0], (NOT_ABOVE_MAJORITY,)),
    ],
)
def test_python_raises_the_flags_that_the_tables_show(net, rows, flags):
    result = ob.evaluate(net, X[rows], Y[rows], attacks=QUICK[0])
    assert result.flags == Scores({"1": {1: result}}).flags() == flags


def test_one_constant_decoder_bars_its_variant_and_one_at_chance_does_not():
    labels = np.arange(40) % 2
    good, guessing, stuck = (Outcomes(labels, one, {}) for one in (labels, np.arange(40) // 20, 0 * labels))
    assert Scores({"1": {1: good, 2: good}, "2": {1: good, 2: guessing}}).flags() == ()
    variant = Scores({"1": {1: good, 2: good}, "2": {1: good, 2: stuck}})
    assert variant.beats_majority() and not variant.eligible()
    assert variant.flags() == (f"{CONSTANT} (1 of 4 decoders; subject 2)",)


@pytest.mark.parametrize(("seed", "differ"), [(0, True), (1, False), (2, False)])
def test_a_universal_union_is_what_one_of_the_perturbations_leaves(seed, differ, monkeypatch):
    """The decoder reads each channel's mean, so a perturbation's offset does not matter."""
    fitted, fit = [], universal.fit_perturbation
    monkeypatch.setattr(universal, "fit_perturbation", lambda *args: fitted.append(fit(*args)) or fitted[-1])
    net = Linear(3, samples=8, seed=seed)
    net.weight.data = net.weight.data[:, :, :1].repeat(1, 1, 8)
    x, y = trials(net, seed=seed)
    options = {"threat": {"universal": True}, "training": (x, y), "seed": seed}
    result = ob.evaluate(net, x, y, eps=0.4, attacks=[*QUICK, "noise"], **options)
    left = np.array([(net(x + change).argmax(1) == y).numpy() & result.clean for change in fitted])
    assert np.array_equal(result.union, left[left.sum(1).argmin()])
    assert np.array_equal(result.union, np.isin(result.status, ["undecided", "certified"]))
    assert (left.all(0).sum() < result.union.sum()) == differ


def opposed():
    """One perturbation breaks five trials of one class, and the other three of the other."""
    rank = np.arange(20)
    survived = {"up": (rank < 10) | (rank >= 15), "down": rank >= 3}
    return Outcomes(rank // 10, rank // 10, survived, universal=True)


def test_a_stored_universal_result_keeps_its_union_in_either_format():
    stored = opposed().to_artefact()
    facts = {key: value for key, value in stored.facts.items() if key != "universal"}
    first = Artefact(stored.arrays, facts | {"format": 1, "notes": [FORMAT_1_UNIVERSAL_NOTE]})
    for again in map(Outcomes.from_artefact, (stored, first)):
        assert (again.union.sum(), again.notes) == (15, ())
    assert Outcomes.from_artefact(Artefact(stored.arrays, facts | {"format": 1})).union.sum() == 12


@pytest.mark.parametrize(("is_universal", "rises"), [(True, [2, 0]), (False, [5, 3])])
def test_an_attacks_share_is_how_far_the_union_would_rise_without_it(is_universal, rises):
    shares = unique_shares(Scores({"1": {1: replace(opposed(), universal=is_universal)}}))
    assert [20 * share for share in shares.values()] == rises
