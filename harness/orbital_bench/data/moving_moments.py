"""Both recursions of moving standardisation, in one pass over the signal."""

import numpy as np

from orbital_bench.compiling import compiled


@compiled
def fill(
    centred: np.ndarray,
    variance: np.ndarray,
    signal: np.ndarray,
    before: np.ndarray,
    weights: np.ndarray,
    decay: float,
) -> None:
    """`before` holds each channel's decayed sums of samples and of squares."""
    for channel in range(len(signal)):
        total, squares = before[channel]
        for time, weight in enumerate(weights):
            total = signal[channel, time] + decay * total
            distance = centred[channel, time] = signal[channel, time] - total / weight
            squares = distance * distance + decay * squares
            variance[channel, time] = squares / weight
