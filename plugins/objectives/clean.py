"""Ordinary training."""

from __future__ import annotations

from typing import TYPE_CHECKING

from orbital_bench.training.objective import Objective

if TYPE_CHECKING:
    from torch import Tensor

    from orbital_bench.training.batch import Batch


class Clean(Objective):
    """Cross-entropy on the unperturbed trials."""

    name = "clean"

    def loss(self, batch: Batch) -> Tensor:
        from torch.nn.functional import cross_entropy

        return cross_entropy(batch.logits(batch.x), batch.y)
