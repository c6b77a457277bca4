from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from orbital_bench.analysis.comparisons import Comparison
from orbital_bench.analysis.measurements import Cost, Spread
from orbital_bench.analysis.scores import Scores
from orbital_bench.analysis.selection import Candidate, Tolerances, select
from orbital_bench.robustness.outcomes import Outcomes

# The paper's Table I: parameters, MACs, clean, PGD100 in place of the screen, and union.
TABLE_I = {
    "Full": (3700, 13_226_240, "57.39", "22.78", "21.27"),
    "S10": (3210, 11_565_064, "55.32", "23.98", "22.22"),
    "S25": (2728, 9_906_144, "53.95", "24.92", "23.06"),
    "S40": (2254, 8_249_480, "52.34", "22.87", "20.69"),
    "S50": (1788, 6_595_072, "49.83", "22.58", "19.70"),
    "S60": (1330, 4_942_920, "44.68", "20.91", "18.38"),
}
FULL, *CANDIDATES = (
    Candidate(name, parameters, macs, *(Fraction(percent) / 100 for percent in scores))
    for name, (parameters, macs, *scores) in TABLE_I.items()
)


def points(candidates):
    chosen = select(FULL, candidates, Tolerances())
    return chosen.constraint, chosen.robustness, chosen.efficiency


def test_table_i_gives_the_papers_points():
    assert points(CANDIDATES) == ("S10", "S25", "S50")


def test_the_pareto_set_drops_only_the_dominated():
    worse = replace(CANDIDATES[1], name="worse", parameters=3000)
    assert select(FULL, [*CANDIDATES, worse], Tolerances()).pareto == ("S10", "S25", "S40", "S50", "S60")


def test_exactly_the_tolerance_is_feasible():
    edge = replace(CANDIDATES[1], screened_clean=FULL.screened_clean - Fraction(3, 100))
    assert points([edge])[0] == "S25"
    assert points([replace(edge, screened_clean=edge.screened_clean - Fraction(1, 10**9))])[0] is None


def test_a_full_width_or_flagged_candidate_is_never_a_point():
    constant = replace(
        FULL, name="constant", parameters=9, union=1, eligible_on_screen=False, eligible_on_test=False
    )
    assert points([replace(FULL, name="Full-TRADES"), constant]) == (None, None, None)


def test_efficiency_prefers_energy_then_latency():
    timed = [replace(one, latency=Cost(1 if one.name == "S40" else 2, 0.1)) for one in CANDIDATES]
    metered = [replace(one, energy=Cost(1 if one.name == "S10" else 2, 0.1)) for one in timed]
    chosen = [select(FULL, candidates, Tolerances()) for candidates in (timed, metered)]
    assert [(one.efficiency, one.cost) for one in chosen] == [
        ("S40", "measured latency"),
        ("S10", "measured energy"),
    ]


def timed(runs, random, faster=None):
    """Every candidate truly takes 1 ms, but for the faster one."""
    times = {one.name: random.normal(0.5 if one.name == faster else 1, 0.01, runs) for one in CANDIDATES}
    return [replace(one, latency=Cost.of(Spread.of(times[one.name]), runs)) for one in CANDIDATES]


@pytest.mark.parametrize("runs", [1, 2, 3, 5, 20])
def test_timing_noise_does_not_pick_the_efficiency_point(runs):
    random = np.random.default_rng(runs)
    chosen = [points(timed(runs, random))[2] for _ in range(200)]
    assert chosen.count("S50") >= 190


def test_a_difference_beyond_the_noise_picks_it_and_a_single_run_shows_none():
    random = np.random.default_rng(0)
    clear, single = (select(FULL, timed(runs, random, "S25"), Tolerances()) for runs in (3, 1))
    assert (clear.efficiency, clear.tied) == ("S25", ())
    assert (single.efficiency, single.tied) == ("S50", ("S40", "S25", "S10"))


def scores(*survivors, trials=10):
    """One subject for each tuple of survivor counts, and one seed for each count."""
    labels = np.arange(trials) % 2
    return Scores(
        {
            str(subject): {
                seed: Outcomes(labels, labels, {"pgd": np.arange(trials) < count})
                for seed, count in enumerate(counts)
            }
            for subject, counts in enumerate(survivors)
        }
    )


def test_a_comparison_of_gains_averages_seeds_first():
    variants = {"a": scores((9, 7), (5, 5)), "b": scores((2, 2), (4, 2)), "c": scores((3, 3), (3, 3))}
    variants["d"] = scores((1, 3), (3, 3))
    test = Comparison(of=["a", "b"], against=["c", "d"]).test(variants)
    assert (test.difference, test.pairs) == (((6 - 1) + (2 - 0)) / 20, 2)


def test_a_constant_decoder_is_flagged():
    labels = np.arange(288) % 4
    constant = Outcomes(labels, np.zeros_like(labels), {"pgd": labels == 0})
    assert not Scores({"1": {1: constant}}).eligible()
    assert Scores({"1": {1: constant}}).majority_rate() == Fraction(1, 4)
    assert scores((3,), trials=40).eligible()
