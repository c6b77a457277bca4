"""Auto-PGD (Croce and Hein 2020): ascent with momentum, whose step halves when progress stalls."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

from pydantic import PositiveInt

import orbital_bench as ob

if TYPE_CHECKING:
    from torch import Tensor

    Loss = Callable[[Tensor, Tensor], Tensor]
MOMENTUM = 0.25
# The step halves unless the loss rose in more than this share of the steps since the last checkpoint.
RISING_SHARE = 0.75


def checkpoints(steps: int) -> dict[int, int]:
    """The steps after which progress is reviewed, each with the number of steps since the last review."""
    gap, shrink, least = (max(int(share * steps), 1) for share in (0.22, 0.03, 0.06))
    gaps, step = {}, gap
    while step <= steps:
        gaps[step] = gap
        gap = max(gap - shrink, least)
        step += gap
    return gaps


class APGD(ob.Attack):
    steps: PositiveInt = 100
    """Gradient steps in each restart."""
    restarts: PositiveInt = 1
    """Random starts on each trial."""

    @abstractmethod
    def loss(self, classes: int) -> Loss: ...

    def runs(self) -> int:
        return self.restarts

    def run(self, target: ob.Target) -> None:
        import torch

        from orbital_bench.plugins.attacks.rows import copy_rows_

        loss, gaps = self.loss(target.classes), checkpoints(self.steps)
        points = target.random_start()
        logits, value, gradient = target.gradient(points, loss)
        target.propose(points, logits)
        previous, best, best_gradient = points.clone(), points.clone(), gradient.clone()
        best_value = reviewed_value = value
        size, rises = torch.full_like(value, 2 * target.ball.eps), torch.zeros_like(value)
        halved = torch.ones_like(value, dtype=torch.bool)
        for step in range(1, self.steps + 1):
            signals = points, previous, gradient, best, best_gradient
            progress = value, best_value, reviewed_value, size, rises, halved
            points, previous, gradient, best, best_gradient, *rest = target.drop(*signals, *progress)
            value, best_value, reviewed_value, size, rises, halved = rest
            del signals  # The rows that were dropped can be freed.
            if not target:
                return
            momentum = MOMENTUM if step > 1 else 0
            points, previous = target.ball.coast_(previous, points, gradient, size, momentum), points
            last_value = value
            logits, value, gradient = target.gradient(points, loss)
            target.propose(points, logits)
            rises += value > last_value
            improved = value > best_value
            best_value = value.where(improved, best_value)
            copy_rows_(improved, (best, points), (best_gradient, gradient))
            if step in gaps:
                halved = (rises <= RISING_SHARE * gaps[step]) | (~halved & (best_value <= reviewed_value))
                size = size.where(~halved, size / 2)
                rises, reviewed_value = torch.zeros_like(rises), best_value
                copy_rows_(halved, (points, best), (gradient, best_gradient))


class APGDCE(APGD):
    """Auto-PGD on cross-entropy."""

    name = "apgd-ce"

    def loss(self, classes: int) -> Loss:
        return ob.log_odds


class APGDDLR(APGD):
    """Auto-PGD on the difference of logits ratio."""

    name = "apgd-dlr"

    def loss(self, classes: int) -> Loss:
        # With two classes, the log-odds are the logit margin.
        return ob.dlr if classes > 2 else ob.log_odds

    def notes(self, classes: int) -> tuple[str, ...]:
        substitution = "apgd-dlr: DLR needs three classes, so the logit margin took its place"
        return () if classes > 2 else (substitution,)
