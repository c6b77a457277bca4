"""Copies and sums along one row."""

from typing import Any

import numpy as np

from orbital_bench.plugins.models.kernels.compiling import helper
from orbital_bench.plugins.models.kernels.vectors import LANES, fma, load_first, splat, store_first, total

_ONES = np.ones(4 * LANES, np.float32)


@helper
def place(row: Any, out: Any) -> Any:
    """Copy a row to the start of `out`, and give its sum."""
    summed = splat(0, 4)
    for t in range(0, len(row), 4 * LANES):
        values = load_first(row, t, 4, len(row) - t)
        store_first(out, t, values, len(row) - t)
        summed += values
    return total(summed)


@helper
def centred_sums(a: Any, a_centre: Any, b: Any, b_centre: Any) -> Any:
    """The sums of `a - a_centre` and of its product with `b - b_centre`, over the length of `a`."""
    plain = products = splat(0, 4)
    for t in range(0, len(a), 4 * LANES):
        left = len(a) - t
        centred = fma(load_first(_ONES, 0, 4, left), -a_centre, load_first(a, t, 4, left))
        plain, products = plain + centred, fma(centred, load_first(b, t, 4, left) - b_centre, products)
    return total(plain), total(products)
