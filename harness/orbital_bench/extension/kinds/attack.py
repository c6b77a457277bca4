"""A search for inputs that a decoder gets wrong. It only proposes: the harness judges."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

from orbital_bench.extension.plugin import Plugin

if TYPE_CHECKING:
    from orbital_bench.robustness.target import Target


class Attack(Plugin):
    kind = "attack"

    @abstractmethod
    def run(self, target: Target) -> None:
        """Search `target.ball`, and call `target.propose` with each point worth judging.

        Crashing, proposing nothing, or proposing a point outside the ball fails the task. Randomness comes
        from `target.random_start()` or `target.generators`.
        """

    def runs(self) -> int:
        """How often to run on each trial that is still standing, each time with fresh randomness."""
        return 1

    def white_box(self) -> bool:
        """Whether it follows the model's own gradients. A result is flagged if the others do better."""
        return True

    def column(self) -> str:
        """What results call this attack."""
        return self.name

    def sources(self) -> tuple[str, ...]:
        """The other variants that it queries, through `target.gradient(points, source=name)`."""
        return ()

    def notes(self, classes: int) -> tuple[str, ...]:
        """Where it departs from what its name suggests."""
        return ()
