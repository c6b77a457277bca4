"""Projected gradient ascent, for the PGD and margin attacks and for the harness's own checks."""

from torch import Tensor

from orbital_bench.robustness import losses
from orbital_bench.robustness.target import Target


def ascend(target: Target, points: Tensor, steps: int, size: float) -> None:
    """Raise cross-entropy from `points`, in steps of `size` radii, and propose every iterate."""
    for _ in range(steps):
        logits, _, gradient = target.gradient(points)
        target.propose(points, logits)
        target.ball.ascend_(points, gradient, size * target.ball.eps)
        target.retire_repeats(points)
        (points,) = target.drop(points)
        if not target:
            return
    target.propose(points)


def lower_margins(target: Target, steps: int) -> None:
    """Raise each rival class's logit against the true one, from the clean trial, and go on past a break.

    Within a small ball a decoder is nearly linear, so the first step goes the whole way; later ones shrink.
    """
    for rival in losses.rivals(target.y, target.classes):

        def lead(logits: Tensor, y: Tensor, rival: Tensor = rival) -> Tensor:
            return (logits.gather(1, rival[:, None]) - logits.gather(1, y[:, None]))[:, 0]

        points = target.x.clone()
        for step in range(steps):
            logits, _, gradient = target.gradient(points, lead)
            target.propose(points, logits)
            target.ball.ascend_(points, gradient, 2 * target.ball.eps * (1 - step / steps) ** 2)
        target.propose(points)
