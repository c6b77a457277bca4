"""How far ELU can rise above a tangent."""

import numpy as np

from orbital_bench.plugins.models.verification.convolution import Array


class EluRange:
    """Neurons whose inputs stay between `low` and `high`."""

    def __init__(self, low: Array, high: Array) -> None:
        self.low, self.high = low, high
        self._negative_end = np.minimum(low, -1e-100)
        self._exp_high = np.exp(np.minimum(high, 2))

    def expand(self, z: Array) -> tuple[Array, Array, Array]:
        """ELU's value and slope at `z`, and a bend such that it lies at most `bend·Δ²` above that tangent.

        The rise is Δ² ∫(1 − t) ELU″(z + tΔ) dt. Left of zero, ELU″ is at most 1 and at most the chord of
        the exponential. Right of zero it vanishes, so only the negative part of the range counts.
        """
        positive = np.maximum(z, 0)
        slope = np.exp(z - positive)
        crossing = 0.5 * np.square(self._negative_end / (positive - self._negative_end))
        bend = np.where(z > 0, crossing, np.minimum((2 * slope + self._exp_high) / 6, 0.5))
        return positive + (slope - 1), slope, bend
