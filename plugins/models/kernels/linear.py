"""Small matrix products and FIR filters, blocked to stay in sixteen vector registers.

Arrays are float32 with a contiguous last axis. The order of each sum depends on the shapes alone.
"""

from typing import Any

import numpy as np
import torch
from numba.extending import register_jitable

from orbital_bench.plugins.models.kernels.compiling import helper, inline
from orbital_bench.plugins.models.kernels.vectors import (
    LANES,
    fma,
    join,
    load,
    load_first,
    part,
    shifted,
    splat,
    store_first,
    total,
)

SLACK = 9 * LANES
"""How far past the end of its data a row must reach for a filter to read it."""


@helper
def product(a: Any, b: Any, out: Any) -> None:
    """`out = a @ b`, for a small `a` of any layout."""
    rows, columns = out.shape
    for j in range(0, columns, 3 * LANES):
        left = columns - j
        for i in range(0, rows - 2, 4):
            last = min(i + 3, rows - 1)
            c0 = c1 = c2 = c3 = splat(0, 3)
            for k in range(a.shape[1]):
                v = load_first(b, (k, j), 3, left)
                c0, c1 = fma(a[i, k], v, c0), fma(a[i + 1, k], v, c1)
                c2, c3 = fma(a[i + 2, k], v, c2), fma(a[last, k], v, c3)
            store_first(out, (i, j), c0, left)
            store_first(out, (i + 1, j), c1, left)
            store_first(out, (i + 2, j), c2, left)
            store_first(out, (last, j), c3, left)
        if 0 < rows % 4 <= 2:
            i, last = rows - rows % 4, rows - 1
            c0 = c1 = splat(0, 3)
            for k in range(a.shape[1]):
                v = load_first(b, (k, j), 3, left)
                c0, c1 = fma(a[i, k], v, c0), fma(a[last, k], v, c1)
            store_first(out, (i, j), c0, left)
            store_first(out, (last, j), c1, left)


@helper
def gram(a: Any, b: Any, out: Any) -> None:
    """`out = a @ b.T`, for long rows. `b`'s may be longer than `a`'s."""
    rows, columns = out.shape
    for i in range(0, rows, 4):
        i1, i2, i3 = min(i + 1, rows - 1), min(i + 2, rows - 1), min(i + 3, rows - 1)
        for j in range(0, columns, 3):
            j1, j2 = min(j + 1, columns - 1), min(j + 2, columns - 1)
            c0 = c1 = c2 = splat(0, 4)
            for t in range(0, a.shape[1], LANES):
                left = a.shape[1] - t
                v = join(
                    join(load_first(a, (i, t), 1, left), load_first(a, (i1, t), 1, left)),
                    join(load_first(a, (i2, t), 1, left), load_first(a, (i3, t), 1, left)),
                )
                c0 = fma(v, load_first(b, (j, t), 1, left), c0)
                c1 = fma(v, load_first(b, (j1, t), 1, left), c1)
                c2 = fma(v, load_first(b, (j2, t), 1, left), c2)
            for column, c in (j, c0), (j1, c1), (j2, c2):
                out[i, column], out[i1, column] = total(part(c, 0, 1)), total(part(c, 1, 1))
                out[i2, column], out[i3, column] = total(part(c, 2, 1)), total(part(c, 3, 1))


def _correlating(registers: int) -> Any:
    @inline
    def block(x: Any, taps: Any, bias: Any, out: Any, t: int, following: Any) -> Any:
        # Unaligned loads are slow, so two taps share each. The odd taps' sum is then one lane late.
        even, odd = splat(bias, registers), splat(0, registers)
        for k in range(1, len(taps), 2):
            values = load(x, t + k - 1, registers)
            even, odd = fma(taps[k - 1], values, even), fma(taps[k], values, odd)
        if len(taps) % 2:
            even = fma(taps[len(taps) - 1], load(x, t + len(taps) - 1, registers), even)
        store_first(out, t, even + shifted(join(odd, following)), len(out) - t)
        return part(odd, 0, 1)

    return block


_wide_block, _narrow_block = _correlating(6), _correlating(2)


@helper
def correlate(x: Any, taps: Any, bias: Any, out: Any) -> None:
    """`out[t] = bias + sum(taps[k] * x[t + k])`. What `x`'s slack holds does not matter."""
    # Backwards, from past the end, since a block's last output needs the first odd sum of the next.
    t, following = (len(out) // (2 * LANES) + 1) * 2 * LANES, splat(0, 1)
    while t % (6 * LANES):
        t -= 2 * LANES
        following = _narrow_block(x, taps, bias, out, t, following)
    while t:
        t -= 6 * LANES
        following = _wide_block(x, taps, bias, out, t, following)


@inline
def _four_lags(a: Any, x: Any, out: Any, k: int, step: int) -> None:
    c0 = c1 = c2 = c3 = splat(0, 3)
    for t in range(0, len(a), 3 * LANES):
        v, at = load_first(a, t, 3, len(a) - t), t + k
        c0, c1 = fma(v, load(x, at, 3), c0), fma(v, load(x, at + step, 3), c1)
        c2, c3 = fma(v, load(x, at + 2 * step, 3), c2), fma(v, load(x, at + 3 * step, 3), c3)
    for summed in total(c0), total(c1), total(c2), total(c3):
        if k < len(out):
            out[k] += summed
        k += step


@helper
def lags(a: Any, x: Any, out: Any) -> None:
    """`out[k] += sum(a[t] * x[t + k])`. `x`'s slack must be finite."""
    first = 0
    while len(out) - first > 2 * LANES:
        for k in range(first, first + LANES):
            _four_lags(a, x, out, k, LANES)
        first += 4 * LANES
    for k in range(first, len(out), 4):
        _four_lags(a, x, out, k, 1)


def empty(*shape: int) -> np.ndarray:
    return np.empty(shape, np.float32)


def aligned_zeros(*shape: int) -> np.ndarray:
    """From torch, which aligns its memory to cache lines."""
    return torch.zeros(shape, dtype=torch.float32).numpy()


def empty_rows(rows: int, samples: int) -> Any:
    """Scratch whose rows start on register boundaries."""
    return torch.empty(rows, margin(samples), dtype=torch.float32).numpy()


def padded_rows(rows: int, samples: int, taps: int) -> Any:
    """Zeroed rows for a filter to read. Their samples belong at `margin(taps)`."""
    return aligned_zeros(rows, 2 * margin(taps) + margin(samples) + SLACK)


@register_jitable
def margin(count: int) -> int:
    """Rounded up to whole registers."""
    return count + -count % LANES
