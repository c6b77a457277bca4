from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from orbital_bench.analysis.recommendation import Screened, recommend
from orbital_bench.analysis.selection import Tolerances


def one(name, clean, robust, parameters=1000, model="net", **more):
    more = {"baseline": name == "Full", "resized": parameters != 1000, **more}
    return Screened(model, name, Fraction(clean, 100), Fraction(robust, 100), parameters, **more)


def chosen(*candidates):
    found = recommend(candidates, Tolerances(), Fraction(1, 2))
    return found.name, found.why


FULL = one("Full", 80, 55)


def test_it_takes_the_cheapest_near_the_most_robust_of_the_accurate():
    others = one("A", 77, 70), one("B", 77, 68, 600), one("C", 77, 67, 300), one("D", 76, 75, 100)
    assert chosen(FULL, *others) == (
        "B",
        "On validation trials, 4 unflagged candidates are at most 3 points below the clean accuracy of net "
        "Full (80.00%). net A is the most robust of them (70.00%). Of the 2 candidates within 2 points of "
        "the most robust, net B (68.00%) has the fewest parameters (600). net D is more robust (75.00% "
        "against 68.00%), but not accurate enough (76.00%); a `tolerances.clean` of 0.04 admits it.",
    )


def test_it_claims_no_saving_where_robustness_alone_decided():
    name, why = chosen(FULL, one("Full-TRADES", 80, 64), one("S25", 80, 55, 700))
    assert name == "Full-TRADES"
    assert why.endswith("TRADES is the most robust of them (64.00%). No other is within 2 points of that.")


def test_a_tie_for_the_most_robust_is_called_one():
    name, why = chosen(FULL, one("A", 80, 60, 500), one("B", 80, 60, 600), one("C", 80, 60, 700))
    assert name == "A"
    assert "net A ties with 2 more as the most robust of them (60.00%)" in why


def test_size_is_no_reason_where_all_are_of_one_size():
    name, why = chosen(FULL, one("Full-clean", 80, 56))
    assert name == "Full-clean"
    assert "fewest" not in why


def test_the_best_full_of_any_model_sets_the_clean_bar():
    other = one("Full", 70, 69, 10, "csp")
    assert recommend([other, FULL], Tolerances(), Fraction(1, 2)).model == "net"


def test_a_candidate_outside_the_clean_tolerance_is_not_passed_off_as_flagged():
    sturdy = replace(one("A", 0, 85), clean=Fraction(13, 15))
    name, why = chosen(one("Full", 100, 0), sturdy)
    assert name == "Full"
    assert "only" not in why
    assert "net A is more robust (85.00% against 0.00%)" in why
    assert "`tolerances.clean` of 0.14 admits it" in why
    assert recommend([one("Full", 100, 0), sturdy], Tolerances(clean=0.14), Fraction(1, 2)).name == "A"
    assert "tolerances" not in chosen(FULL, one("A", 70, 57), one("B", 70, 70, flagged=True))[1]
    assert chosen(FULL, one("A", 70, 70, flagged=True))[1].endswith("Full is the only unflagged candidate.")


def test_a_flagged_candidate_neither_wins_nor_raises_the_bar():
    assert chosen(FULL, one("masked", 80, 80, 100, flagged=True), one("A", 80, 54, 500))[0] == "A"


def test_nothing_ships_if_every_accurate_candidate_is_flagged():
    name, why = chosen(one("Full", 80, 80, flagged=True), one("A", 60, 55))
    assert name is None
    assert why.endswith("at most 3 points below the clean accuracy of net Full (80.00%) is flagged.")


def test_losing_to_a_constant_answer_is_said_first():
    name, why = chosen(one("Full", 80, 20), one("A", 80, 50))
    assert name == "A"
    assert why.startswith("No candidate beats a constant answer under the threat")
    assert "constant" not in chosen(one("Full", 80, 20), one("A", 80, 51))[1]


@pytest.mark.parametrize(
    ("better", "reason"),
    [
        ({"electrodes": 3}, "reads fewer electrodes"),
        ({"quantised": True}, "stores them in INT8"),
        ({"macs": 1}, "takes fewer MACs"),
        ({"robust": 56}, "is more robust"),
        ({"clean": 81}, "is more accurate"),
    ],
)
def test_a_tie_in_parameters_is_broken_by_the_reason_given(better, reason):
    alike = {"clean": 80, "robust": 55, "parameters": 500, "electrodes": 9, "macs": 9}
    name, why = chosen(FULL, one("A", **alike), one("B", **alike | better))
    assert name == "B"
    assert why.endswith(f"net B is chosen over net A, of the same size, because it {reason}.")


def test_a_smaller_decoder_that_measured_slower_wins_only_by_its_robustness():
    name, why = chosen(FULL, one("A", 80, 55, 500, dearer="measured slower"))
    assert name == "Full"
    assert why.endswith("net A is passed over: it measured slower.")
    name, why = chosen(FULL, one("A", 80, 60, 500, dearer="measured slower"))
    assert name == "A"
    assert why.endswith("net A is no saving on the device: it measured slower.")


def test_the_choice_keeps_both_tolerances_and_nothing_that_does_is_smaller():
    random = np.random.default_rng(0)
    for _ in range(200):
        draws = random.integers([74, 50, 1, 0], [84, 60, 6, 4], (8, 4)).tolist()
        others = [one(str(n), *draw[:3], flagged=not draw[3]) for n, draw in enumerate(draws)]
        accurate = [each for each in (FULL, *others) if 100 * each.clean >= 77 and not each.flagged]
        bar = max(each.robust for each in accurate) - Fraction(2, 100)
        sizes = {each.name: each.parameters for each in accurate if each.robust >= bar}
        assert sizes[chosen(FULL, *others)[0]] == min(sizes.values())
