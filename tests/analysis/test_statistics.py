from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from scipy import stats

import orbital_bench as ob
from orbital_bench.analysis.statistics import beats_rate, bootstrap_interval, holm


def enumerated_p(differences):
    kept = np.array([d for d in differences if d])
    ranks = stats.rankdata(np.abs(kept))
    sums = np.array([ranks @ signs for signs in product((0, 1), repeat=len(kept))])
    observed = ranks[kept > 0].sum()
    return min(1, 2 * min((sums <= observed).mean(), (sums >= observed).mean()))


@pytest.mark.parametrize(
    ("differences", "p"),
    [
        ([1, 2, 3, 4, 5, 6, 7, 8, 9], 2 / 512),
        ([-1, 2, 3, 4, 5, 6, 7, 8, 9], 4 / 512),
        ([0, 1, -2, 3, 4, 5, 6, 7, 8], 12 / 512),
        ([1, 1, 1, -1, 2, 2, -2, 3, 3], 64 / 512),
        ([0] * 9, 1),
    ],
)
def test_the_papers_p_values(differences, p):
    assert ob.paired_test(differences, [0] * 9).p == p


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_round_off_splits_no_tie(dtype):
    random = np.random.default_rng(0)
    for _ in range(100):
        a = random.integers(60, 200, (9, 3))
        b = a + random.integers(-1, 2, (9, 3))
        means = [(counts / 288).astype(dtype).mean(1) for counts in (a, b)]
        assert ob.paired_test(*means).p == pytest.approx(enumerated_p((a - b).sum(1)), abs=1e-12)


def test_untied_scores_agree_with_scipy_in_any_unit():
    random = np.random.default_rng(1)
    for pairs, unit in product((1, 5, 20, 45), (1, 1e-9)):
        a, b = random.normal(size=(2, pairs)) * unit
        assert ob.paired_test(a, b).p == pytest.approx(stats.wilcoxon(a, b, method="exact").pvalue)


@pytest.mark.parametrize(("a", "b"), [([1, 2], [1]), ([], []), ([np.nan, 1], [0, 0]), (["a"], ["b"])])
def test_bad_scores_are_refused(a, b):
    with pytest.raises(ob.InputError):
        ob.paired_test(a, b)


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_the_interval_is_paired_and_matches_scipys():
    random = np.random.default_rng(2)
    b = random.normal(50, 10, 9)
    a = b + random.normal(2.5, 1, 9)
    peer = stats.bootstrap((a - b,), np.mean, method="percentile", rng=0).confidence_interval
    assert ob.paired_test(a, b).interval == pytest.approx(tuple(peer), abs=0.05)
    assert bootstrap_interval([3.0] * 9) == (3, 3)


def test_beating_the_majority_is_the_binomial_test():
    for correct in range(0, 289, 3):
        expected = stats.binomtest(correct, 288, 0.25, alternative="greater").pvalue < 0.05
        assert beats_rate(Fraction(correct), 288, Fraction(1, 4)) == expected
