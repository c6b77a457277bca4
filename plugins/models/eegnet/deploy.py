"""EEGNet as a chain of plain layers, to export or quantise."""

from dataclasses import replace
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from orbital_bench.plugins.models.chain.description import Activation, Chain, Dropout
from orbital_bench.plugins.models.chain.network import module_for, plain_layers
from orbital_bench.plugins.models.eegnet.fold import fold
from orbital_bench.plugins.models.eegnet.parts import parts_of
from orbital_bench.plugins.models.layers import Reshape, convolution, linear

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
    extra1, extra2 = (
        _missing(weights.spatial, weights.activation1),
        _missing(weights.pointwise, weights.activation2),
    )

    def filters(taps: Tensor, bias: Tensor | None = None) -> nn.Conv2d:
        taps = _widened(taps, extra1)
        return convolution(taps[:, None, None], bias, groups=len(taps), padding=taps.shape[1] // 2)

    def ending(extra: int) -> list[nn.Module]:
        pointwise = F.pad(weights.pointwise, (0, extra1, 0, extra))
        classifier = F.pad(weights.classifier, (0, 0, 0, extra))
        return [
            convolution(pointwise[:, :, None, None], _widened(weights.bias2, extra)),
            *map(module_for, (parts.activation2, parts.pool2, dropout2)),
            Reshape(classifier[0].numel()),
            linear(classifier, None if parts.classifier.bias is None else weights.bias3),
        ]

    last = ending(extra2)
    # A quantiser takes these layers at their own width, at which stored quantised networks have them.
    for layer, direct in zip(last, ending(0), strict=True):
        layer.direct = direct
    return [
        Reshape(1, chain.channels, chain.samples),
        convolution(_widened(weights.spatial, extra1)[:, None, :, None]),
        filters(weights.temporal, _widened(weights.bias1, extra1)),
        *map(module_for, (parts.activation1, parts.pool1, dropout1)),
        filters(weights.depthwise),
        *last,
    ]


def _missing(rows: Tensor, activation: Activation) -> int:
    # A learned activation may hold one parameter a channel, so only a stateless one can take more channels.
    return 0 if activation.weights() else -len(rows) % ALIGNMENT


def _widened(rows: Tensor, extra: int) -> Tensor:
    return F.pad(rows, (0, 0) * (rows.ndim - 1) + (0, extra))
