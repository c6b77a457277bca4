"""Moving standardisation of changed frames and its gradient, in one pass each, for attacks and training."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from orbital_bench.compiling import compiled
from orbital_bench.data import signals
from orbital_bench.data.recorded import Origin
from orbital_bench.robustness.electrodes.span import Span

FLOOR = signals.DEVIATION_FLOOR
FLOORED = 0.999999 / FLOOR
"""An inverse deviation this large is that of the floor, which no change moves."""


class Frames(NamedTuple):
    """Each trial's clean frame, and all that standardising needs of the rest of its run."""

    signal: np.ndarray
    """`(trials, channels, frame)`, filtered, and less a constant that standardising removes anyway."""
    before: np.ndarray
    """`(trials, channels, 2)`: the decayed sums of samples and of squares, as the frame starts."""
    block: np.ndarray
    """`(trials, channels, 2)`: the first block's plain sums of samples and of squares."""
    shares: np.ndarray
    """`(trials, frame)`: what turns a decayed sum into a mean. Zero before the run."""
    first: np.ndarray
    """The place of each frame in its run."""
    block_length: np.ndarray
    """Zero for a trial whose window lies after the first block."""
    lead: int
    """The samples of a frame before its window."""
    samples: int
    decay: float

    @classmethod
    def of(
        cls, origins: Sequence[Origin], histories: Sequence[signals.History], span: Span, samples: int
    ) -> Self:
        chain, shape = origins[0].recorded.preprocessing, (len(origins), len(origins[0].channels))
        signal, shares = (
            np.zeros((*shape, len(span.frame)), np.float32),
            np.zeros((shape[0], len(span.frame))),
        )
        before, block = np.zeros((2, *shape, 2))
        lengths = np.zeros(len(origins), np.int64)
        first = np.array([origin.onset + span.frame.start for origin in origins])
        for row, (origin, history) in enumerate(zip(origins, histories, strict=True)):
            run, channels = origin.recorded.filtered, list(origin.channels)
            start, stop = history.samples, min(origin.onset + span.frame.stop, run.shape[1])
            offset, inside = run[channels, start:stop].mean(1), slice(start - first[row], stop - first[row])
            signal[row, :, inside] = run[channels, start:stop] - offset[:, None]
            weights = signals.total_weights(start - 1, stop, chain.factor)
            shares[row, inside] = 1 / weights[1:]
            if start:
                before[row] = np.column_stack([history.total, history.squares])[channels]
                before[row, :, 0] -= offset * weights[0]
            if origin.onset < chain.block:
                values = run[channels, : chain.block] - offset[:, None]
                block[row] = np.column_stack([values.sum(1), np.square(values).sum(1)])
                lengths[row] = values.shape[1]
        return cls(
            signal, before, block, shares, first, lengths, -span.frame.start, samples, 1 - chain.factor
        )


class Standardised(torch.autograd.Function):
    """From the changes of the frames of some `rows` to their standardised windows."""

    @staticmethod
    def forward(ctx: Any, change: Tensor, frames: Frames, rows: np.ndarray) -> Tensor:
        centred = change.new_empty(*change.shape[:2], frames.lead + frames.samples)
        inverse, windows = (change.new_empty(*change.shape[:2], frames.samples) for _ in range(2))
        _forward(*frames, rows, change.detach().numpy(), centred.numpy(), inverse.numpy(), windows.numpy())
        ctx.save_for_backward(change, centred, inverse, windows)
        ctx.frames, ctx.rows = frames, rows
        return windows

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        saved = [one.detach().numpy() for one in ctx.saved_tensors]
        result = gradient.new_zeros(saved[0].shape)
        _backward(*ctx.frames, ctx.rows, *saved, gradient.contiguous().numpy(), result.numpy())
        return result, None, None


@register_jitable
def _block_moments(signal: Any, change: Any, sums: Any, first: int, length: int) -> tuple[float, float]:
    """The changed first block's mean, and the inverse of its deviation."""
    total, squares = sums[0], sums[1]
    for t in range(max(-first, 0), min(length - first, len(signal))):
        total += change[t]
        squares += change[t] * (2.0 * signal[t] + change[t])
    mean = total / length
    return mean, 1 / np.sqrt(max(squares / length - mean * mean, FLOOR * FLOOR))


@partial(compiled, contract=True)
def _forward(
    signals: Any, before: Any, block: Any, shares: Any, first: Any, block_length: Any, lead: int,
    samples: int, decay: float, rows: Any, changes: Any, all_centred: Any, inverses: Any, windows: Any,
) -> None:  # fmt: skip
    variance = np.empty(lead + samples, windows.dtype)
    one, floor = windows.dtype.type(1), windows.dtype.type(FLOOR)
    for i in range(len(rows)):
        row = rows[i]
        share, length = shares[row], block_length[row]
        for channel in range(signals.shape[1]):
            signal, change, centred = signals[row, channel], changes[i, channel], all_centred[i, channel]
            inverse, window = inverses[i, channel], windows[i, channel]
            total, squares = before[row, channel]
            for t in range(lead + samples):
                value = np.float64(signal[t]) + change[t]
                total = decay * total + value
                distance = value - total * share[t]
                squares = decay * squares + distance * distance
                centred[t], variance[t] = distance, squares * share[t]
            in_window, spread = centred[lead:], variance[lead:]
            for t in range(samples):
                inverse[t] = one / max(np.sqrt(spread[t]), floor)
                window[t] = in_window[t] * inverse[t]
            if length:
                mean, scale = _block_moments(signal, change, block[row, channel], first[row], length)
                for t in range(min(samples, length - first[row] - lead)):
                    window[t] = (signal[lead + t] + change[lead + t] - mean) * scale


@partial(compiled, contract=True)
def _backward(
    signals: Any, before: Any, block: Any, shares: Any, first: Any, block_length: Any, lead: int,
    samples: int, decay: float, rows: Any, changes: Any, all_centred: Any, inverses: Any, windows: Any,
    gradients: Any, results: Any,
) -> None:  # fmt: skip
    # The gradients that reach each sample's distance from the mean directly, and twice those of its variance.
    direct, of_variance = np.zeros((2, lead + samples), windows.dtype)
    for i in range(len(rows)):
        row = rows[i]
        share, length = shares[row], block_length[row]
        in_block = min(samples, length - first[row] - lead) if length else 0
        for channel in range(signals.shape[1]):
            gradient, inverse, window = gradients[i, channel], inverses[i, channel], windows[i, channel]
            centred, result = all_centred[i, channel], results[i, channel]
            own, shared = direct[lead:], of_variance[lead:]
            for t in range(samples):
                own[t] = gradient[t] * inverse[t]
                shared[t] = -own[t] * window[t] * inverse[t] if inverse[t] < FLOORED else 0
            own[:in_block] = shared[:in_block] = 0
            of_squares = of_total = 0.0
            for t in range(lead + samples - 1, -1, -1):
                of_squares = decay * of_squares + of_variance[t] * share[t]
                of_distance = direct[t] + centred[t] * of_squares
                of_total = decay * of_total + of_distance * share[t]
                result[t] = of_distance - of_total
            if length:
                signal, change = signals[row, channel], changes[i, channel]
                mean, scale = _block_moments(signal, change, block[row, channel], first[row], length)
                of_mean = of_deviation = 0.0
                for t in range(in_block):
                    result[lead + t] += gradient[t] * scale
                    of_mean += gradient[t]
                    of_deviation += gradient[t] * window[t] * scale if scale < FLOORED else 0
                for t in range(max(-first[row], 0), min(length - first[row], len(signal))):
                    result[t] -= (of_mean + of_deviation * (signal[t] + change[t] - mean)) * scale / length
