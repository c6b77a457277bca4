"""The folded EEGNet's logits and input gradient on the CPU, a trial at a time so that it stays in cache.

The layers are those of `Folded.logits`. For the backward pass, the forward one keeps the activations' slopes.
"""

import threading
from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from orbital_bench.plugins.models.eegnet.fold import Folded
from orbital_bench.plugins.models.kernels.activations import activate_pool, compiled_activation
from orbital_bench.plugins.models.kernels.compiling import as_array, for_trials, kernel
from orbital_bench.plugins.models.kernels.linear import (
    correlate,
    empty_rows,
    gram,
    margin,
    padded_rows,
    product,
)
from orbital_bench.plugins.models.kernels.long_fir import correlate_split, split_scratch, split_taps
from orbital_bench.plugins.models.kernels.pooling import unpool
from orbital_bench.plugins.models.kernels.prefetch import span

_ZERO, _ONE = np.float32(0), np.float32(1)


class CompiledEEGNet(nn.Module):
    """For a float32 fold on the CPU with a `compiled_activation`."""

    def __init__(self, folded: Folded) -> None:
        super().__init__()
        self.folded = folded
        filters = temporal, depthwise = as_array(folded.temporal), as_array(folded.depthwise)
        mixers = tuple(map(as_array, (folded.spatial, folded.pointwise, folded.classifier.flatten(1))))
        biases = map(as_array, (folded.bias1, folded.bias2, folded.bias3))
        self.shapes = tuple(weight.shape for weight in (*filters, *mixers))
        activations = tuple(map(compiled_activation, (folded.activation1, folded.activation2)))
        self.forward_weights = split_taps(temporal), depthwise, *mixers, *biases, activations
        self.backward_weights = split_taps(temporal[:, ::-1]), depthwise[:, ::-1].copy(), *mixers

    def forward(self, x: Tensor) -> Tensor:
        if not self.takes(x):
            return self.folded.logits(x)
        if x.requires_grad and torch.is_grad_enabled():
            return _Differentiable.apply(x, self)
        return self.logits_and_slopes(x, keep=False)[0]

    def takes(self, x: Tensor) -> bool:
        """The kernels check no bounds. torch names what is wrong with any other input."""
        folded = self.folded
        fits = x.ndim == 3 and x.dtype == torch.float32 and x.is_cpu and x.shape[1] == folded.spatial.shape[1]
        return fits and folded.lengths(x.shape[2])[-1] == folded.classifier.shape[2]

    def vjp(self, x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        logits, *slopes = self.logits_and_slopes(x, keep=True)
        return logits, partial(self.input_gradient, x.shape, *slopes)

    def logits_and_slopes(self, x: Tensor, keep: bool) -> tuple[Tensor, Tensor, Tensor]:
        folded, (trials, _, samples) = self.folded, x.shape
        _, pooled, _, steps = folded.lengths(samples)
        results = (
            x.new_empty(trials, folded.bias3.shape[0]),
            x.new_empty(trials, folded.bias1.shape[0], margin(pooled * folded.pool1) * keep),
            x.new_empty(trials, folded.bias2.shape[0], margin(steps * folded.pool2) * keep),
        )
        self._run(_forward, (x, *results), self.forward_weights, samples)
        return results

    def input_gradient(self, shape: torch.Size, slopes1: Tensor, slopes2: Tensor, upstream: Tensor) -> Tensor:
        gradient = upstream.new_empty(shape)
        self._run(_backward, (upstream, slopes1, slopes2, gradient), self.backward_weights, shape[2])
        return gradient

    def _run(self, direction: Any, batch: tuple[Tensor, ...], weights: tuple[Any, ...], samples: int) -> None:
        folded = self.folded
        filtered, pooled, separated, steps = folded.lengths(samples)
        sizes = self.shapes[0][1], folded.pool1, pooled, folded.pool2, steps, folded.max_pool

        def scratch() -> tuple[Any, ...]:
            user = threading.get_ident(), direction, samples, sizes
            return (_scratch(user, self.shapes, filtered, separated),)

        for_trials(direction, batch, weights, sizes, scratch=scratch)


@lru_cache(maxsize=16)
def _scratch(user: Hashable, shapes: Any, filtered: int, separated: int) -> tuple[Any, ...]:
    """One trial's rows: before each filter, after each, after the pointwise layer, and the features.

    The padding stays zero, as each `user` always writes to the same places.
    """
    (mixtures, taps1), (_, taps2), _, (outputs, _), (_, features) = shapes
    return (
        padded_rows(mixtures, filtered, taps1),
        padded_rows(mixtures, separated, taps2),
        empty_rows(mixtures, filtered),
        empty_rows(mixtures, separated),
        empty_rows(outputs, separated),
        empty_rows(1, features),
        split_scratch(filtered, taps1),
    )


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, net: CompiledEEGNet) -> Tensor:
        logits, *slopes = net.logits_and_slopes(x, keep=True)
        ctx.net, ctx.shape = net, x.shape
        ctx.save_for_backward(*slopes)
        return logits

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return ctx.net.input_gradient(ctx.shape, *ctx.saved_tensors, upstream), None


@kernel
def _forward(x: Any, logits: Any, slopes1: Any, slopes2: Any, weights: Any, sizes: Any, scratch: Any) -> None:
    temporal, depthwise, spatial, pointwise, classifier, bias1, bias2, bias3, activations = weights
    taps1, pool1, pooled, pool2, steps, maximum = sizes
    mixed, activated, filtered, separated, combined, features, split = scratch
    taps2, used1, used2 = depthwise.shape[1], pooled * pool1, steps * pool2
    at1, at2 = margin(taps1), margin(taps2)
    for n in range(len(x)):
        product(spatial, x[n], mixed[:, at1 : at1 + x.shape[2]])
        for row in range(len(temporal)):
            h = filtered[0, :used1]
            soon = span(x, n + 1, row, len(temporal)), span(slopes1, n, row, len(temporal))
            correlate_split(mixed[row, at1 - taps1 // 2 :], temporal[row], bias1[row], h, split, soon)
            out = activated[row, at2 : at2 + pooled]
            activate_pool(activations[0], h, (_ONE, _ZERO), pool1, maximum, out, slopes1[n, row, :used1], h)
        for row in range(len(depthwise)):
            correlate(activated[row, at2 - taps2 // 2 :], depthwise[row], _ZERO, separated[row, :used2])
        product(pointwise, separated, combined[:, :used2])
        for row in range(len(pointwise)):
            h, out = combined[row, :used2], features[0, row * steps : (row + 1) * steps]
            activate_pool(
                activations[1], h, (_ONE, bias2[row]), pool2, maximum, out, slopes2[n, row, :used2], h
            )
        gram(classifier, features, logits[n : n + 1].T)
        for label in range(len(bias3)):
            logits[n, label] += bias3[label]


@kernel
def _backward(
    upstream: Any, slopes1: Any, slopes2: Any, gradient: Any, weights: Any, sizes: Any, scratch: Any
) -> None:
    """The layers in reverse. A filter's transpose has the taps reversed, and the other padding."""
    temporal, depthwise, spatial, pointwise, classifier = weights
    taps1, pool1, pooled, pool2, steps, maximum = sizes
    filtered, separated, mixed, activated, combined, features, split = scratch
    taps2, used1, used2 = depthwise.shape[1], pooled * pool1, steps * pool2
    at1, at2 = margin(taps1), margin(taps2)
    for n in range(len(gradient)):
        product(upstream[n : n + 1], classifier, features[:, : classifier.shape[1]])
        for row in range(len(pointwise)):
            unpool(
                features[0, row * steps : (row + 1) * steps],
                pool2,
                maximum,
                slopes2[n, row, :used2],
                combined[row],
            )
        product(pointwise.T, combined, separated[:, at2 : at2 + used2])
        for row in range(len(temporal)):
            correlate(
                separated[row, at2 - (taps2 - 1) // 2 :], depthwise[row], _ZERO, activated[row, :pooled]
            )
            unpool(activated[row, :pooled], pool1, maximum, slopes1[n, row, :used1], filtered[row, at1:])
        for row in range(len(temporal)):
            soon = span(gradient, n, row, len(temporal)), span(slopes1, n + 1, row, len(temporal))
            out = mixed[row, : gradient.shape[2]]
            correlate_split(filtered[row, at1 - (taps1 - 1) // 2 :], temporal[row], _ZERO, out, split, soon)
        product(spatial.T, mixed, gradient[n])
