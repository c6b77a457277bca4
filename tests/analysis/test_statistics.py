from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from scipy import stats

import orbital_bench as ob
from orbital_bench.analysis.statistics import bootstrap_interval, holm, t_interval
from orbital_bench.robustness.outcomes import beats_chance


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


@pytest.mark.parametrize(
    "rescaled",
    [
        lambda scores: scores.mean(1).astype(float) * 100,
        lambda scores: (scores * 100).mean(1),
        lambda scores: scores.astype(float).mean(1),
        lambda scores: 100 - 100 * scores.astype(float).mean(1),
        lambda scores: (scores.mean(1).astype(float) - 0.25) / 0.75,
        lambda scores: scores.mean(1).astype(float) * 1e-7,
    ],
)
def test_rescaling_float32_scores_splits_no_tie(rescaled):
    random = np.random.default_rng(4)
    for _ in range(30):
        a = random.integers(60, 200, (9, 3))
        b = a + random.integers(-2, 3, (9, 3))
        scores = [rescaled(counts.astype(np.float32) / np.float32(288)) for counts in (a, b)]
        assert ob.paired_test(*scores).p == pytest.approx(enumerated_p((a - b).sum(1)), abs=1e-12)


def test_percentages_that_differ_only_by_float32_round_off_are_equal():
    scores = np.arange(100, 109, dtype=np.float32) / np.float32(288)
    assert ob.paired_test(*(100 * one.astype(float) for one in (scores, np.nextafter(scores, 1)))).p == 1


@pytest.mark.parametrize("step", [1e-10, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4])
def test_small_true_differences_are_not_merged(step):
    b, steps = np.random.default_rng(5).uniform(0.4, 0.9, 9), np.array([-1, 2, 3, -4, 5, 6, 7, 8, 9])
    assert ob.paired_test(b + step * steps, b).p == enumerated_p(steps)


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
    test = ob.paired_test(a, b)
    assert test.bootstrap_interval == pytest.approx(tuple(peer), abs=0.05)
    assert test.interval == pytest.approx(tuple(stats.ttest_rel(a, b).confidence_interval()))
    assert bootstrap_interval([3.0] * 9) == t_interval([3.0] * 9) == (3, 3)


def normal(random, shape):
    return random.normal(0.02, 0.03, shape)


def counted(random, shape):
    """Differences of counts out of 288, between subjects who differ in skill and in gain."""
    skill = random.uniform(0.2, 0.7, shape)
    return (random.binomial(288, skill + normal(random, shape)) - random.binomial(288, skill)) / 288


@pytest.mark.parametrize(("draw", "subjects"), [(normal, 2), (normal, 9), (counted, 9)])
def test_the_interval_holds_its_level(draw, subjects):
    low, high = np.array([t_interval(one) for one in draw(np.random.default_rng(3), (4000, subjects))]).T
    assert 0.94 < ((low <= 0.02) & (high >= 0.02)).mean() < 0.96


def test_one_subject_gets_no_interval():
    test = ob.paired_test([0.7], [0.6])
    assert (test.interval, test.bootstrap_interval, test.p) == (None, None, 1)


def test_beating_the_majority_is_the_binomial_test():
    for correct in range(0, 289, 3):
        expected = stats.binomtest(correct, 288, 0.25, alternative="greater").pvalue < 0.05
        assert beats_chance(Fraction(correct), 288, Fraction(1, 4)) == expected
