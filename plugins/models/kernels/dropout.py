"""Dropout masks. torch's own cost as much to draw as the rest of a fused pass."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from orbital_bench.plugins.models.kernels.compiling import kernel


def dropout_mask(shape: tuple[int, ...], p: float) -> Tensor:
    """0 with probability `p`, else `1 / (1 - p)`. One draw from torch's generator seeds it."""
    mask = torch.empty(shape, dtype=torch.float32)
    seed = int(torch.randint(2**63 - 1, ()))
    _fill(mask.numpy().ravel(), seed, round(p * 2**32), 1 / (1 - p) if p < 1 else 0.0)
    return mask


@kernel
def _fill(mask: Any, seed: int, threshold: int, kept: float) -> None:
    """SplitMix64 (Steele et al., 2014), whose every output follows from its index, so the loop vectorises."""
    for index in range(len(mask)):
        z = np.uint64(seed) + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        mask[index] = np.float32(kept) if z >> np.uint64(32) >= np.uint64(threshold) else np.float32(0)
