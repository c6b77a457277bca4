"""A batch norm's training step, for a batch whose statistics were found some other way."""

from typing import Any

from torch import Tensor


def track(norm: Any, mean: Any, variance: Any, count: int) -> None:
    """Update the running statistics as torch does, from the biased variance of `count` values a channel.

    The statistics are tensors or, on the CPU, arrays, which are several times quicker at this size.
    """
    buffers = norm.num_batches_tracked, norm.running_mean, norm.running_var
    if isinstance(mean, Tensor):
        (batches, *running), mean, variance = buffers, mean.detach(), variance.detach()
    else:
        batches, *running = (buffer.numpy() for buffer in buffers)
    batches += 1
    weight = 1 / batches if norm.momentum is None else norm.momentum
    for average, value in zip(running, (mean, variance * (count / (count - 1))), strict=True):
        average *= 1 - weight
        average += weight * value
