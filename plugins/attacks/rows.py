"""Keeping the best point of each trial."""

import numpy as np
import torch
from torch import Tensor


def copy_rows_(chosen: Tensor, *pairs: tuple[Tensor, Tensor]) -> None:
    """In each pair, overwrite the chosen rows of the first tensor with those of the second."""
    for destination, source in pairs:
        if destination.is_cpu:
            into, rows = destination.numpy(), source.numpy()
            for row in np.flatnonzero(chosen.numpy()):
                into[row] = rows[row]
        else:
            torch.where(chosen.view(-1, 1, 1), source, destination, out=destination)
