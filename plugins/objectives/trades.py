"""TRADES (Zhang et al. 2019)."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from pydantic import NonNegativeFloat

import orbital_bench as ob
from orbital_bench.plugins.objectives.adversarial import Adversarial

if TYPE_CHECKING:
    from torch import Tensor


# The reference starts from Gaussian noise of 0.001, which is this share of the paper's radius.
START_DEVIATION = 0.2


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
