"""Projected gradient descent (Madry et al. 2018), and two attacks that are forms of it."""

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


# The quick look, and the attack behind worst-case margins.
class Margin(ob.Attack):
    """A few long steps towards each rival class. It runs its whole budget on every trial."""

    name = "margin"
    steps: PositiveInt = 10
    """Gradient steps for each rival class."""

    def run(self, target: ob.Target) -> None:
        ob.lower_margins(target, self.steps)


# For an attacker who owns another variant of the decoder, and not this one.
class Transfer(ob.Attack):
    """PGD on another variant. Only its last point meets the attacked model."""

    name = "transfer"
    source: str = "Full"
    """The variant whose gradients are followed."""
    steps: PositiveInt = 20
    """Gradient steps, each a quarter of the radius."""

    def column(self) -> str:
        return self.name if self.source == "Full" else f"{self.name}-{self.source}"

    def sources(self) -> tuple[str, ...]:
        return (self.source,)

    def white_box(self) -> bool:
        return False

    def run(self, target: ob.Target) -> None:
        points = target.random_start()
        for _ in range(self.steps):
            gradient = target.gradient(points, source=self.source).gradient
            target.ball.ascend_(points, gradient, target.ball.eps / 4)
        target.propose(points)
