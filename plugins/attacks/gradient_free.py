"""Attacks that see only the model's outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import PositiveInt

from orbital_bench.robustness.attack import Attack

if TYPE_CHECKING:
    from orbital_bench.robustness.target import Target


class Square(Attack):
    """Random search over patches of channels and time, filled with square waves."""

    name = "square"
    queries: PositiveInt = 5000
    """Forward passes on each trial."""

    def white_box(self) -> bool:
        return False

    def run(self, target: Target) -> None:
        from orbital_bench.robustness.gradient_free import square

        square(target, self.queries)


class Noise(Attack):
    """The baseline: random perturbations of full size."""

    name = "noise"
    draws: PositiveInt = 10
    """Perturbations tried on each trial."""

    def white_box(self) -> bool:
        return False

    def run(self, target: Target) -> None:
        from orbital_bench.robustness.gradient_free import noise

        noise(target, self.draws)
