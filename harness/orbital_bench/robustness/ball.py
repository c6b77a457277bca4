"""The ℓ∞ or ℓ2 ball that attacks search: its norm, its projection and its gradient step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from orbital_bench.robustness import passes
from orbital_bench.robustness.threat import Norm

# A proposal may exceed the radius by this share of it, plus this many rounding errors of the signal.
SLACK = 1e-4
ROUNDINGS = 4


def per_trial(values: Tensor) -> Tensor:
    """One value a trial, shaped to broadcast over its channels and samples."""
    return values.view(-1, 1, 1)


@dataclass(frozen=True)
class Ball:
    """The points within `eps` of each row of `centre`, which is `(trials, channels, samples)`."""

    centre: Tensor
    norm: Norm
    eps: float

    def length(self, change: Tensor) -> Tensor:
        flat = change.flatten(1)
        return flat.abs().amax(1) if self.norm == "linf" else torch.linalg.vector_norm(flat, dim=1)

    def dual_length(self, gradient: Tensor) -> Tensor:
        """The dual norm: how much a linear function with this gradient gains in a step of length one."""
        return passes.absolute_sums(gradient) if self.norm == "linf" else self.length(gradient)

    def steepest(self, gradient: Tensor) -> Tensor:
        """The step of length one that gains most. A zero or non-finite gradient gives no step."""
        gradient = gradient.nan_to_num(0, 0, 0)
        if self.norm == "linf":
            return gradient.sign_()
        return gradient.div_(per_trial(self.length(gradient))).nan_to_num_(0, 0, 0)

    def project(self, points: Tensor) -> Tensor:
        """The nearest points of the ball."""
        if self.norm == "linf":
            return torch.clamp(points, self.centre - self.eps, self.centre + self.eps)
        change = points - self.centre
        return change.mul_(per_trial((self.eps / self.length(change)).clamp(max=1))).add_(self.centre)

    @torch.no_grad()
    def ascend_(self, points: Tensor, gradient: Tensor, size: float | Tensor) -> Tensor:
        """In place: the steepest step of length `size` (a number, or one a trial), then the projection."""
        if not isinstance(size, Tensor):
            size = points.new_full((len(points),), size)
        if self.norm == "linf":
            passes.sign_step_(points, gradient, size, self.centre, self.eps)
            return points
        return points.copy_(self.project(points.addcmul_(self.steepest(gradient), per_trial(size))))

    def coast_(
        self, previous: Tensor, points: Tensor, gradient: Tensor, size: Tensor, momentum: float
    ) -> Tensor:
        """APGD's step: `ascend_` from `points`, with momentum. The result overwrites `previous`."""
        if self.norm == "linf" and passes.is_fused(previous, points, gradient, self.centre):
            passes.momentum_step_(previous, points, gradient, size, momentum, self.centre, self.eps)
            return previous
        ahead = self.ascend_(points.clone(), gradient, size)
        return previous.copy_(self.project(passes.with_momentum(previous, points, ahead, momentum)))

    def random(self, generators: Sequence[np.random.Generator]) -> Tensor:
        """A point for each trial, from its own generator: anywhere in the cube, or on the sphere."""
        noise = np.empty(self.centre.shape, np.float32)
        for row, generator in zip(noise, generators, strict=True):
            draw = generator.random if self.norm == "linf" else generator.standard_normal
            draw(dtype=np.float32, out=row)
        change = torch.from_numpy(noise).to(self.centre)
        if self.norm == "linf":
            return torch.add(self.centre, change.sub_(0.5), alpha=2 * self.eps, out=change)
        return self.steepest(change).mul_(self.eps).add_(self.centre)

    def contains(self, points: Tensor) -> Tensor:
        """Whether each point is finite and inside, to within rounding."""
        eps, rounding = self.eps * (1 + SLACK), ROUNDINGS * torch.finfo(points.dtype).eps
        if self.norm == "linf":
            return passes.within(points, self.centre, eps, rounding)
        return self.length(points - self.centre) <= eps + rounding * self.length(self.centre)
