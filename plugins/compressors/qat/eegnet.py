"""A quantised, folded EEGNet's logits and straight-through input gradient, in two CPU kernels."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

import orbital_bench as ob
from orbital_bench.plugins.compressors.qat.layers import HIGHEST, LOWEST, Quantised
from orbital_bench.plugins.models.eegnet.fold import lengths
from orbital_bench.plugins.models.kernels.compiling import as_array, for_trials, helper, kernel
from orbital_bench.plugins.models.kernels.linear import (
    correlate,
    empty_rows,
    gram,
    margin,
    padded_rows,
    product,
)
from orbital_bench.plugins.models.kernels.pooling import elu_pool, unpool
from orbital_bench.plugins.models.layers import Reshape

_BLOCK = (Quantised, Quantised, nn.ELU, nn.AvgPool2d, nn.Dropout)
_CHAIN = (Reshape, *_BLOCK, *_BLOCK, Reshape, Quantised)
_ZERO, _ONE, _HALF, _LOWEST, _HIGHEST = map(np.float32, (0, 1, 0.5, LOWEST, HIGHEST))


def accelerator_for(net: Any) -> ob.Accelerator | None:
    """Offered for the layers that `eegnet` folds to, all quantised, with ELU and mean pooling."""
    layers = net.layers
    kinds = tuple(nn.Dropout if type(layer) is nn.Dropout2d else type(layer) for layer in layers)
    if not net.folded or kinds != _CHAIN or layers[3].alpha != 1 or layers[8].alpha != 1:
        return None
    if any(module._forward_hooks or module._forward_pre_hooks for module in net.modules()):
        return None
    spatial, temporal, depthwise, pointwise = (layers[place].layer for place in (1, 2, 6, 7))
    mixtures, (_, channels, _) = spatial.out_channels, layers[0].shape
    # The kernels check no bounds, and another plugin may fold to the same kinds of layer.
    plain = all(
        layer.stride == layer.dilation == (1, 1) for layer in (spatial, temporal, depthwise, pointwise)
    )
    mixers = (spatial.kernel_size, pointwise.kernel_size, pointwise.groups) == ((channels, 1), (1, 1), 1)
    filters = all(
        layer.groups == layer.out_channels == mixtures and layer.padding == (0, layer.kernel_size[1] // 2)
        for layer in (temporal, depthwise)
    )
    weight = spatial.weight
    return (
        _Fast(net)
        if plain and mixers and filters and weight.is_cpu and weight.dtype == torch.float32
        else None
    )


class _Fast(ob.Accelerator):
    def frozen(self) -> nn.Module:
        return _Compiled(copy.deepcopy(self.net).eval().requires_grad_(False))


class _Compiled(nn.Module):
    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net, layers = net, net.layers
        quantised = [layer for layer in layers if isinstance(layer, Quantised)]
        levels = [one.weights.levels(one.layer.weight).flatten(1) for one in quantised]
        gains = [one.inputs.scale * one.weights.scale for one in quantised]
        biases = [
            torch.zeros(len(one.layer.weight)) if one.layer.bias is None else one.layer.bias
            for one in quantised
        ]
        scales = torch.stack([one.inputs.scale for one in quantised])
        self.forward_weights = (
            *(tuple(map(as_array, each)) for each in (levels, gains, biases)),
            as_array(scales),
        )
        # Straight through, an input's scale cancels, and the weights act as the values that they stand for.
        values = [rows * one.weights.scale[:, None] for rows, one in zip(levels, quantised, strict=True)]
        values[1], values[2] = values[1].flip(1), values[2].flip(1)
        self.backward_weights = tuple(map(as_array, values))

        self.trial = layers[0].shape[1:]
        self.mixtures, self.outputs, self.classes = (len(levels[place]) for place in (0, 3, 4))
        self.taps = levels[1].shape[1], levels[2].shape[1]
        pool1, pool2 = layers[4].kernel_size[1], layers[9].kernel_size[1]
        self.filtered, pooled, self.separated, steps = lengths(self.trial[1], *self.taps, pool1, pool2)
        self.pooling = pool1, pooled, pool2, steps

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1:] != self.trial or x.dtype != torch.float32 or not x.is_cpu:
            return self.net(x)
        return _Differentiable.apply(x, self)

    def records(self, trials: int) -> tuple[Tensor, ...]:
        """What the backward pass needs: where each layer's input was not clipped, and the ELUs' slopes."""
        (pool1, pooled, pool2, steps), (channels, samples) = self.pooling, self.trial
        inputs = [(channels, samples), *((self.mixtures, n) for n in (samples, pooled, steps * pool2))]
        return (
            *(torch.empty(trials, *shape, dtype=torch.uint8) for shape in (*inputs, (self.outputs, steps))),
            torch.empty(trials, self.mixtures, margin(pooled * pool1), dtype=torch.float32),
            torch.empty(trials, self.outputs, margin(steps * pool2), dtype=torch.float32),
        )

    def scratch(self) -> tuple[Any, ...]:
        rows = (
            empty_rows(*self.trial),
            empty_rows(self.mixtures, self.filtered),
            padded_rows(1, self.filtered, self.taps[0])[0],
            padded_rows(1, self.separated, self.taps[1])[0],
            empty_rows(2, self.filtered + 1),
            empty_rows(self.mixtures, self.separated),
            empty_rows(self.outputs, self.separated),
            empty_rows(1, self.outputs * self.pooling[3]),
        )
        return (rows,)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, net: _Compiled) -> Tensor:
        logits, ctx.net, ctx.records = x.new_empty(len(x), net.classes), net, net.records(len(x))
        for_trials(_forward, (x, logits, *ctx.records), net.forward_weights, net.pooling, scratch=net.scratch)
        return logits

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        net = ctx.net
        gradient = upstream.new_empty(len(upstream), *net.trial)
        batch = (upstream, gradient, *ctx.records)
        for_trials(_backward, batch, net.backward_weights, net.pooling, scratch=net.scratch)
        return gradient, None


@helper
def _quantise(values: Any, gain: Any, bias: Any, scale: Any, levels: Any, inside: Any) -> None:
    """The same operations in the same order as `Quantised`, so that ties fall the same way."""
    for t in range(len(inside)):
        level = (values[t] * gain + bias) / scale
        inside[t] = (level > _LOWEST - _HALF) & (level < _HIGHEST + _HALF)
        levels[t] = np.rint(_LOWEST if level < _LOWEST else _HIGHEST if level > _HIGHEST else level)


@helper
def _pass(gradient: Any, inside: Any) -> None:
    for t in range(len(inside)):
        gradient[t] *= np.float32(inside[t])


@kernel
def _forward(
    x: Any, logits: Any, in0: Any, in1: Any, in2: Any, in3: Any, in4: Any,
    slopes1: Any, slopes2: Any, weights: Any, pooling: Any, scratch: Any,
) -> None:  # fmt: skip
    (spatial, temporal, depthwise, pointwise, classifier), gains, biases, scales = weights
    pool1, pooled, pool2, steps = pooling
    trial, mixed, padded1, padded2, spare, separated, combined, features = scratch
    taps1, taps2, used1, used2 = temporal.shape[1], depthwise.shape[1], pooled * pool1, steps * pool2
    at1, at2 = margin(taps1), margin(taps2)
    for n in range(len(x)):
        for row in range(x.shape[1]):
            _quantise(x[n, row], _ONE, _ZERO, scales[0], trial[row], in0[n, row])
        product(spatial, trial, mixed[:, : x.shape[2]])
        for row in range(len(temporal)):
            h, means = spare[0, :used1], spare[1, :pooled]
            _quantise(mixed[row], gains[0][row], biases[0][row], scales[1], padded1[at1:], in1[n, row])
            correlate(padded1[at1 - taps1 // 2 :], temporal[row], _ZERO, h)
            elu_pool(h, gains[1][row], biases[1][row], pool1, False, means, slopes1[n, row, :used1], h)
            _quantise(means, _ONE, _ZERO, scales[2], padded2[at2:], in2[n, row])
            h = spare[0, :used2]
            correlate(padded2[at2 - taps2 // 2 :], depthwise[row], _ZERO, h)
            _quantise(h, gains[2][row], biases[2][row], scales[3], separated[row], in3[n, row])
        product(pointwise, separated, combined[:, :used2])
        for row in range(len(pointwise)):
            h, means = combined[row, :used2], spare[1, :steps]
            elu_pool(h, gains[3][row], biases[3][row], pool2, False, means, slopes2[n, row, :used2], h)
            _quantise(means, _ONE, _ZERO, scales[4], features[0, row * steps :], in4[n, row])
        gram(classifier, features, logits[n : n + 1].T)
        for label in range(len(classifier)):
            logits[n, label] = logits[n, label] * gains[4][label] + biases[4][label]


@kernel
def _backward(
    upstream: Any, gradient: Any, in0: Any, in1: Any, in2: Any, in3: Any, in4: Any,
    slopes1: Any, slopes2: Any, weights: Any, pooling: Any, scratch: Any,
) -> None:  # fmt: skip
    spatial, temporal, depthwise, pointwise, classifier = weights
    pool1, pooled, pool2, steps = pooling
    _, mixed, padded1, padded2, spare, separated, combined, features = scratch
    taps1, taps2, used1, used2 = temporal.shape[1], depthwise.shape[1], pooled * pool1, steps * pool2
    at1, at2 = margin(taps1), margin(taps2)
    for n in range(len(gradient)):
        product(upstream[n : n + 1], classifier, features[:, : classifier.shape[1]])
        for row in range(len(pointwise)):
            means = features[0, row * steps : (row + 1) * steps]
            _pass(means, in4[n, row])
            unpool(means, pool2, False, slopes2[n, row, :used2], combined[row])
        product(pointwise.T, combined, separated[:, :used2])
        for row in range(len(temporal)):
            for t in range(used2):
                padded2[at2 + t] = separated[row, t] * np.float32(in3[n, row, t])
            means = spare[1, :pooled]
            correlate(padded2[at2 - (taps2 - 1) // 2 :], depthwise[row], _ZERO, means)
            _pass(means, in2[n, row])
            unpool(means, pool1, False, slopes1[n, row, :used1], padded1[at1:])
            correlate(
                padded1[at1 - (taps1 - 1) // 2 :], temporal[row], _ZERO, mixed[row, : gradient.shape[2]]
            )
            _pass(mixed[row], in1[n, row])
        product(spatial.T, mixed, gradient[n])
        for row in range(gradient.shape[1]):
            _pass(gradient[n, row], in0[n, row])
