"""The ℓ∞ and the ℓ2 ball around zero, as far as a verifier needs them."""

from dataclasses import dataclass

import numpy as np

from orbital_bench.plugins.models.verification.convolution import Array
from orbital_bench.plugins.models.verification.rounding import TINY


@dataclass(frozen=True)
class LinfBall:
    eps: float

    def channel_shares(self, filters: Array, importance: Array) -> Array:
        """How to share a curvature among the channels. Any positive shares are sound."""
        shares = np.sqrt(importance @ np.square(filters).sum(2))[:, None] + TINY
        return shares / shares.max() + 1e-3

    def reach(self, directions: Array) -> Array:
        """The largest inner product of a point with each (channels, samples) direction."""
        return self.eps * np.abs(directions).sum((-2, -1))

    def energy(self, weights: Array) -> float:
        """The largest Σ weights · δ², for weights of shape (channels, samples)."""
        return self.eps**2 * weights.sum()

    def fitted(self, curvature: Array) -> Array:
        """A curvature no lower than this one, whose `energy` is reached at every extreme point."""
        return curvature

    def project(self, point: Array) -> Array:
        return point.clip(-self.eps, self.eps)


@dataclass(frozen=True)
class L2Ball:
    eps: float

    def channel_shares(self, filters: Array, importance: Array) -> Array:
        return np.ones((filters.shape[1], 1))

    def reach(self, directions: Array) -> Array:
        return self.eps * np.sqrt(np.square(directions).sum((-2, -1)))

    def energy(self, weights: Array) -> float:
        return self.eps**2 * weights.max()

    def fitted(self, curvature: Array) -> Array:
        return np.full_like(curvature, curvature.max())

    def project(self, point: Array) -> Array:
        return point * min(1.0, self.eps / (np.linalg.norm(point) + TINY))


Ball = LinfBall | L2Ball
BALLS: dict[str, type[LinfBall] | type[L2Ball]] = {"linf": LinfBall, "l2": L2Ball}
