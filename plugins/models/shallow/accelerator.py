"""ShallowConvNet's fast path: compiled kernels on the CPU, and one folded convolution anywhere else."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import orbital_bench as ob
from orbital_bench.plugins.models.folded import FoldedLogits
from orbital_bench.plugins.models.kernels.batch_norm import track
from orbital_bench.plugins.models.shallow.fold import fold, merged_convolution
from orbital_bench.plugins.models.shallow.fused import FusedLogits, fits, pooled_moments
from orbital_bench.plugins.models.shallow.plan import LONGEST_FILTER


class FoldedShallow(ob.Accelerator):
    net: Any

    def __init__(self, net: nn.Module, compiled: bool = True) -> None:
        super().__init__(net)
        self.compiled = compiled

    def frozen(self) -> nn.Module:
        folded = fold(self.net)
        return (FusedLogits if self._has_kernels(folded.filters) else FoldedLogits)(folded).eval()

    def training_logits(self, x: Tensor, summary: Tensor | None = None) -> Tensor:
        net = self.net.train()
        filters, bias = merged_convolution(net)
        fused = self._has_kernels(filters) and fits(x, filters.shape[1])
        power = (_fused_power if fused else _folded_power)(net, x, filters, bias)
        return net.final_layer(net.drop(net.pool_nonlin_exp(power[..., None])))

    def _has_kernels(self, filters: Tensor) -> bool:
        return self.compiled and filters.is_cpu and filters.shape[2] <= LONGEST_FILTER


def _folded_power(net: Any, x: Tensor, filters: Tensor, bias: Tensor) -> Tensor:
    signal = F.conv1d(x, filters, bias)
    if hasattr(net, "bnorm"):
        signal = net.bnorm(signal[..., None])[..., 0]
    return F.avg_pool1d(signal.square(), net.pool.kernel_size[0], net.pool.stride[0])


def _fused_power(net: Any, x: Tensor, filters: Tensor, bias: Tensor) -> Tensor:
    """The batch norm is `scale * u + offset`, so its mean square follows from the sums of `u²` and of `u`."""
    window, stride, norm = net.pool.kernel_size[0], net.pool.stride[0], getattr(net, "bnorm", None)
    # Nearly centring `u` keeps the variance from cancelling away when the input has an offset.
    shift = (-filters.sum(2) @ x.mean(2).mean(0) if norm else bias).detach()
    windows, whole = pooled_moments(x, filters, shift, window, stride)
    if norm:
        count = len(x) * (x.shape[2] - filters.shape[2] + 1)
        mean_square, mean = (whole / count).chunk(2)
        variance = mean_square - mean.square()
        track(norm, mean - shift + bias, variance, count)
        scale = norm.weight * (variance + norm.eps).rsqrt()
        # The norm removes the bias, whose gradient is therefore zero rather than missing.
        offset = norm.bias - scale * mean + 0 * bias
    else:
        scale, offset = torch.ones_like(bias), bias - shift
    squares, sums = (windows * (torch.cat([scale * scale, 2 * scale * offset]) / window)).chunk(2, 2)
    return (squares + sums + offset * offset).mT.contiguous()
