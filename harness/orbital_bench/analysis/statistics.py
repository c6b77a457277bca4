"""Paired tests and intervals over subjects."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Rational
from statistics import fmean, stdev
from typing import Any

import numpy as np

from orbital_bench.errors import InputError

RESAMPLES = 10_000
MOST_PAIRS = 2_000
"""The exact distribution takes time cubic in the pairs that differ."""
FEWEST_FOR_SIGNIFICANCE = 6
"""The smallest two-sided p of n pairs is 2 / 2**n, which is below 0.05 only from here."""
FLOAT32_ROUND_OFF, FLOAT64_ROUND_OFF = 1e-6, 1e-12
"""How far a few operations can move a score, as a share of the largest score."""

Interval = tuple[float, float]


@dataclass(frozen=True)
class PairedTest:
    difference: float
    """The mean of a − b."""
    p: float
    interval: Interval | None
    """The 95% Student's t interval of the difference. One pair gives none."""
    pairs: int
    bootstrap_interval: Interval | None
    """The paper's percentile interval, for comparing with it. With few pairs it is too narrow."""


def paired_test(a: Iterable[Any], b: Iterable[Any]) -> PairedTest:
    """The exact two-sided Wilcoxon signed-rank test, with zeros dropped and tied ranks averaged.

    Fractions and integers are compared exactly. Floats that differ only by round-off count as equal.
    """
    first, second = np.asarray(list(a)), np.asarray(list(b))
    if first.ndim != 1 or first.shape != second.shape or not first.size:
        raise InputError(
            f"paired_test takes one score per subject on each side, not {first.shape} and {second.shape}"
        )
    differences, round_off = _differences(first, second)
    ranks = _doubled_signed_ranks(differences, round_off)
    mean = float(sum(differences) / len(differences))
    interval, bootstrap = t_interval(differences), bootstrap_interval(differences)
    return PairedTest(mean, _exact_p(ranks), interval, len(differences), bootstrap)


def t_interval(values: Sequence[float | Fraction]) -> Interval | None:
    """The 95% Student's t interval of the mean. One value says nothing of the spread, and gives none."""
    if len(values) < 2:
        return None
    mean, reach = fmean(values), half_width(stdev(map(float, values)), len(values))
    return mean - reach, mean + reach


def half_width(deviation: float, count: int) -> float:
    """Of the 95% Student's t interval of a mean of `count` values with this standard deviation."""
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, 0.975)) * deviation / math.sqrt(count)


def bootstrap_interval(values: Sequence[float | Fraction]) -> Interval | None:
    """The 95% percentile interval of the mean. It is seeded, and independent of the order of the values."""
    if len(values) < 2:
        return None
    sample = np.sort(np.array(values, dtype=float))
    # numpy keeps only a bit generator's raw stream the same from release to release.
    draws = np.random.PCG64(0).random_raw((RESAMPLES, len(sample))) % len(sample)
    low, high = np.quantile(sample[draws].mean(axis=1), [0.025, 0.975])
    return float(low), float(high)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, in the order given."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for smaller, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = floor = max(floor, min(1.0, (len(p_values) - smaller) * p_values[index]))
    return adjusted


def _differences(first: np.ndarray, second: np.ndarray) -> tuple[list[Fraction], float]:
    """The exact differences, and how far round-off in the inputs can have moved them."""
    values = first.tolist() + second.tolist()
    if not all(isinstance(value, Rational | float) and math.isfinite(value) for value in values):
        raise InputError(
            "paired_test takes finite numbers; drop the subjects that lack a score from both sides"
        )
    differences = [Fraction(x) - Fraction(y) for x, y in zip(first.tolist(), second.tolist(), strict=True)]
    if all(isinstance(value, Rational) for value in values):
        return differences, 0.0
    # Scores that passed through float32 keep its round-off, but once rescaled or averaged, not its type. So
    # it is assumed, unless it would blur the differences themselves and the scores show no sign of it.
    largest = max(map(abs, values))
    coarse = max(map(abs, differences)) > 100 * FLOAT32_ROUND_OFF * largest or _were_float32(values)
    return differences, (FLOAT32_ROUND_OFF if coarse else FLOAT64_ROUND_OFF) * largest


def _were_float32(values: list[float]) -> bool:
    """As they are, or before they were turned into percent or back."""
    unscaled = np.outer([1, 0.01, 100], np.array(values, dtype=float))
    return bool(np.isclose(unscaled.astype(np.float32), unscaled, rtol=1e-15, atol=0).all(axis=1).any())


def _doubled_signed_ranks(differences: list[Fraction], round_off: float) -> list[int]:
    """Doubling keeps the averaged ranks of ties whole."""
    ordered = sorted((d for d in differences if abs(d) > round_off), key=abs)
    if len(ordered) > MOST_PAIRS:
        raise InputError(f"the exact test takes at most {MOST_PAIRS} unequal pairs, not {len(ordered)}")
    ranks: list[int] = []
    while len(ranks) < len(ordered):
        start = end = len(ranks)
        while end < len(ordered) and abs(ordered[end]) - abs(ordered[start]) <= round_off:
            end += 1
        ranks += [(start + 1 + end) * (1 if d > 0 else -1) for d in ordered[start:end]]
    return ranks


def _exact_p(ranks: list[int]) -> float:
    """Twice the chance, over all sign patterns, of a rank sum as small as the smaller one observed."""
    observed = min(sum(rank for rank in ranks if rank > 0), -sum(rank for rank in ranks if rank < 0))
    chance = np.zeros(observed + 1)
    chance[0] = 1.0
    for rank in map(abs, ranks):
        chance[rank:] += chance[:-rank]
        chance /= 2
    return min(1.0, 2 * float(chance.sum()))
