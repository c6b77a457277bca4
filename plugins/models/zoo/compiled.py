"""Layers that torch computes slowly on the CPU, for float32 and frozen weights."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from orbital_bench.plugins.models.kernels.compiling import as_array, for_trials, helper, kernel
from orbital_bench.plugins.models.kernels.elementary import elu_and_slope
from orbital_bench.plugins.models.kernels.linear import empty_rows, margin, padded_rows, product
from orbital_bench.plugins.models.kernels.long_fir import correlate_split, split_scratch, split_taps
from orbital_bench.plugins.models.kernels.vectors import LANES, load_first, store_first

_ZERO, _NO_PREFETCH = np.float32(0), ((0, 0),)
# On fewer values, calling a kernel takes longer than torch's own ELU.
_FEWEST_VALUES = 8192


class CompiledELU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return _ELU.apply(x) if x.numel() >= _FEWEST_VALUES and x.dtype == torch.float32 else F.elu(x)


class _ELU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        out, slopes = torch.empty_like(x), torch.empty_like(x)
        # All three then hold their values in one order, without gaps.
        x = x if x.stride() == out.stride() else out.copy_(x)
        _elu(*(as_array(each.as_strided((x.numel(),), (1,))) for each in (x, out, slopes)))
        ctx.save_for_backward(slopes)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        return ctx.saved_tensors[0] * upstream


class ActivatedFront(nn.Module):
    """Temporal filters, an ELU and a depthwise spatial convolution, as in EEGTCNet.

    The ELU keeps the convolutions from being folded, so the kernel takes one filter at a time, in cache.
    """

    def __init__(self, taps: Tensor, bias: Tensor, padding: int, time_last: bool, mix: Tensor) -> None:
        """`taps` is `(filters, taps)`, and `mix` is `(filters, depth, channels)`."""
        super().__init__()
        self.taps, self.padding, self.time_last = taps.shape[1], padding, time_last
        self.forward_taps, self.backward_taps = (split_taps(as_array(each)) for each in (taps, taps.flip(1)))
        self.temporal_bias, self.mix = as_array(bias), mix.contiguous()

    def forward(self, image: Tensor) -> Tensor:
        x = image.squeeze(1) if self.time_last else image.squeeze(1).mT
        if x.shape[1:-1] != self.mix.shape[2:] or x.dtype != torch.float32:
            raise ValueError(f"the kernel, which checks no bounds, cannot take {tuple(image.shape)}")
        return _Front.apply(x, self).unsqueeze(2 if self.time_last else 3)

    def run(self, direction: Any, batch: tuple[Tensor, ...], *weights: Any) -> None:
        channels, longest = self.mix.shape[2], max(batch[0].shape[2], batch[-1].shape[2])

        def scratch() -> tuple[Any, ...]:
            rows = padded_rows(channels, longest, self.taps), empty_rows(channels, longest)
            return *rows, split_scratch(longest, self.taps)

        for_trials(direction, batch, as_array(self.mix), margin(self.taps), *weights, scratch=scratch)


class _Front(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, front: ActivatedFront) -> Tensor:
        (filters, depth, channels), length = front.mix.shape, x.shape[2] + 2 * front.padding - front.taps + 1
        slopes = x.new_empty(len(x), filters, channels, length)
        out = x.new_empty(len(x), filters * depth, length)
        front.run(_forward, (x, slopes, out), front.padding, front.forward_taps, front.temporal_bias)
        ctx.front, ctx.shape = front, x.shape
        ctx.save_for_backward(slopes)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        front, gradient = ctx.front, upstream.new_zeros(ctx.shape)
        batch = upstream, *ctx.saved_tensors, gradient
        front.run(_backward, batch, front.taps - 1 - front.padding, front.backward_taps)
        return gradient, None


@helper
def _activate(x: Any, out: Any, slopes: Any) -> None:
    for t in range(0, len(slopes), 4 * LANES):
        value, slope = elu_and_slope(load_first(x, t, 4, len(slopes) - t))
        store_first(out, t, value, len(slopes) - t)
        store_first(slopes, t, slope, len(slopes) - t)


@kernel
def _elu(x: Any, out: Any, slopes: Any) -> None:
    _activate(x, out, slopes)


@kernel
def _forward(
    x: Any, slopes: Any, out: Any, mix: Any, at: int, padding: int, taps: Any, bias: Any, *scratch: Any
) -> None:
    (padded, rows, split), (filters, depth, channels) = scratch, mix.shape
    for n in range(len(x)):
        for c in range(channels):
            for t in range(x.shape[2]):
                padded[c, at + t] = x[n, c, t]
        for f in range(filters):
            for c in range(channels):
                row = rows[c, : out.shape[2]]
                correlate_split(padded[c, at - padding :], taps[f], bias[f], row, split, _NO_PREFETCH)
                _activate(row, row, slopes[n, f, c])
            product(mix[f], rows, out[n, f * depth : (f + 1) * depth])


@kernel
def _backward(
    upstream: Any, slopes: Any, gradient: Any, mix: Any, at: int, padding: int, taps: Any, *scratch: Any
) -> None:
    (padded, rows, split), (filters, depth, channels) = scratch, mix.shape
    length = upstream.shape[2]
    for n in range(len(gradient)):
        for f in range(filters):
            product(mix[f].T, upstream[n, f * depth : (f + 1) * depth], padded[:, at : at + length])
            for c in range(channels):
                given, row, total = padded[c, at:], rows[0, : gradient.shape[2]], gradient[n, c]
                for t in range(length):
                    given[t] *= slopes[n, f, c, t]
                correlate_split(padded[c, at - padding :], taps[f], _ZERO, row, split, _NO_PREFETCH)
                for t in range(len(row)):
                    total[t] += row[t]
