"""ELU and a pooling whose windows do not overlap, along one row, forwards and backwards."""

from typing import Any

import numpy as np

from orbital_bench.plugins.models.kernels.compiling import helper, inline
from orbital_bench.plugins.models.kernels.elementary import elu_and_slope
from orbital_bench.plugins.models.kernels.vectors import (
    LANES,
    fma,
    load_first,
    repeated,
    store_first,
    window_sums,
)


def _in_registers(size: int) -> tuple[Any, Any]:
    """Both directions of a mean pooling whose size is known when it is compiled."""

    @inline
    def forward(h: Any, scale: Any, shift: Any, pooled: Any, slopes: Any) -> None:
        for j in range(0, len(pooled), LANES):
            t = j * size
            value, slope = elu_and_slope(fma(load_first(h, t, size, len(h) - t), scale, shift))
            store_first(pooled, j, window_sums(value, size) * (1 / size), len(pooled) - j)
            if t < len(slopes):
                store_first(slopes, t, slope, len(slopes) - t)

    @inline
    def backward(gradient: Any, slopes: Any, out: Any) -> None:
        for j in range(0, len(gradient), LANES):
            t = j * size
            shares = repeated(load_first(gradient, j, 1, len(gradient) - j) * (1 / size), size)
            store_first(out, t, shares * load_first(slopes, t, size, len(slopes) - t), len(slopes) - t)

    return forward, backward


_pool_4, _unpool_4 = _in_registers(4)
_pool_8, _unpool_8 = _in_registers(8)


@helper
def elu_pool(
    h: Any, scale: Any, shift: Any, size: int, maximum: bool, pooled: Any, slopes: Any, scratch: Any
) -> None:
    """Fill `pooled` from `elu(scale * h + shift)`, and `slopes`, unless it is empty, for `unpool`.

    `slopes` covers the whole windows. `scratch` is as long, and may be `h`.
    """
    if size == 4 and not maximum:
        return _pool_4(h, scale, shift, pooled, slopes)
    if size == 8 and not maximum:
        return _pool_8(h, scale, shift, pooled, slopes)
    used = len(pooled) * size
    for t in range(0, used, 2 * LANES):
        value, slope = elu_and_slope(fma(load_first(h, t, 2, used - t), scale, shift))
        store_first(scratch, t, value, used - t)
        if len(slopes):
            store_first(slopes, t, slope, used - t)
    pool_windows(scratch, size, maximum, pooled, slopes)


@helper
def pool_windows(values: Any, size: int, maximum: bool, pooled: Any, slopes: Any) -> None:
    """Any size, either kind. A max pooling clears the slopes of all but each window's winner."""
    for j in range(len(pooled)):
        first: Any = np.uintp(j * size)  # Unsigned, so that numba does not test for a negative index.
        summed, best, winner = np.float32(0), values[first], first
        for t in range(first, first + np.uintp(size)):
            summed += values[t]
            if values[t] > best:
                best, winner = values[t], t
        # The sum carries a NaN that comparisons pass over.
        pooled[j] = best if maximum and summed == summed else summed / np.float32(size)
        if maximum and len(slopes):
            for t in range(first, first + np.uintp(size)):
                slopes[t] *= np.float32(t == winner)


@helper
def unpool(gradient: Any, size: int, maximum: bool, slopes: Any, out: Any) -> None:
    """From the gradient of `elu_pool`'s result to that of the ELU's argument, over the whole windows."""
    if size == 4 and not maximum:
        return _unpool_4(gradient, slopes, out)
    if size == 8 and not maximum:
        return _unpool_8(gradient, slopes, out)
    for j in range(len(gradient)):
        share = gradient[j] if maximum else gradient[j] / np.float32(size)
        for t in range(np.uintp(j * size), np.uintp((j + 1) * size)):
            out[t] = share * slopes[t]
