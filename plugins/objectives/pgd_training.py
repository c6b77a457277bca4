"""Adversarial training (Madry et al. 2018)."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import orbital_bench as ob
from orbital_bench.plugins.objectives.adversarial import Adversarial

if TYPE_CHECKING:
    from torch import Tensor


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
