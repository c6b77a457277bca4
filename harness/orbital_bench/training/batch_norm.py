"""Batch-norm statistics lag behind the weights; training allows for that."""

import math
from collections.abc import Iterable

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from orbital_bench.training.batch import Batch


def settling_steps(net: nn.Module) -> int:
    """The steps until the slowest running average has forgotten 95% of its initial value."""
    return max((math.ceil(3 / norm.momentum) for norm in norms_of(net) if norm.momentum), default=0)


@torch.no_grad()
def reestimate(net: nn.Module, batches: Iterable[Batch]) -> None:
    """Replace the running statistics by their mean over the batches, weighted by size."""
    momenta = {norm: norm.momentum for norm in norms_of(net)}
    seen = 0
    for batch in batches:
        seen += len(batch.x)
        for norm in momenta:
            norm.momentum = len(batch.x) / seen
        batch.logits(batch.x)
    for norm, momentum in momenta.items():
        norm.momentum = momentum


def norms_of(net: nn.Module) -> list[_BatchNorm]:
    return [one for one in net.modules() if isinstance(one, _BatchNorm) and one.track_running_stats]
