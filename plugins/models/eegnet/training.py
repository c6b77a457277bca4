"""EEGNet's training-mode pass, folded, in plain torch: for any device and any activation.

The temporal filters' output is never formed. Its batch norm needs only its mean and variance, which follow
from the moments of the input's windows.
"""

from typing import Any

from torch import Tensor
from torch.nn import functional as F

from orbital_bench.plugins.models.eegnet.fold import classifier_of, filter_rows, mix_rows
from orbital_bench.plugins.models.kernels.batch_norm import normalising


def training_logits(net: Any, x: Tensor, moments: Tensor) -> Tensor:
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

    h = filter_rows(mix_rows(spatial, x), temporal, bias)[:, :, None]
    h = net.drop_1(net.pool_1(net.elu_1(net.bnorm_1(h))))[:, :, 0]
    h = filter_rows(h, net.conv_separable_depth.weight.flatten(1))
    h = mix_rows(net.conv_separable_point.weight.flatten(1), h)[:, :, None]
    h = net.drop_2(net.pool_2(net.elu_2(net.bnorm_2(h))))
    classifier = classifier_of(net)
    return F.linear(h.flatten(1), classifier.weight.flatten(1), classifier.bias)
