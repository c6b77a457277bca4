"""EEGNet as a chain of plain layers, to export or quantise."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from orbital_bench.plugins.models.eegnet.fold import classifier_of, fold
from orbital_bench.plugins.models.layers import Reshape, convolution, linear

# ONNX Runtime vectorises a depthwise convolution only if its channels are a multiple of this.
# Without the zero channels that make them so, a width of 14 takes over twice as long as one of 16.
ALIGNMENT = 4


def deployable(net: Any, folded: bool) -> nn.Module | None:
    return (_folded(net) if folded else _layer_for_layer(net)).eval()


def _folded(net: Any) -> nn.Sequential:
    weights = fold(net, torch.float64)
    # A learned activation may hold one parameter a channel, so only a stateless one can take more channels.
    alignment = 1 if weights.activation1.state_dict() else ALIGNMENT
    extra = -len(weights.spatial) % alignment

    def widened(rows: Tensor) -> Tensor:
        return F.pad(rows, (0, 0) * (rows.ndim - 1) + (0, extra))

    def filters(taps: Tensor, bias: Tensor | None = None) -> nn.Conv2d:
        taps = widened(taps)
        return convolution(taps[:, None, None], bias, groups=len(taps), padding=taps.shape[1] // 2)

    return nn.Sequential(
        Reshape(1, net.n_chans, net.n_times),
        convolution(widened(weights.spatial)[:, None, :, None]),
        filters(weights.temporal, widened(weights.bias1)),
        *_copies(net.elu_1, net.pool_1, net.drop_1),
        filters(weights.depthwise),
        convolution(F.pad(weights.pointwise, (0, extra))[:, :, None, None], weights.bias2),
        *_copies(net.elu_2, net.pool_2, net.drop_2),
        *_classifier(net),
    )


def _layer_for_layer(net: Any) -> nn.Sequential:
    return nn.Sequential(
        Reshape(1, net.n_chans, net.n_times),
        *_copies(net.conv_temporal, net.bnorm_temporal),
        # `weight` has the max-norm constraint applied, which no exporter needs to see.
        convolution(net.conv_spatial.weight, groups=net.conv_spatial.groups),
        *_copies(net.bnorm_1, net.elu_1, net.pool_1, net.drop_1),
        *_copies(net.conv_separable_depth, net.conv_separable_point),
        *_copies(net.bnorm_2, net.elu_2, net.pool_2, net.drop_2),
        *_classifier(net),
    )


def _classifier(net: Any) -> tuple[nn.Module, nn.Module]:
    last = classifier_of(net)
    return Reshape(last.weight[0].numel()), linear(last.weight, last.bias)


def _copies(*layers: nn.Module) -> tuple[nn.Module, ...]:
    return copy.deepcopy(layers)
