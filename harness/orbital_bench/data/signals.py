"""The arithmetic of preprocessing. Time is the last axis throughout."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orbital_bench.seeds import seed_from

DEVIATION_FLOOR = 1e-4
"""In microvolts, as in braindecode."""
SIGNATURE_LENGTH = 32
SAME_TRIAL = 0.999
"""The cosine of two signatures above which they are one trial. Unrelated ones scatter by 0.2 around 0."""


class History(NamedTuple):
    """What moving standardisation remembers of the samples so far."""

    samples: int = 0
    total: np.ndarray | float = 0.0
    """For each channel, their decayed sum."""
    squares: np.ndarray | float = 0.0
    """The same of their squared distances from the moving mean."""


def total_weights(first: int, stop: int, factor: float) -> np.ndarray:
    """What the decayed sum is divided by at each of these samples."""
    return -np.expm1(np.arange(first + 1, stop + 1) * np.log1p(-factor)) / factor


def moving_moments(
    signal: np.ndarray, factor: float, history: History | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's distance from the moving mean, and the moving variance."""
    from orbital_bench.data.moving_moments import fill

    seen, total, squares = history or History()
    signal, before = np.ascontiguousarray(signal, np.float64), np.empty((len(signal), 2))
    before[:, 0], before[:, 1] = total, squares
    centred, variance = np.empty_like(signal), np.empty_like(signal)
    fill(centred, variance, signal, before, total_weights(seen, seen + signal.shape[1], factor), 1 - factor)
    return centred, variance


def histories(signal: np.ndarray, factor: float, lengths: Sequence[int]) -> list[History]:
    """After each of these numbers of samples."""
    (centred, variance), weights = moving_moments(signal, factor), total_weights(0, max(lengths), factor)
    return [
        History(
            n, (signal[:, n - 1] - centred[:, n - 1]) * weights[n - 1], variance[:, n - 1] * weights[n - 1]
        )
        if n
        else History()
        for n in lengths
    ]


def standardise(
    signal: np.ndarray, factor: float, first_block: int, history: History | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """braindecode's exponential moving standardisation, and each channel's mean divisor."""
    centred, variance = moving_moments(signal, factor, history)
    deviation = np.sqrt(variance, out=variance)
    if first_block:
        block = signal[:, :first_block]
        centred[:, :first_block] = block - block.mean(axis=1, keepdims=True)
        deviation[:, :first_block] = block.std(axis=1, keepdims=True)
    centred /= np.maximum(deviation, DEVIATION_FLOOR, out=deviation)
    return centred, deviation.mean(axis=1)


def alignment(x: np.ndarray) -> np.ndarray:
    """Euclidean alignment: the matrix after which these trials' mean covariance is the identity."""
    covariance = sum(np.matmul(trial, trial.T, dtype=np.float64) for trial in x) / x[:, 0].size
    return whitening(np.asarray(covariance)).astype(x.dtype)


def whitening(covariance: np.ndarray) -> np.ndarray:
    variances, directions = np.linalg.eigh(covariance)
    # An average reference leaves a direction that holds only rounding error, which must not be amplified.
    real = variances > 1e-7 * variances[-1]
    return (directions[:, real] / np.sqrt(variances[real])) @ directions[:, real].T


def signatures(x: np.ndarray, channels: Sequence[str]) -> np.ndarray:
    """A fixed random projection of each trial, blind to offsets, channel order and a filter's edges."""
    margin = x.shape[-1] // 4
    slopes = np.diff(x[..., margin : x.shape[-1] - margin])
    total = np.zeros((len(x), SIGNATURE_LENGTH))
    for index, name in enumerate(channels):
        random = np.random.default_rng(seed_from("signature", name))
        total += slopes[:, index] @ random.uniform(-1, 1, (slopes.shape[-1], SIGNATURE_LENGTH))
    return total


def channel_signatures(x: np.ndarray, channels: Sequence[str]) -> np.ndarray:
    """`(trials, channels, length)`: what each channel adds to the signatures."""
    return np.stack([signatures(x[:, [index]], [name]) for index, name in enumerate(channels)], 1)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return (rows / np.where(lengths > 0, lengths, 1)).astype(np.float32)


def shared_rows(signatures: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`(pairs, 2)`: each row of `signatures` that is among the others, and where."""
    pairs = [np.empty((0, 2), dtype=np.int64)]
    for first in range(0, len(signatures) if len(others) else 0, 256):
        cosines = signatures[first : first + 256] @ others.T
        rows = np.flatnonzero(cosines.max(axis=1) > SAME_TRIAL)
        pairs.append(np.column_stack([first + rows, cosines[rows].argmax(axis=1)]))
    return np.concatenate(pairs)


def share_in_band(x: np.ndarray, rate: float, low: float | None, high: float | None) -> float:
    """Of the power, offsets included. The band is widened by a filter's transitions."""
    power = np.square(np.abs(np.fft.rfft(x * np.hanning(x.shape[-1])))).sum(axis=(0, 1))
    hertz = np.fft.rfftfreq(x.shape[-1], 1 / rate)
    inside = (hertz >= (low or 0) / 2 - hertz[1]) & (hertz <= 1.3 * (high or rate) + 2)
    return float(power[inside].sum() / power.sum())


def typical_deviation(signal: np.ndarray, rate: float, channels: np.ndarray) -> float:
    """Some channels' median deviation within a second, which offsets, drift and artefacts hardly move."""
    second = min(max(round(rate), 2), signal.shape[-1])
    starts = np.unique(np.linspace(0, signal.shape[-1] - second, 100, dtype=int) // second) * second
    return float(np.median([signal[..., channels, start : start + second].std(axis=-1) for start in starts]))
