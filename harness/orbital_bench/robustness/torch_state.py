"""Sets torch's global state for the length of an evaluation, and gives the caller's back afterwards."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """For a model or an attack that draws from torch's generator."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """No autocast and no TF32: they round by as much as a small radius, and more than a proof allows."""
    backends: Any = torch.backends
    with ExitStack() as stack:
        stack.enter_context(torch.autocast(device.type, enabled=False))
        for ops in backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv:
            stack.callback(setattr, ops, "fp32_precision", ops.fp32_precision)
            ops.fp32_precision = "ieee"
        yield
