"""The objectives that train on attacked trials."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

import orbital_bench as ob

if TYPE_CHECKING:
    from torch import Tensor

# TRADES's reference starts from Gaussian noise of 0.001, which is this share of the paper's radius.
START_DEVIATION = 0.2


class Adversarial(ob.Objective):
    """Trains against a whole ball, even where the suite's threat narrows it to a band or to some channels."""

    eps: PositiveFloat | None = None
    """The training radius. By default, the threat's."""
    norm: ob.Norm | None = None
    """By default, the threat's."""
    relative: bool | None = None
    """Whether `eps` is in deviations of each channel. By default, as in the threat."""
    steps: PositiveInt = 10
    """Steps of the inner attack."""
    step_size: PositiveFloat = 0.25
    """The length of a step, in radii."""

    def against(self, threat: ob.Threat) -> Self:
        return self.model_copy(update=threat.model_dump(include={"eps", "norm", "relative"}) | self._ball())

    def attacked(self, batch: ob.Batch, noise: Tensor, loss: Callable[[Tensor], Tensor]) -> Tensor:
        """The last iterate of an ascent on `loss(logits)` from `noise`, in radii, which it overwrites."""
        import torch

        region = ob.Region.around(batch.x, ob.Threat.model_validate(self._ball()))
        ball = region.ball
        scale = ball.eps if ball.norm == "linf" else ball.eps / noise[0].numel() ** 0.5
        points = torch.add(ball.centre, noise, alpha=scale, out=noise)
        for _ in range(self.steps):
            with torch.enable_grad():
                leaf = points.detach().requires_grad_()
                (gradient,) = torch.autograd.grad(loss(batch.frozen(region.realise(leaf))), leaf)
            ball.ascend_(points, gradient, self.step_size * ball.eps)
        return region.realise(points)

    def _ball(self) -> dict[str, object]:
        return self.model_dump(include={"eps", "norm", "relative"}, exclude_none=True)


# Madry et al. 2018.
class PGDTraining(Adversarial):
    """Cross-entropy on trials that PGD has attacked."""

    name = "pgd"
    uses_parent = False
    label = "PGD"

    def loss(self, batch: ob.Batch) -> Tensor:
        import torch
        from torch.nn.functional import cross_entropy

        loss = partial(cross_entropy, target=batch.y)
        return loss(batch.logits(self.attacked(batch, torch.empty_like(batch.x).uniform_(-1, 1), loss)))


# Zhang et al. 2019.
class Trades(Adversarial):
    """Cross-entropy, plus beta times the divergence between the clean and the attacked prediction."""

    name = "trades"
    uses_parent = False
    label = "TRADES"
    beta: NonNegativeFloat = 2
    """The weight of the divergence."""

    def loss(self, batch: ob.Batch) -> Tensor:
        import torch
        from torch.nn.functional import cross_entropy

        with torch.no_grad():
            unattacked = batch.frozen(batch.x)
        noise = torch.empty_like(batch.x).normal_(0, START_DEVIATION)
        attacked = self.attacked(batch, noise, partial(divergence, unattacked))
        logits = batch.logits(batch.x)
        return cross_entropy(logits, batch.y) + self.beta * divergence(logits, batch.logits(attacked))


def divergence(clean: Tensor, attacked: Tensor) -> Tensor:
    """KL(clean ‖ attacked) of logits, summed over classes and averaged over trials.

    It works in logarithms, because a probability that underflows to zero has a NaN gradient.
    """
    from torch.nn.functional import kl_div

    return kl_div(attacked.log_softmax(1), clean.log_softmax(1), reduction="batchmean", log_target=True)
