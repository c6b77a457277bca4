"""The exponential and ELU of a vector, to float32 rounding."""

import math
from typing import Any

from orbital_bench.plugins.models.kernels.compiling import inline
from orbital_bench.plugins.models.kernels.vectors import as_exponent, fma, where

# Adding this rounds to an integer, and leaves it in the lowest bits with the exponent's bias.
_ROUNDER = 1.5 * 2**23 + 127
_LN2 = math.log(2)
# Below this, the exponential is no longer a normal float.
_LOWEST = -87.0


@inline
def exp_and_expm1(x: Any) -> Any:
    """`exp(x)` and `exp(x) - 1` for `x <= 0`. NaN stays NaN."""
    x = where(x < _LOWEST, _LOWEST, x)
    rounded = fma(x, 1 / _LN2, _ROUNDER)
    r, power = fma(rounded - _ROUNDER, -_LN2, x), as_exponent(rounded)
    # The polynomial nearest to (exp(r) - 1) / r over |r| <= ln(2) / 2.
    series = fma(fma(fma(r, 0.00138825101, 0.00836658047), r, 0.0416672018), r, 0.166665432)
    series = fma(fma(series, r, 0.499999981), r, 1.0) * r
    return fma(series, power, power), fma(series, power, power - 1.0)


@inline
def elu_and_slope(x: Any) -> Any:
    slope, below = exp_and_expm1(where(x > 0.0, 0.0, x))
    return where(x > below, x, below), slope
