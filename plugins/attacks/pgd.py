"""Projected gradient descent (Madry et al. 2018)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import PositiveFloat, PositiveInt

from orbital_bench.robustness.attack import Attack

if TYPE_CHECKING:
    from orbital_bench.robustness.target import Target


class PGD(Attack):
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

    def run(self, target: Target) -> None:
        from orbital_bench.robustness.ascent import ascend

        ascend(target, target.random_start(), self.steps, self.step_size)
