"""Attacks that see only the model's outputs."""

from __future__ import annotations

from pydantic import PositiveInt

import orbital_bench as ob


class Square(ob.Attack):
    """Random search over patches of channels and time, filled with square waves."""

    name = "square"
    queries: PositiveInt = 5000
    """Forward passes on each trial."""

    def white_box(self) -> bool:
        return False

    def run(self, target: ob.Target) -> None:
        ob.square(target, self.queries)


class Noise(ob.Attack):
    """The baseline: random perturbations of full size."""

    name = "noise"
    draws: PositiveInt = 10
    """Perturbations tried on each trial."""

    def white_box(self) -> bool:
        return False

    def run(self, target: ob.Target) -> None:
        ob.noise(target, self.draws)
