"""The arithmetic of preprocessing. Time is the last axis throughout."""

import numpy as np

DEVIATION_FLOOR = 1e-4
"""In microvolts, as in braindecode."""
SIGNATURE_LENGTH = 32


def standardise(signal: np.ndarray, factor: float, first_block: int) -> tuple[np.ndarray, float]:
    """braindecode's exponential moving standardisation, and the typical deviation that it divided by."""
    from scipy.signal import lfilter

    total_weight = -np.expm1(np.arange(1, signal.shape[-1] + 1) * np.log1p(-factor)) / factor

    def moving_mean(values: np.ndarray) -> np.ndarray:
        sums = lfilter([1.0], [1.0, factor - 1.0], values)
        sums /= total_weight
        return sums

    centred = signal - moving_mean(signal)
    deviation = np.sqrt(moving_mean(np.square(centred)))
    if first_block:
        block = signal[:, :first_block]
        centred[:, :first_block] = block - block.mean(axis=1, keepdims=True)
        deviation[:, :first_block] = block.std(axis=1, keepdims=True)
    centred /= np.maximum(deviation, DEVIATION_FLOOR, out=deviation)
    return centred, float(np.median(deviation.mean(axis=1)))


def align(x: np.ndarray) -> np.ndarray:
    """Euclidean alignment: afterwards the trials' mean covariance is the identity."""
    covariance = (x @ x.transpose(0, 2, 1)).mean(axis=0) / x.shape[-1]
    variances, directions = np.linalg.eigh(covariance)
    # An average reference leaves a direction that holds only rounding error, which must not be amplified.
    real = variances > 1e-10 * variances[-1]
    return (directions[:, real] / np.sqrt(variances[real])) @ directions[:, real].T @ x


def signatures(x: np.ndarray) -> np.ndarray:
    """A fixed random projection of each trial, blind to gain, offset and a filter's edge effects."""
    margin = x.shape[-1] // 4
    slopes = np.diff(x[..., margin : x.shape[-1] - margin]).reshape(len(x), -1)
    projected = slopes @ np.random.default_rng(0).uniform(-1, 1, (slopes.shape[1], SIGNATURE_LENGTH))
    lengths = np.linalg.norm(projected, axis=1, keepdims=True)
    return (projected / np.where(lengths > 0, lengths, 1)).astype(np.float32)


def typical_deviation(signal: np.ndarray, rate: float) -> float:
    """The median deviation within a second, which offsets, drift and artefacts hardly move."""
    second = min(max(round(rate), 2), signal.shape[-1])
    whole = signal[..., : signal.shape[-1] // second * second]
    return float(np.median(whole.reshape(*signal.shape[:-1], -1, second).std(axis=-1)))
