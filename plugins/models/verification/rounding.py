"""Worst-case allowances for the float32 arithmetic of the network that is run."""

import copy

import torch
from torch import nn

TINY = 1e-18
"""Covers underflow, wherever `input_limit` holds."""

FIXED_ROUNDINGS = 32
"""More than a path meets between two sums: two batch norms, a bias, an activation, the input's own rounding."""

_CEILING = 1e15


def gamma(roundings: int) -> float:
    """The relative error that so many float32 roundings can build up, in any order.

    The thousandth on top covers the verifier's own float64 arithmetic, which is 5e8 times finer.
    """
    share = 1.001 * roundings * 2.0**-24
    return share / (1 - share) if share < 1 else torch.inf


def computes_in_float32(net: nn.Module) -> bool:
    """Or in float64, whose rounding the same allowances cover."""
    return all(weight.dtype in (torch.float32, torch.float64) for weight in net.parameters())


def cpu_copy(net: nn.Module) -> nn.Module:
    return copy.deepcopy(net).cpu().requires_grad_(False)


def majorant(net: nn.Module) -> nn.Module:
    """The network in which nothing cancels: its sums bound the size of the terms in the sums of `net`."""
    net = cpu_copy(net)
    for weight in net.parameters():
        weight.abs_()
    for layer in net.modules():
        if isinstance(layer, nn.BatchNorm2d) and layer.running_mean is not None:
            layer.running_mean.abs_().neg_()
    return net


def input_limit(net: nn.Module) -> float:
    """The size of input below which no layer can overflow, even if squared. NaN for a weight that is NaN."""
    gain = torch.ones((), dtype=torch.float64)
    for weight in net.parameters():
        gain *= 1 + weight.abs().reshape(len(weight), -1).sum(1).max()
    for layer in net.modules():
        if (
            isinstance(layer, nn.BatchNorm2d)
            and layer.running_mean is not None
            and layer.running_var is not None
        ):
            gain *= (1 + layer.running_mean.abs().max()) * (1 + (layer.running_var.min() + layer.eps).rsqrt())
    return float(_CEILING / gain - 1)
