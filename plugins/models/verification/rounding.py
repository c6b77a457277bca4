"""Worst-case allowances for the float32 arithmetic of the network that is run."""

from typing import Any

import numpy as np
import torch
from torch import nn

from orbital_bench.decoder.copying import copy_of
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


def computes_in_float32(net: nn.Module) -> bool:
    """Or in float64, whose rounding the same allowances cover."""
    return all(weight.dtype in (torch.float32, torch.float64) for weight in net.parameters())


def cpu_copy(net: nn.Module) -> nn.Module:
    return copy_of(net).cpu().requires_grad_(False)


def majorant(net: nn.Module) -> nn.Module:
    """The network in which nothing cancels: its sums bound the size of the terms in the sums of `net`."""
    net = cpu_copy(net)
    for weight in net.parameters():
        weight.abs_()
    for norm in _batch_norms(net):
        norm.running_mean.abs_().neg_()
    return net


def input_limit(net: nn.Module) -> float:
    """The size of input below which no layer can overflow, even if squared. NaN for a weight that is NaN."""
    gain = shift = torch.ones((), dtype=torch.float64)
    for name, weight in net.named_parameters():
        size = weight.abs().reshape(len(weight), -1).sum(1).max()
        gain, shift = (gain, shift + size) if name.endswith("bias") else (gain * (1 + size), shift)
    for norm in _batch_norms(net):
        gain = gain * (1 + (norm.running_var.min() + norm.eps).rsqrt())
        shift = shift + norm.running_mean.abs().max()
    return float(_CEILING / gain - shift)


def _batch_norms(net: nn.Module) -> list[Any]:
    return [layer for layer in net.modules() if isinstance(layer, nn.BatchNorm2d)]
