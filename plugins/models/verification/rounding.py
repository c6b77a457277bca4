"""Worst-case allowances for the float32 arithmetic of the network that is run."""

from dataclasses import replace

import numpy as np
import torch

from orbital_bench.plugins.models.chain.description import BatchNorm, Chain
from orbital_bench.plugins.models.verification.convolution import Array

TINY = 1e-18
"""Covers underflow, wherever `input_limit` holds."""

FIXED_ROUNDINGS = 32
"""More than a value meets beside its sums: batch norms, a bias, an activation, the input's own rounding."""

_CEILING = 1e15


def gamma(roundings: int) -> float:
    """The relative error that so many float32 roundings can build up, in any order.

    The thousandth on top covers the verifier's own float64 arithmetic, which is 5e8 times finer.
    """
    share = 1.001 * roundings * 2.0**-24
    return share / (1 - share) if share < 1 else torch.inf


def summing(terms: int) -> float:
    """A float32 sum of so many products is off by at most this times (Σ |term| + |Σ term|).

    In any order, a partial sum lies between the sum of the negative terms and that of the positive ones.
    """
    return gamma(terms + 1) / 2


def logit_errors(classifier: Array, bias: Array, sizes: Array, feature_error: float, roundings: int) -> Array:
    """For a last linear layer whose features are at most `sizes`, and come with an absolute error."""
    share = gamma(roundings + FIXED_ROUNDINGS)
    errors = share * sizes + (1 + share) * feature_error
    return np.abs(classifier).reshape(len(bias), -1) @ errors.ravel() + share * np.abs(bias) + TINY


def precise(chain: Chain) -> Chain:
    return chain.with_weights(lambda weight: weight.detach().to("cpu", torch.float64))


def majorant(chain: Chain) -> Chain:
    """The chain in which nothing cancels: its sums bound the size of the terms in the sums of `chain`."""
    layers = chain.with_weights(torch.abs).layers
    return replace(
        chain,
        layers=tuple(replace(one, mean=-one.mean) if isinstance(one, BatchNorm) else one for one in layers),
    )


def input_limit(chain: Chain) -> float:
    """The size of input below which no layer can overflow, even if squared. NaN for a weight that is NaN."""
    gain = shift = torch.ones((), dtype=torch.float64)
    for layer in (part for each in chain.layers for part in getattr(each, "factors", ()) or [each]):
        for name, weight in layer.weights().items():
            size = weight.abs().reshape(len(weight), -1).sum(1).max()
            if isinstance(layer, BatchNorm) and name == "variance":
                size = (weight.min() + layer.eps).rsqrt()
            gain, shift = (gain, shift + size) if name in ("bias", "mean") else (gain * (1 + size), shift)
    return float(_CEILING / gain - shift)
