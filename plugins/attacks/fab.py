"""The fast adaptive boundary attack (Croce and Hein 2020), untargeted."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import PositiveInt

import orbital_bench as ob

if TYPE_CHECKING:
    from torch import Tensor


MAX_PULL, OVERSHOOT, RETREAT = 0.1, 1.05, 0.9


class FAB(ob.Attack):
    """Seeks the nearest misclassified point, wherever it lies, and proposes those inside the ball."""

    name = "fab"
    steps: PositiveInt = 100
    """Linearisations in each restart."""
    restarts: PositiveInt = 1
    """The first run starts at the clean trial, the others at random within half the radius."""

    def runs(self) -> int:
        return self.restarts

    def run(self, target: ob.Target) -> None:
        import torch

        points = target.x.clone()
        if target.runs.any():
            restarted = torch.as_tensor(target.runs > 0).to(points).view(-1, 1, 1)
            points.lerp_(target.random_start(), restarted / 2)
        for _ in range(self.steps):
            points = _towards_boundary(target, points)
            logits = target.logits(points)
            target.propose(points, logits, where=target.ball.contains(points))
            crossed = logits.argmax(1) != target.y
            points.lerp_(target.x, crossed.to(points).view(-1, 1, 1) * (1 - RETREAT))
            (points,) = target.drop(points)
            if not target:
                return
        # The boundary stayed out of reach. The last try spends the whole radius in its direction.
        target.propose(target.ball.ascend_(target.x.clone(), points - target.x, target.ball.eps))


def _towards_boundary(target: ob.Target, points: Tensor) -> Tensor:
    """Project the iterate and the clean trial onto the nearest linearised boundary, and mix the two.

    A signal has no box to stay in, so both projections are plain steps in the steepest direction.
    """
    import torch

    from orbital_bench.plugins.attacks.rows import copy_rows_

    ball = target.ball
    leads, gradients = target.rival_gradients(points)
    slopes = torch.stack([ball.dual_length(gradient) for gradient in gradients])
    nearest = (leads.abs() / slopes).nan_to_num(torch.inf).argmin(0, keepdim=True)
    lead, slope = leads.gather(0, nearest)[0], slopes.gather(0, nearest)[0]
    normal = gradients[0]
    for rival, gradient in enumerate(gradients[1:], 1):
        copy_rows_(nearest[0] == rival, (normal, gradient))
    from_here = -lead / slope
    from_clean = from_here + (points - ball.centre).mul_(normal).sum((1, 2)) / slope
    pull = (from_here.abs() / (from_here.abs() + from_clean.abs())).nan_to_num(0).clamp(max=MAX_PULL)
    distance = (OVERSHOOT * from_here.lerp(from_clean, pull)).nan_to_num(0, 0, 0)
    points.lerp_(ball.centre, pull.view(-1, 1, 1))
    return replace(ball, eps=torch.inf).ascend_(points, normal, distance)
