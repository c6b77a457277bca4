"""EEGNet's training-mode pass, folded, in plain torch: for any device and any activation.

The temporal filters' output is never formed. Its batch norm needs only its mean and variance, which follow
from the moments of the input's windows.
"""

from typing import Any

from torch import Tensor
from torch.nn import functional as F

from orbital_bench.plugins.models.chain.accelerator import dropped, normalised
from orbital_bench.plugins.models.eegnet.fold import filter_rows, mix_rows, pointwise_bias, taps_of
from orbital_bench.plugins.models.kernels.batch_norm import track


def training_logits(parts: Any, norms: dict[str, Any], x: Tensor, moments: Tensor) -> Tensor:
    """For `Parts` with all three batch norms, whose modules are `norms`."""
    taps, spatial = taps_of(parts.temporal), parts.spatial.weight.flatten(1)
    # In float64, since a filter that stops most of the signal leaves a variance that nearly cancels.
    precise, average = taps.double(), moments.mean(0).double()
    mean = precise @ average[-1]
    variance = (((precise @ average[:-1]) * precise).sum(1) - mean.square()).float().clamp_min(0)
    mean, count = mean.float(), x.shape[0] * x.shape[1] * (x.shape[2] + 1 - taps.shape[1] % 2)
    track(norms["norm0"], _plus(mean, parts.temporal.bias), variance, count)
    scale = (variance + norms["norm0"].eps).rsqrt() * parts.norm0.weight
    shift = parts.norm0.bias - mean * scale
    if parts.temporal.bias is not None:  # The norm removes it, so its gradient is zero rather than missing.
        shift = shift + 0 * parts.temporal.bias
    depth = len(spatial) // len(taps)
    temporal = (taps * scale[:, None]).repeat_interleave(depth, 0)
    bias = _plus(shift.repeat_interleave(depth) * spatial.sum(1), parts.spatial.bias)

    h = normalised(filter_rows(mix_rows(spatial, x), temporal, bias)[:, :, None], parts.norm1, norms["norm1"])
    h = dropped(parts.pool1(parts.activation1(h)), parts.dropout1)[:, :, 0]
    h = mix_rows(parts.pointwise.weight.flatten(1), filter_rows(h, taps_of(parts.depthwise)))
    h = normalised(_plus(h.mT, pointwise_bias(parts)).mT[:, :, None], parts.norm2, norms["norm2"])
    h = dropped(parts.pool2(parts.activation2(h)), parts.dropout2)
    return F.linear(h.flatten(1), parts.classifier.weight.flatten(1), parts.classifier.bias)


def _plus(values: Tensor, bias: Tensor | None) -> Tensor:
    return values if bias is None else values + bias
