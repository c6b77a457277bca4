"""EEGNet as a chain of plain layers, to export or quantise."""

from dataclasses import replace
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from orbital_bench.plugins.models.chain.description import Chain, Dropout
from orbital_bench.plugins.models.chain.network import module_for, plain_layers
from orbital_bench.plugins.models.eegnet.fold import fold
from orbital_bench.plugins.models.eegnet.parts import parts_of
from orbital_bench.plugins.models.layers import Reshape, convolution, linear

# ONNX Runtime convolves 8 or 16 channels at once, and takes longer over a block that is only partly filled.
EXPORTED_MULTIPLES = (8, 8)
# Stored quantised networks have these widths.
QUANTISED_MULTIPLES = (4, 1)


def deployable_layers(chain: Chain, folded: bool) -> list[nn.Module]:
    # A stored quantised network knows its layers by position, so both dropouts are always there.
    parts: Any = parts_of(chain)
    dropouts = parts.dropout1 or Dropout(0), parts.dropout2 or Dropout(0)
    if folded:
        exported = _folded(chain, dropouts, EXPORTED_MULTIPLES)
        for layer, direct in zip(exported, _folded(chain, dropouts, QUANTISED_MULTIPLES), strict=True):
            layer.direct = direct  # What a quantiser takes instead.
        return exported
    layers = list(chain.layers)
    for pool, dropout in zip((parts.pool1, parts.pool2), dropouts, strict=True):
        if dropout not in layers:
            layers.insert(layers.index(pool) + 1, dropout)
    return list(plain_layers(replace(chain, layers=tuple(layers))))


def _folded(chain: Chain, dropouts: tuple[Dropout, Dropout], multiples: tuple[int, int]) -> list[nn.Module]:
    """With zero channels added, until the two blocks' widths are these multiples."""
    parts, weights = parts_of(chain), fold(parts_of(chain.with_weights(Tensor.double)))
    # A learned activation may hold one parameter a channel, so only a stateless one can take more channels.
    extra1 = 0 if weights.activation1.weights() else -len(weights.spatial) % multiples[0]
    extra2 = 0 if weights.activation2.weights() else -len(weights.pointwise) % multiples[1]
    pointwise = F.pad(weights.pointwise, (0, extra1, 0, extra2))
    classifier = F.pad(weights.classifier, (0, 0, 0, extra2))

    def filters(taps: Tensor, bias: Tensor | None = None) -> nn.Conv2d:
        taps = _widened(taps, extra1)
        return convolution(taps[:, None, None], bias, groups=len(taps), padding=taps.shape[1] // 2)

    return [
        Reshape(1, chain.channels, chain.samples),
        convolution(_widened(weights.spatial, extra1)[:, None, :, None]),
        filters(weights.temporal, _widened(weights.bias1, extra1)),
        *map(module_for, (parts.activation1, parts.pool1, dropouts[0])),
        filters(weights.depthwise),
        convolution(pointwise[:, :, None, None], _widened(weights.bias2, extra2)),
        *map(module_for, (parts.activation2, parts.pool2, dropouts[1])),
        Reshape(classifier[0].numel()),
        linear(classifier, None if parts.classifier.bias is None else weights.bias3),
    ]


def _widened(rows: Tensor, extra: int) -> Tensor:
    return F.pad(rows, (0, 0) * (rows.ndim - 1) + (0, extra))
