"""ShallowConvNet's linear front as one convolution."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from orbital_bench.plugins.models.chain.description import affine_after, bias_of, merge
from orbital_bench.plugins.models.chain.tape import OutdatedError
from orbital_bench.plugins.models.shallow.parts import Parts, adds_a_constant


@dataclass(frozen=True)
class Folded:
    """The network in evaluation mode, which is

    power = avg_pool1d(conv1d(x, filters, bias) ** 2, window, stride) + shift
    logits = einsum("bfp,kfp->bk", power.clamp(floor, ceiling).log(), classifier) + offset
    """

    filters: Tensor
    """(filters, channels, taps)"""
    bias: Tensor
    """(filters,)"""
    window: int
    stride: int
    shift: float
    floor: float
    ceiling: float
    classifier: Tensor
    """(classes, filters, windows)"""
    offset: Tensor
    """(classes,)"""

    def logits(self, x: Tensor) -> Tensor:
        power = F.avg_pool1d(F.conv1d(x, self.filters, self.bias).square(), self.window, self.stride)
        features = (power + self.shift).clamp(self.floor, self.ceiling).log()
        return F.conv1d(features, self.classifier, self.offset).squeeze(2)


def merged_convolution(parts: Parts) -> tuple[Tensor, Tensor]:
    """The filters and bias of all that comes before the last batch norm. Differentiable."""
    temporal = parts.temporal
    if temporal is None:
        return parts.spatial.weight[:, 0], bias_of(parts.spatial)
    if parts.norm0:
        scale, bias = affine_after(temporal.weight, temporal.bias, parts.norm0)
        temporal = replace(temporal, weight=temporal.weight * scale[:, None, None, None], bias=bias)
    return merge(temporal, parts.spatial)


@torch.no_grad()
def fold(parts: Parts) -> Folded:
    """A copy of the weights, folded in their own precision and on their own device."""
    if parts.shift and not adds_a_constant(parts.shift):
        raise OutdatedError
    filters, bias = (each.clone(memory_format=torch.contiguous_format) for each in merged_convolution(parts))
    if norm := parts.norm:
        scale = norm.affine()[0]
        filters, bias = filters * scale[:, None, None], (bias - norm.mean) * scale
        bias = bias if norm.bias is None else bias + norm.bias
    return Folded(
        filters,
        bias,
        window=parts.pool.size[1],
        stride=parts.pool.stride[1],
        shift=float(parts.shift.bias) if parts.shift else 0.0,
        floor=parts.log.low,
        ceiling=parts.log.high,
        classifier=parts.classifier.weight[:, :, 0].clone(memory_format=torch.contiguous_format),
        offset=bias_of(parts.classifier).clone(),
    )
