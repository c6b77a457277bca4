"""The quick look, and the attack behind worst-case margins."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import PositiveInt

from orbital_bench.robustness.attack import Attack

if TYPE_CHECKING:
    from orbital_bench.robustness.target import Target


class Margin(Attack):
    """A few long steps towards each rival class. It runs its whole budget on every trial."""

    name = "margin"
    steps: PositiveInt = 10
    """Gradient steps for each rival class."""

    def run(self, target: Target) -> None:
        from orbital_bench.robustness.ascent import lower_margins

        lower_margins(target, self.steps)
