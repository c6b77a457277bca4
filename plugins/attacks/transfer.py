"""An attacker who owns another variant of the decoder, and not this one."""

from __future__ import annotations

from pydantic import PositiveInt

import orbital_bench as ob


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
