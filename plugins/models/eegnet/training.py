"""EEGNet's training-mode pass, folded.

The temporal filters' output is never formed. Its batch norm needs only its mean and variance, which follow
from the moments of the input's windows.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from orbital_bench.plugins.models.eegnet.fold import classifier_of, filter_rows, mix_rows
from orbital_bench.plugins.models.kernels.batch_norm import normalising


class Steps:
    """The costly steps of the pass, in plain torch: for any device and any activation."""

    mix = staticmethod(mix_rows)
    filter = staticmethod(filter_rows)

    @staticmethod
    def moments(x: Tensor, taps: int) -> Tensor:
        """(trials, taps + 1, taps): the mean outer product of a trial's padded windows, then their mean."""
        samples, pad = x.shape[-1], taps // 2
        windows = x.shape[1] * (samples + 2 * pad - taps + 1)
        power = torch.view_as_real(torch.fft.rfft(x, 1 << (samples + taps).bit_length())).square()
        lag = torch.arange(taps, device=x.device)
        products = torch.fft.irfft(power.sum((1, 3)))[:, (lag[:, None] - lag).abs()]
        sums = x.sum((1, 2))[:, None].expand(-1, taps)
        # So far every window that touches the trial has counted. The outermost lie beyond the padding.
        if beyond := taps - 1 - pad:
            touching = F.pad(x, (taps - 1, taps - 1)).unfold(2, taps, 1)
            outer = torch.cat([touching[:, :, :beyond], touching[:, :, -beyond:]], 2).flatten(1, 2)
            products, sums = products - outer.mT @ outer, sums - outer.sum(1)
        return torch.cat([products, sums[:, None]], 1) / windows

    @staticmethod
    def block(h: Tensor, norm: Any, activation: nn.Module, pool: Any, dropout: Any) -> Tensor:
        return dropout(pool(activation(norm(h[:, :, None]))))[:, :, 0]


def training_logits(net: Any, x: Tensor, moments: Tensor, steps: type[Steps]) -> Tensor:
    taps, spatial = net.conv_temporal.weight.flatten(1), net.conv_spatial.weight.flatten(1)
    # In float64, since a filter that stops most of the signal leaves a variance that nearly cancels.
    precise, average = taps.double(), moments.mean(0).double()
    mean = precise @ average[-1]
    variance = ((precise @ average[:-1]) * precise).sum(1) - mean.square()
    count = x.shape[0] * x.shape[1] * (x.shape[2] + 1 - taps.shape[1] % 2)
    scale, shift = normalising(net.bnorm_temporal, mean.float(), variance.float().clamp_min(0), count)
    depth = len(spatial) // len(taps)
    temporal = (taps * scale[:, None]).repeat_interleave(depth, 0)
    bias = shift.repeat_interleave(depth) * spatial.sum(1)

    h = steps.filter(steps.mix(spatial, x), temporal, bias)
    h = steps.block(h, net.bnorm_1, net.elu_1, net.pool_1, net.drop_1)
    h = steps.filter(h, net.conv_separable_depth.weight.flatten(1))
    h = steps.mix(net.conv_separable_point.weight.flatten(1), h)
    h = steps.block(h, net.bnorm_2, net.elu_2, net.pool_2, net.drop_2)
    classifier = classifier_of(net)
    return F.linear(h.flatten(1), classifier.weight.flatten(1), classifier.bias)
