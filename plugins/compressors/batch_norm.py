"""The control that tells recovery's gain from the gain of fresh batch-norm statistics."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import PositiveInt

from orbital_bench.decoder.decoder import Compressor
from orbital_bench.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

    from orbital_bench.decoder.decoder import Decoder


class BatchNorm(Compressor):
    """Re-estimate the batch-norm statistics on the training trials, as recovery does first."""

    name = "batch-norm"
    batch: PositiveInt = 32
    """The most trials in one pass."""

    def compress(self, decoder: Decoder, reduction: float, calibration: Tensor) -> Decoder:
        import torch

        from orbital_bench.decoder.copying import copy_of
        from orbital_bench.decoder.fast_path import fast_path
        from orbital_bench.training.batch import Batch
        from orbital_bench.training.batch_norm import norms_of, reestimate

        if reduction:
            raise InputError(f"compressor '{self.name}' removes no width; prune with `magnitude` or `random`")
        # The passes run on a second copy, since some layers change their weights in `forward`.
        net, scratch = copy_of(decoder.net), copy_of(decoder.net)
        accelerator, no_labels = fast_path(scratch, calibration), torch.empty(0)
        batches = torch.randperm(len(calibration)).tensor_split(math.ceil(len(calibration) / self.batch))
        reestimate(scratch, (Batch(accelerator, calibration[rows], no_labels) for rows in batches))
        for norm, fresh in zip(norms_of(net), norms_of(scratch), strict=True):
            norm.running_mean, norm.running_var = fresh.running_mean, fresh.running_var
        return replace(decoder, net=net.eval())
