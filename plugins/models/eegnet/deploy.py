"""EEGNet as a chain of plain layers, to export or quantise."""

from dataclasses import replace
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from orbital_bench.plugins.models.chain.description import Chain, Dropout
from orbital_bench.plugins.models.chain.network import module_for, plain_layers
from orbital_bench.plugins.models.eegnet.fold import fold
from orbital_bench.plugins.models.eegnet.parts import parts_of
from orbital_bench.plugins.models.layers import Reshape, convolution

# ONNX Runtime vectorises a depthwise convolution only if its channels are a multiple of this.
# Without the zero channels that make them so, a width of 14 takes over twice as long as one of 16.
ALIGNMENT = 4


def deployable_layers(chain: Chain, folded: bool) -> list[nn.Module]:
    # A stored quantised network knows its layers by position, so both dropouts are always there.
    parts: Any = parts_of(chain)
    dropouts = parts.dropout1 or Dropout(0), parts.dropout2 or Dropout(0)
    if folded:
        return _folded(chain, *dropouts)
    layers = list(chain.layers)
    for pool, dropout in zip((parts.pool1, parts.pool2), dropouts, strict=True):
        if dropout not in layers:
            layers.insert(layers.index(pool) + 1, dropout)
    return list(plain_layers(replace(chain, layers=tuple(layers))))


def _folded(chain: Chain, dropout1: Dropout, dropout2: Dropout) -> list[nn.Module]:
    parts, weights = parts_of(chain), fold(parts_of(chain.with_weights(Tensor.double)))
    # A learned activation may hold one parameter a channel, so only a stateless one can take more channels.
    alignment = 1 if weights.activation1.weights() else ALIGNMENT
    extra = -len(weights.spatial) % alignment

    def widened(rows: Tensor) -> Tensor:
        return F.pad(rows, (0, 0) * (rows.ndim - 1) + (0, extra))

    def filters(taps: Tensor, bias: Tensor | None = None) -> nn.Conv2d:
        taps = widened(taps)
        return convolution(taps[:, None, None], bias, groups=len(taps), padding=taps.shape[1] // 2)

    return [
        Reshape(1, chain.channels, chain.samples),
        convolution(widened(weights.spatial)[:, None, :, None]),
        filters(weights.temporal, widened(weights.bias1)),
        *map(module_for, (parts.activation1, parts.pool1, dropout1)),
        filters(weights.depthwise),
        convolution(F.pad(weights.pointwise, (0, extra))[:, :, None, None], weights.bias2),
        *map(module_for, (parts.activation2, parts.pool2, dropout2)),
        Reshape(parts.classifier.weight[0].numel()),
        module_for(parts.classifier),
    ]
