"""The steps of EEGNet's training pass as CPU kernels, each with its gradients.

Sums are taken for each trial and added up afterwards, so no result depends on the number of threads.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from orbital_bench.plugins.models.eegnet.training import Steps
from orbital_bench.plugins.models.kernels.batch_norm import track
from orbital_bench.plugins.models.kernels.compiling import for_trials, helper, kernel
from orbital_bench.plugins.models.kernels.dropout import dropout_mask
from orbital_bench.plugins.models.kernels.linear import (
    correlate,
    empty_rows,
    gram,
    lags,
    margin,
    padded_rows,
    product,
)
from orbital_bench.plugins.models.kernels.pooling import elu_pool, unpool
from orbital_bench.plugins.models.kernels.vectors import (
    LANES,
    fma,
    load_first,
    splat,
    store,
    store_first,
    total,
)

_ZERO, _ONES = np.float32(0), np.ones(4 * LANES, np.float32)


class CompiledSteps(Steps):
    """For float32 on the CPU and an ELU. Moments carry no gradient."""

    @staticmethod
    def mix(weights: Tensor, x: Tensor) -> Tensor:
        return _Mix.apply(weights, x)

    @staticmethod
    def filter(x: Tensor, taps: Tensor, bias: Tensor | None = None) -> Tensor:
        return _Filter.apply(x, taps, taps.new_zeros(len(taps)) if bias is None else bias)

    @staticmethod
    def moments(x: Tensor, taps: int) -> Tensor:
        out = x.new_empty(len(x), taps + 1, taps)
        _, channels, samples = x.shape
        for_trials(
            _moments,
            (x, out),
            scratch=lambda: (
                padded_rows(channels, samples, taps),
                *(empty_rows(rows, taps) for rows in (taps, taps, 4)),
            ),
        )
        return out

    @staticmethod
    def block(h: Tensor, norm: Any, activation: nn.Module, pool: Any, dropout: Any) -> Tensor:
        pooled = _NormEluPool.apply(
            h, norm.weight, norm.bias, norm, (pool.kernel_size[1], isinstance(pool, nn.MaxPool2d))
        )
        return pooled * dropout_mask(pooled.shape, dropout.p) if dropout.p else pooled


class _Mix(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, x: Tensor) -> Tensor:
        ctx.save_for_backward(weights, x)
        return _mixed(weights, x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor | None]:
        weights, x = ctx.saved_tensors
        by_weights = x.new_empty(len(x), *weights.shape)
        for_trials(_mix_gradient, (upstream, x, by_weights))
        return by_weights.sum(0), _mixed(weights.T, upstream) if ctx.needs_input_grad[1] else None


def _mixed(weights: Tensor, x: Tensor) -> Tensor:
    out = x.new_empty(len(x), len(weights), x.shape[2])
    for_trials(_mix, (x, out), weights)
    return out


@kernel
def _mix(x: Any, out: Any, weights: Any) -> None:
    for n in range(len(x)):
        product(weights, x[n], out[n])


@kernel
def _mix_gradient(upstream: Any, x: Any, out: Any) -> None:
    for n in range(len(x)):
        gram(upstream[n], x[n], out[n])


class _Filter(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, taps)
        (rows, length), samples = taps.shape, x.shape[2]
        out = x.new_empty(len(x), rows, samples + 1 - length % 2)
        for_trials(_filter, (x, out), taps, bias, scratch=lambda: (padded_rows(1, samples, length)[0],))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, taps = ctx.saved_tensors
        by_x, by_taps, by_bias = (
            x.new_empty(x.shape),
            x.new_zeros(len(x), *taps.shape),
            x.new_empty(x.shape[:2]),
        )
        for_trials(
            _filter_gradients,
            (upstream, x, by_x, by_taps, by_bias),
            taps.flip(1),
            scratch=lambda: (padded_rows(1, upstream.shape[2], taps.shape[1])[0],),
        )
        return by_x, by_taps.sum(0).flip(1), by_bias.sum(0)


@helper
def _place(row: Any, padded: Any, at: int) -> Any:
    """Copy a row into its padding, and give its sum."""
    summed = splat(0, 4)
    for t in range(0, len(row), 4 * LANES):
        values = load_first(row, t, 4, len(row) - t)
        store(padded, at + t, values)
        summed += values
    return total(summed)


@kernel
def _filter(x: Any, out: Any, taps: Any, bias: Any, padded: Any) -> None:
    at = margin(taps.shape[1])
    for n in range(len(x)):
        for row in range(len(taps)):
            _place(x[n, row], padded, at)
            correlate(padded[at - taps.shape[1] // 2 :], taps[row], bias[row], out[n, row])


@kernel
def _filter_gradients(
    upstream: Any, x: Any, by_x: Any, by_taps: Any, by_bias: Any, reversed_taps: Any, padded: Any
) -> None:
    at = margin(reversed_taps.shape[1])
    reach = padded[at - (reversed_taps.shape[1] - 1) // 2 :]
    for n in range(len(x)):
        for row in range(len(reversed_taps)):
            by_bias[n, row] = _place(upstream[n, row], padded, at)
            correlate(reach, reversed_taps[row], _ZERO, by_x[n, row])
            lags(x[n, row], reach, by_taps[n, row])


class _NormEluPool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, h: Tensor, gain: Tensor, bias: Tensor, norm: Any, pooling: tuple[int, bool]
    ) -> Tensor:
        trials, rows, samples = h.shape
        each = h.new_empty(trials, 2, rows)
        for_trials(_means_and_variances, (h, each))
        between, (mean, within) = each[:, 0].var(0, correction=0), each.mean(0)
        variance = within + between
        track(norm, mean, variance, trials * samples)
        spread = (variance + norm.eps).rsqrt()
        scale = gain * spread
        pooled = h.new_empty(trials, rows, samples // pooling[0])
        slopes = h.new_empty(trials, rows, pooled.shape[2] * pooling[0] * any(ctx.needs_input_grad))
        for_trials(
            _elu_pool,
            (h, pooled, slopes),
            scale,
            bias - mean * scale,
            *pooling,
            scratch=lambda: (empty_rows(1, samples)[0],),
        )
        ctx.save_for_backward(h, slopes, mean, spread, scale)
        ctx.pooling = pooling
        return pooled

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        h, slopes, mean, spread, scale = ctx.saved_tensors
        gradient, sums = h.new_empty(h.shape), h.new_empty(len(h), 2, len(mean))
        for_trials(_unpool, (upstream, slopes, h, gradient, sums), mean, *ctx.pooling)
        by_bias, by_scale = sums.sum(0)
        by_gain = by_scale * spread
        # Every value also moves the batch's mean and variance.
        share = scale / (-len(h) * h.shape[2])
        for_trials(_through_statistics, (h, gradient), mean, scale, share * by_gain * spread, share * by_bias)
        return gradient, by_gain, by_bias, None, None


@helper
def _centred_sums(a: Any, a_centre: Any, b: Any, b_centre: Any) -> Any:
    """The sums of `a - a_centre` and of its product with `b - b_centre`, over the length of `a`."""
    plain = products = splat(0, 4)
    for t in range(0, len(a), 4 * LANES):
        left = len(a) - t
        centred = fma(load_first(_ONES, 0, 4, left), -a_centre, load_first(a, t, 4, left))
        plain, products = plain + centred, fma(centred, load_first(b, t, 4, left) - b_centre, products)
    return total(plain), total(products)


@kernel
def _means_and_variances(h: Any, out: Any) -> None:
    for n in range(len(h)):
        for row in range(h.shape[1]):
            values, count = h[n, row], np.float32(h.shape[2])
            mean = _centred_sums(values, _ZERO, values, _ZERO)[0] / count
            out[n, 0, row], out[n, 1, row] = mean, _centred_sums(values, mean, values, mean)[1] / count


@kernel
def _elu_pool(
    h: Any, pooled: Any, slopes: Any, scale: Any, shift: Any, size: int, maximum: bool, scratch: Any
) -> None:
    for n in range(len(h)):
        for row in range(len(scale)):
            elu_pool(
                h[n, row], scale[row], shift[row], size, maximum, pooled[n, row], slopes[n, row], scratch
            )


@kernel
def _unpool(
    upstream: Any, slopes: Any, h: Any, gradient: Any, sums: Any, mean: Any, size: int, maximum: bool
) -> None:
    for n in range(len(h)):
        for row in range(len(mean)):
            out = gradient[n, row]
            unpool(upstream[n, row], size, maximum, slopes[n, row], out)
            for t in range(slopes.shape[2], len(out)):
                out[t] = 0
            sums[n, 0, row], sums[n, 1, row] = _centred_sums(out, _ZERO, h[n, row], mean[row])


@kernel
def _through_statistics(h: Any, gradient: Any, mean: Any, scale: Any, by_variance: Any, by_mean: Any) -> None:
    for n in range(len(h)):
        for row in range(len(mean)):
            for t in range(0, h.shape[2], 4 * LANES):
                place, left = (n, row, t), h.shape[2] - t
                indirect = fma(load_first(h, place, 4, left) - mean[row], by_variance[row], by_mean[row])
                store_first(
                    gradient, place, fma(load_first(gradient, place, 4, left), scale[row], indirect), left
                )


@kernel
def _moments(x: Any, out: Any, padded: Any, leaving: Any, entering: Any, running: Any) -> None:
    """Row 0 is an autocorrelation. From row to row, one sample leaves the sum and one enters it."""
    taps = out.shape[2]
    at, windows = margin(taps), x.shape[2] + 1 - taps % 2
    start, share = at - taps // 2, np.float32(1 / (windows * x.shape[1]))
    head, tail = padded[:, start : start + taps], padded[:, start + windows : start + windows + taps]
    first, change, gained, lost = running[0, :taps], running[1], running[2], running[3]
    for n in range(len(x)):
        for k in range(taps):
            first[k] = change[k] = gained[k] = lost[k] = 0
        summed = 0.0
        for channel in range(x.shape[1]):
            summed += _place(x[n, channel], padded[channel], at)
        for channel in range(x.shape[1]):
            lags(padded[channel, start : start + windows], padded[channel, start:], first)
            for k in range(taps):
                lost[k] += head[channel, k]
                gained[k] += tail[channel, k]
        product(head.T, head, leaving[:, :taps])
        product(tail.T, tail, entering[:, :taps])
        for k in range(taps):
            summed -= gained[k]
        for i in range(taps):
            out[n, taps, i] = summed * share
            summed += gained[i] - lost[i]
            for j in range(np.uintp(i), np.uintp(taps)):
                lag = j - np.uintp(i)
                out[n, i, j] = out[n, j, i] = (first[lag] + change[lag]) * share
                change[lag] += entering[i, j] - leaving[i, j]
