"""Ordinary training."""

from __future__ import annotations

from typing import TYPE_CHECKING

import orbital_bench as ob

if TYPE_CHECKING:
    from torch import Tensor


class Clean(ob.Objective):
    """Cross-entropy on the unperturbed trials."""

    name = "clean"
    uses_parent = False

    def loss(self, batch: ob.Batch) -> Tensor:
        from torch.nn.functional import cross_entropy

        return cross_entropy(batch.logits(batch.x), batch.y)
