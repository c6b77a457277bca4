"""Projected gradient descent (Madry et al. 2018)."""

from __future__ import annotations

from pydantic import PositiveFloat, PositiveInt

import orbital_bench as ob


class PGD(ob.Attack):
    """Steepest ascent of cross-entropy, from random starts."""

    name = "pgd"
    steps: PositiveInt = 100
    """Gradient steps in each restart."""
    restarts: PositiveInt = 10
    """Random starts on each trial."""
    step_size: PositiveFloat = 0.25
    """The length of a step, in radii."""

    def runs(self) -> int:
        return self.restarts

    def run(self, target: ob.Target) -> None:
        ob.ascend(target, target.random_start(), self.steps, self.step_size)
