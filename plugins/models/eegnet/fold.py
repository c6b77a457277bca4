"""EEGNet in evaluation mode, with the channels mixed before they are filtered and the batch norms folded in.

Nothing non-linear lies between the temporal and the spatial convolution, so they commute, and
F1 × D mixtures are filtered instead of every channel F1 times.
"""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from orbital_bench.plugins.models.stock import is_stock


@dataclass(frozen=True)
class Folded:
    """The weights in the order in which they apply. There are F1 × D mixtures."""

    spatial: Tensor
    """(mixtures, channels)"""
    temporal: Tensor
    """(mixtures, taps). Both filters see `taps // 2` zeros on either side of their input."""
    bias1: Tensor
    """(mixtures,)"""
    activation1: nn.Module
    pool1: int
    depthwise: Tensor
    """(mixtures, taps)"""
    pointwise: Tensor
    """(F2, mixtures)"""
    bias2: Tensor
    """(F2,)"""
    activation2: nn.Module
    pool2: int
    classifier: Tensor
    """(classes, F2, steps)"""
    bias3: Tensor
    """(classes,)"""
    max_pool: bool
    """Both poolings take the maximum, not the mean. Either way they drop an incomplete last window."""

    def lengths(self, samples: int) -> tuple[int, int, int, int]:
        return lengths(samples, self.temporal.shape[1], self.depthwise.shape[1], self.pool1, self.pool2)

    def logits(self, x: Tensor) -> Tensor:
        pool = F.max_pool2d if self.max_pool else F.avg_pool2d
        h = filter_rows(mix_rows(self.spatial, x), self.temporal, self.bias1)
        h = pool(self.activation1(h[:, :, None]), (1, self.pool1))[:, :, 0]
        h = mix_rows(self.pointwise, filter_rows(h, self.depthwise)) + self.bias2[:, None]
        h = pool(self.activation2(h[:, :, None]), (1, self.pool2))
        return F.linear(h.flatten(1), self.classifier.flatten(1), self.bias3)


def lengths(samples: int, taps1: int, taps2: int, pool1: int, pool2: int) -> tuple[int, int, int, int]:
    """A signal's length after the temporal filter, its pooling, the depthwise filter and its pooling."""
    filtered = samples + 1 - taps1 % 2
    separated = filtered // pool1 + 1 - taps2 % 2
    return filtered, filtered // pool1, separated, separated // pool2


def mix_rows(weights: Tensor, x: Tensor) -> Tensor:
    return torch.bmm(weights.expand(len(x), -1, -1), x)


def filter_rows(x: Tensor, taps: Tensor, bias: Tensor | None = None) -> Tensor:
    return F.conv1d(x, taps[:, None], bias, padding=taps.shape[1] // 2, groups=len(taps))


def classifier_of(net: Any) -> Any:
    """The last layer with weights, which is a convolution or a constrained linear layer."""
    return next(layer for layer in net.final_layer if hasattr(layer, "bias"))


def foldable(net: Any) -> bool:
    """Whether `net` is a stock EEGNet that answers once a trial, not once for each crop of it."""
    if not is_stock(net, "EEGNet"):
        return False
    pools = net.pool_1.kernel_size[1], net.pool_2.kernel_size[1]
    taps = net.conv_temporal.kernel_size[1], net.conv_separable_depth.kernel_size[1]
    steps = lengths(net.n_times, *taps, *pools)[-1]
    return classifier_of(net).weight[0].numel() == net.bnorm_2.num_features * steps


@torch.no_grad()
def fold(net: Any, dtype: torch.dtype = torch.float32) -> Folded:
    """A copy of a foldable network's weights as they are now, folded in `dtype`, on the network's device."""

    def rows(weight: Tensor) -> Tensor:
        return weight.flatten(1).to(dtype, copy=True)

    spatial, classifier = rows(net.conv_spatial.weight), classifier_of(net)
    scale0, shift0 = _affine(net.bnorm_temporal, dtype)
    scale1, shift1 = _affine(net.bnorm_1, dtype)
    scale2, shift2 = _affine(net.bnorm_2, dtype)
    depth = len(scale1) // len(scale0)
    temporal = (rows(net.conv_temporal.weight) * scale0[:, None]).repeat_interleave(depth, 0)
    return Folded(
        spatial=spatial,
        temporal=temporal * scale1[:, None],
        bias1=shift0.repeat_interleave(depth) * spatial.sum(1) * scale1 + shift1,
        activation1=_frozen(net.elu_1, dtype),
        pool1=net.pool_1.kernel_size[1],
        depthwise=rows(net.conv_separable_depth.weight),
        pointwise=rows(net.conv_separable_point.weight) * scale2[:, None],
        bias2=shift2,
        activation2=_frozen(net.elu_2, dtype),
        pool2=net.pool_2.kernel_size[1],
        classifier=rows(classifier.weight).unflatten(1, (len(scale2), -1)),
        bias3=classifier.bias.to(dtype, copy=True),
        max_pool=isinstance(net.pool_1, nn.MaxPool2d),
    )


def _affine(norm: Any, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """A batch norm in evaluation mode, as a scale and a shift."""
    scale = (norm.running_var.to(dtype) + norm.eps).rsqrt() * norm.weight
    return scale, norm.bias - norm.running_mean * scale


def _frozen(activation: nn.Module, dtype: torch.dtype) -> nn.Module:
    if type(activation) is nn.ELU:
        return activation  # It has no state, and a copy would cost as much as the rest of the fold.
    return copy.deepcopy(activation).to(dtype).eval().requires_grad_(False)
