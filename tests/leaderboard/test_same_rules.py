"""The leaderboard judges outcomes as a run does, and its challenges obey the threat."""

from dataclasses import replace
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

import orbital_bench as ob
from orbital_bench.analysis.scores import Scores
from orbital_bench.leaderboard.challenges import new_breaks
from orbital_bench.leaderboard.entry import Entry
from orbital_bench.leaderboard.folder import Folder
from orbital_bench.leaderboard.packing import pack
from orbital_bench.leaderboard.standings import Findings, standings_of
from orbital_bench.leaderboard.verdicts import Challenge
from tests.leaderboard import made_up
from tests.leaderboard.made_up import TRIALS, bits
from tests.robustness.cases import Linear, dual, median_radius, trials


@pytest.mark.parametrize(("breakable", "ranked"), [(0, True), (1, True), (2, True), (3, False)])
def test_a_black_box_win_has_the_effect_that_it_has_in_a_run(folder, breakable, ranked):
    net = Linear(2)
    x, y = trials(net, 600, wrong=0)
    radii = net.radii(x, y, dual("linf"))
    eps = median_radius(radii)
    # Of 200 trials, a few are breakable, though not by a single short step.
    near, safe = np.flatnonzero((radii > 0.7 * eps) & (radii < 0.9 * eps)), np.flatnonzero(radii > 1.1 * eps)
    rows = np.concatenate([near[:breakable], safe])[:200]
    attacks = [{"name": "pgd", "steps": 1, "restarts": 1}, "transfer"]
    run = ob.evaluate(net, x[rows], y[rows], eps, attacks=attacks, sources={"Full": net})
    assert (~run.union).sum() == breakable

    conditions = made_up.conditions() | {"labels": {"1": {"trials": 200, "packed": pack(run.labels)}}}
    shared = {"conditions": conditions, "attacks": {name: run.attacks[name] for name in ("pgd", "transfer")}}
    entries = {}
    for name, told in {"honest": run, "silent": replace(run, attack_flags=(), reliable=True)}.items():
        result = {
            "checkpoint": str(len(entries)) * 64,
            "predictions": pack(run.predictions),
            "certified": None,
        }
        result |= {"survived": {attack: pack(run.survived[attack]) for attack in shared["attacks"]}}
        result |= {"flags": told.attack_flags, "reliable": told.reliable}
        entries[name] = made_up.entry() | shared | {"results": {"1": {"1": result}}}
    made_up.write(folder, entries, content=made_up.board() | shared | {"seeds": [1]})
    honest, silent = standings_of(Folder(folder))[0].rows
    assert Scores({"1": {1: run}}).eligible() == bool(honest.rank) == bool(silent.rank) == ranked
    assert honest.flags == silent.flags == run.flags and len(run.flags) == bool(breakable)


def universal_entry():
    """All is right when clean. PGD breaks the first ten trials, and the others the last eight."""
    entry = made_up.entry(clean=TRIALS, union=TRIALS - 8)
    entry["conditions"]["threat"]["universal"] = True
    for by_seed in entry["results"].values():
        for result in by_seed.values():
            result["survived"]["pgd"] = bits(trial >= 10 for trial in range(TRIALS))
            result["certified"] = bits(trial == 31 for trial in range(TRIALS))
    return entry


def test_a_universal_entry_is_ranked_by_its_worst_perturbation(folder):
    entry = universal_entry()
    made_up.write(folder, {"one": entry}, content=made_up.board() | {"conditions": entry["conditions"]})
    (row,) = standings_of(Folder(folder))[0].rows
    assert (row.rank, set(row.union)) == (1, {Fraction(30, TRIALS)})


def challenged(entry, attack, *challenges):
    """The first decoder's outcomes after challenges that break these trials, and what each took."""
    entry, verdicts = Entry.of(entry, "entry"), []
    case = SimpleNamespace(
        cell=SimpleNamespace(subject="1", seed=1), checkpoint=entry.results["1"]["1"].checkpoint
    )
    for breakable in challenges:
        outcomes, _ = Findings(verdicts).lowered(entry)
        for breaks, _ in new_breaks(
            outcomes, [case], lambda _, rows, own=breakable: np.intersect1d(rows, own)
        ):
            challenge = Challenge(credit="me", attack=attack, breaks=(breaks,))
            verdicts.append(
                (SimpleNamespace(verification=None, challenge=challenge), SimpleNamespace(name="V"))
            )
    outcomes, lowerings = Findings(verdicts).lowered(entry)
    return outcomes["1"][1], [one.trials for one in lowerings]


@pytest.mark.parametrize(
    ("challenges", "union", "taken"),
    [
        ([range(10, 20)], 30, []),
        ([range(12)], 28, [2]),
        ([range(10, 22), range(12), range(15, 30)], 25, [2, 3]),
    ],
)
def test_a_universal_challenge_counts_only_if_it_alone_does_more_harm(challenges, union, taken):
    outcomes, took = challenged(universal_entry(), "pgd", *challenges)
    assert (outcomes.union.sum(), took, outcomes.flags) == (union, taken, ())


def test_a_weak_universal_challenge_still_refutes_a_certificate():
    outcomes, _ = challenged(universal_entry(), "pgd", [31])
    assert outcomes.certified is None and not outcomes.reliable


@pytest.mark.parametrize(("attack", "reliable"), [("margin", True), ("square", False)])
def test_a_challengers_black_box_attack_wins_as_the_entrys_own_would(attack, reliable):
    outcomes, taken = challenged(made_up.entry(), attack, range(15, 25))
    assert (outcomes.union.sum(), taken, outcomes.reliable) == (15, [5], reliable)
