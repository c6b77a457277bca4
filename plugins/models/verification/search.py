"""From quadratics that lie under a margin to a bound on it: the part that knows no architecture."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal, Protocol

import numpy as np
import torch
from torch import Tensor

from orbital_bench.plugins.models.verification.balls import BALLS, Ball
from orbital_bench.plugins.models.verification.convolution import Array
from orbital_bench.plugins.models.verification.rounding import TINY

# Sweeps of Schur's test at each anchor in turn. The first anchor, the trial itself, settles most rivals.
SWEEPS = (1, 1, 3, 3, 3)


@dataclass(frozen=True)
class Minorant:
    """All over the ball, the margin at `anchor + d` is at least `value + gradient·d − Σ curvature·d²`."""

    value: float
    gradient: Array
    curvature: Array


class Margins(Protocol):
    """One trial's margins over one ball."""

    def minorant(self, rival: int, anchor: Array, sweeps: int) -> Minorant: ...


class Expander(Protocol):
    """One network, prepared for the unit ball of one norm."""

    classes: int

    def margins(self, x: Array, label: int, eps: float) -> Margins: ...


class QuadraticVerifier:
    def __init__(self, prepare: Callable[[Ball], Expander], input_limit: float) -> None:
        self.prepare, self.input_limit = cache(prepare), input_limit

    def __call__(self, x: Tensor, y: Tensor, norm: Literal["linf", "l2"], eps: float) -> Tensor:
        """Bounds in float64, on the device of `y`. They are tightened only until they prove the class."""
        ball = BALLS[norm](eps)
        bounds = torch.full((len(x),), -torch.inf, dtype=torch.float64)
        with np.errstate(all="ignore"):
            expander = self.prepare(BALLS[norm](1.0))
            for index, label in enumerate(y.tolist()):
                trial = x[index].detach().cpu().double().numpy()
                if np.abs(trial).max() + eps < self.input_limit:
                    margins = expander.margins(trial, label, eps)
                    rivals = [rival for rival in range(expander.classes) if rival != label]
                    bounds[index] = _worst([tightening(margins, rival, ball, trial) for rival in rivals])
        return bounds.to(y.device)


def tightening(margins: Margins, rival: int, ball: Ball, x: Array) -> Iterator[float]:
    """Lower bounds on the margin to one rival, for as long as there is hope of a positive one.

    Adding `Σ curvature·δ² − energy` to the margin lowers it and makes it convex. Each bound is the lowest
    point of that function's tangent plane at an anchor, and the anchors descend towards its minimum.
    """
    anchor = np.zeros_like(x)
    for sweeps in SWEEPS:
        minorant = margins.minorant(rival, anchor, sweeps)
        curvature = ball.fitted(minorant.curvature + TINY)
        pull, energy = curvature * anchor, ball.energy(curvature)
        height = minorant.value + np.vdot(pull, anchor) - energy
        slope = minorant.gradient + 2 * pull
        drop = np.vdot(slope, anchor) + ball.reach(slope)
        float64_slack = 1e-9 * (abs(minorant.value) + energy + ball.reach(minorant.gradient))
        bound = float(height - drop - float64_slack)
        if not np.isfinite(bound):
            return
        yield bound
        # No tangent plane rises above the function, and convexity seldom gives back more than `energy`.
        if (height <= 0 and sweeps == SWEEPS[-1]) or bound + 2 * energy <= 0:
            return
        anchor = ball.project(minorant.gradient / (-2 * curvature))


def _worst(searches: list[Iterator[float]]) -> float:
    """Tighten whichever bound is lowest, until it is positive or will go no higher."""
    bounds = [next(search, -np.inf) for search in searches]
    while min(bounds, default=np.inf) <= 0:
        lowest = bounds.index(min(bounds))
        bound = next(searches[lowest], None)
        if bound is None:
            break
        bounds[lowest] = max(bounds[lowest], bound)
    return min(bounds, default=np.inf)
