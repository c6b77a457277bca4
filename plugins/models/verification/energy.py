"""Neurons that share their inputs cannot all move far at once: bounds on Σᵢ wᵢ (aᵢ·d)² by Schur's test."""

from collections.abc import Callable

import numpy as np

from orbital_bench.plugins.models.verification.convolution import Array, Convolution
from orbital_bench.plugins.models.verification.rounding import TINY, gamma


def schur_levels(couple: Callable[[Array], Array], weights: Array, sweeps: int) -> Array:
    """A level for each time, such that Σᵢ wᵢ (aᵢ·d)² ≤ Σₛ dₛ² × the highest level of a neuron that reads s.

    `weights` is (filters, times), and `couple` bounds from above the product with the matrix |aᵢ·aⱼ|.
    Take any y > 0 and τ = couple(w y) / y. With weights wᵢ/τᵢ the form is at most ‖d‖², because w y is a
    positive eigenvector, of eigenvalue 1, of a matrix that dominates theirs. Applying that to each set
    {i: τᵢ > level}, and to the inputs that the set reads, gives the claim. More sweeps find a better y.
    """
    profile: Array | float = 1.0
    for _ in range(sweeps - 1):
        load = couple(weights * profile) + TINY
        profile = load / load.max(0)
    return (couple(weights * profile) / profile * (weights > 0)).max(0)


class FilterEnergy:
    """Bounds the weighted energy of a convolution's output by a weighted energy of its input."""

    def __init__(self, filters: Array, padding: int) -> None:
        self.norms = np.sqrt(np.square(filters).sum((1, 2)))[:, None] + TINY
        self.unit = Convolution(filters / self.norms[..., None], padding)
        # Raised by far more than their float64 rounding.
        self._coupling = Convolution(np.abs(self.unit.overlaps) + gamma(1), self.unit.taps - 1)

    def __call__(self, weights: Array, sweeps: int) -> Array:
        """A level for each input sample, such that Σ weights · output² ≤ Σ level · input²."""
        return self.unit.spread(schur_levels(self._coupling.upper, weights * self.norms**2, sweeps))

    def peak_gains(self) -> Array:
        """For each filter alone, no less than the ℓ2 norm of its output for an input of norm 1."""
        return self.norms * np.sqrt(np.einsum("ffk->f", self._coupling.filters))[:, None]
