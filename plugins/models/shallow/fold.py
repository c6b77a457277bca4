"""ShallowConvNet's linear front as one convolution."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from orbital_bench.plugins.models.stock import is_stock


@dataclass(frozen=True)
class Folded:
    """The network in evaluation mode, which is

    power = avg_pool1d(conv1d(x, filters, bias) ** 2, window, stride)
    logits = einsum("bfp,kfp->bk", power.clamp(min=floor).log(), classifier) + offset
    """

    filters: Tensor
    """(filters, channels, taps)"""
    bias: Tensor
    """(filters,)"""
    window: int
    stride: int
    floor: float
    classifier: Tensor
    """(classes, filters, windows)"""
    offset: Tensor
    """(classes,)"""

    def answers_once(self, samples: int) -> bool:
        """Whether a trial of that length gets one answer, and not one for each crop of it."""
        windows = (samples - self.filters.shape[2] + 1 - self.window) // self.stride + 1
        return windows == self.classifier.shape[2]

    def logits(self, x: Tensor) -> Tensor:
        """As in braindecode, a trial longer than the classifier gets a prediction for each crop."""
        power = F.avg_pool1d(F.conv1d(x, self.filters, self.bias).square(), self.window, self.stride)
        return F.conv1d(power.clamp(min=self.floor).log(), self.classifier, self.offset).squeeze(2)


def recognised(net: Any) -> bool:
    """Whether `net` is a ShallowFBCSPNet that computes what `Folded` says."""
    if not is_stock(net, "ShallowFBCSPNet"):
        return False
    from braindecode.modules import SafeLog, Square

    layers = type(net.conv_nonlin_exp), type(net.pool), type(net.pool_nonlin_exp)
    return layers == (Square, nn.AvgPool2d, SafeLog)


def merged_convolution(net: Any, dtype: torch.dtype | None = None) -> tuple[Tensor, Tensor]:
    """The filters and bias of the temporal and spatial convolutions together. Differentiable."""
    temporal, spatial = net.conv_time_spat.conv_time, net.conv_time_spat.conv_spat
    mix = spatial.weight[:, :, 0].transpose(1, 2).to(dtype)
    filters = mix @ temporal.weight[:, 0, :, 0].to(dtype)
    bias = mix.sum(1) @ temporal.bias.to(dtype)
    return filters, bias if spatial.bias is None else bias + spatial.bias


@torch.no_grad()
def fold(net: Any, dtype: torch.dtype | None = None) -> Folded:
    """A copy of the weights as they are now, computed in `dtype` or else in their own."""
    filters, bias = merged_convolution(net, dtype)
    if norm := getattr(net, "bnorm", None):
        scale = norm.weight * (norm.running_var.to(dtype) + norm.eps).rsqrt()
        filters, bias = filters * scale[:, None, None], (bias - norm.running_mean) * scale + norm.bias
    final = net.final_layer.conv_classifier
    return Folded(
        filters,
        bias,
        window=net.pool.kernel_size[0],
        stride=net.pool.stride[0],
        floor=net.pool_nonlin_exp.epsilon,
        classifier=final.weight[..., 0].to(filters.dtype, copy=True),
        offset=final.bias.to(filters.dtype, copy=True),
    )
