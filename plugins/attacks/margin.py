"""The quick look, and the attack behind worst-case margins."""

from __future__ import annotations

from pydantic import PositiveInt

import orbital_bench as ob


class Margin(ob.Attack):
    """A few long steps towards each rival class. It runs its whole budget on every trial."""

    name = "margin"
    steps: PositiveInt = 10
    """Gradient steps for each rival class."""

    def run(self, target: ob.Target) -> None:
        ob.lower_margins(target, self.steps)
