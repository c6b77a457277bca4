"""A batch norm's training step, for a batch whose statistics were found some other way."""

from typing import Any

import torch
from torch import Tensor


@torch.no_grad()
def track(norm: Any, mean: Tensor, variance: Tensor, count: int) -> None:
    """Update the running statistics as torch does, from the biased variance of `count` values a channel."""
    batches = norm.num_batches_tracked.add_(1)
    weight = 1 / batches if norm.momentum is None else norm.momentum
    norm.running_mean.lerp_(mean, weight)
    norm.running_var.lerp_(variance * (count / (count - 1)), weight)


def normalising(norm: Any, mean: Tensor, variance: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Track a batch's statistics, and give the scale and shift that the layer applies to that batch."""
    track(norm, mean, variance, count)
    scale = (variance + norm.eps).rsqrt() * norm.weight
    return scale, norm.bias - mean * scale
