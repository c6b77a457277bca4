"""A long FIR filter with 7 multiplications in place of 16 (Toom and Cook; Winograd's F(4, 4)).

Four samples, or four taps, are the coefficients of a polynomial. Evaluated at seven points, the filter
becomes seven filters with a quarter of the taps, on a quarter of the samples.
"""

from typing import Any

import numpy as np

from orbital_bench.plugins.models.kernels.compiling import helper, inline
from orbital_bench.plugins.models.kernels.linear import correlate, padded_rows
from orbital_bench.plugins.models.kernels.prefetch import fetch
from orbital_bench.plugins.models.kernels.vectors import (
    LANES,
    fma,
    join,
    load,
    part,
    shifted,
    store,
    store_first,
    unzipped,
    zipped,
)

# The seventh point is infinity. Each other's value is divided as in Lagrange's interpolation.
_POINTS = np.array([0, 1, -1, 2, -2, 0.5])
_DIVISORS = (_POINTS[:, None] - _POINTS + np.eye(6)).prod(1, keepdims=True)
_EVALUATE = np.vstack([_POINTS[:, None] ** np.arange(4) / _DIVISORS, [0, 0, 0, 1]])


def split_taps(taps: Any) -> Any:
    """From `(filters, taps)` to the `(filters, 7, taps / 4)` that `correlate_split` takes a row of."""
    rows, length = taps.shape
    whole = np.zeros((rows, length + -length % 4))
    whole[:, :length] = taps
    with np.errstate(all="ignore"):
        return (_EVALUATE @ whole.reshape(rows, -1, 4).transpose(0, 2, 1)).astype(np.float32)


def split_scratch(samples: int, taps: int) -> Any:
    return padded_rows(8, samples // 4 + 1, taps // 4 + 1)


@helper
def correlate_split(x: Any, taps: Any, bias: Any, out: Any, scratch: Any, meanwhile: Any) -> None:
    """What `correlate` gives, if `x`'s slack is zero. The spans in `meanwhile` are fetched on the side."""
    groups = (len(out) + 3) // 4
    _evaluate(x, scratch[1:], groups + taps.shape[1] - 1)
    for point in range(7):
        for wanted in meanwhile:
            fetch(wanted, point, 7)
        # Every output holds the value at 1 exactly once, so that one carries the bias.
        correlate(scratch[point + 1], taps[point], bias * np.float32(point == 1), scratch[point, :groups])
    _combine(scratch, out)


@inline
def _evaluate(x: Any, out: Any, groups: int) -> None:
    """Each point weighs seven samples by the polynomial whose roots are the other finite points."""
    following = unzipped(unzipped(load(x, 0, 4)))
    for t in range(0, groups, LANES):
        phases, following = following, unzipped(unzipped(load(x, 4 * (t + LANES), 4)))
        d0, d1, d2, d3 = part(phases, 0, 1), part(phases, 1, 1), part(phases, 2, 1), part(phases, 3, 1)
        d4 = shifted(join(d0, part(following, 0, 1)))
        d5 = shifted(join(d1, part(following, 1, 1)))
        d6 = shifted(join(d2, part(following, 2, 1)))
        # All but one share the root 1/2.
        e1, e2, e3 = fma(d0, -0.5, d1), fma(d1, -0.5, d2), fma(d2, -0.5, d3)
        e4, e5, e6 = fma(d3, -0.5, d4), fma(d4, -0.5, d5), fma(d5, -0.5, d6)
        even1, odd1, even2, odd2 = fma(e3, -4, e5), fma(e2, -4, e4), e5 - e3, e4 - e2
        store(out, (0, t), fma(e1, 4, fma(e3, -5, e5)))
        store(out, (1, t), even1 + odd1)
        store(out, (2, t), even1 - odd1)
        store(out, (3, t), fma(odd2, 2, even2))
        store(out, (4, t), fma(odd2, -2, even2))
        store(out, (5, t), fma(d1, 4, fma(d3, -5, d5)))
        store(out, (6, t), fma(e2, 4, fma(e4, -5, e6)))


@inline
def _combine(values: Any, out: Any) -> None:
    """Output `i` of each four weighs a point's value by that point to the power `i`."""
    for first in range(0, len(out), 4 * LANES):
        t = first // 4
        plus1, minus1 = load(values, (1, t), 1), load(values, (2, t), 1)
        plus2, minus2, half = load(values, (3, t), 1), load(values, (4, t), 1), load(values, (5, t), 1)
        even1, odd1, even2, odd2 = plus1 + minus1, plus1 - minus1, plus2 + minus2, plus2 - minus2
        y0 = load(values, (0, t), 1) + even1 + even2 + half
        y1 = fma(half, 1 / 2, fma(odd2, 2, odd1))
        y2 = fma(half, 1 / 4, fma(even2, 4, even1))
        y3 = fma(half, 1 / 8, fma(odd2, 8, odd1)) + load(values, (6, t), 1)
        store_first(out, first, zipped(zipped(y0, y2), zipped(y1, y3)), len(out) - first)
