"""The fast path for a stock EEGNet."""

from typing import Any

import torch
from torch import Tensor, nn

from orbital_bench.networks.accelerator import Accelerator
from orbital_bench.plugins.models.eegnet.compiled_evaluation import CompiledEEGNet
from orbital_bench.plugins.models.eegnet.compiled_training import CompiledSteps
from orbital_bench.plugins.models.eegnet.fold import Folded, fold
from orbital_bench.plugins.models.eegnet.training import Steps, training_logits


class FoldedEEGNet(Accelerator):
    net: Any

    def frozen(self) -> nn.Module:
        folded = fold(self.net)
        return (CompiledEEGNet(folded) if self._compiled() else _InTorch(folded)).eval()

    def summarise(self, x: Tensor) -> Tensor:
        return self._steps(x).moments(x, self.net.conv_temporal.kernel_size[1])

    def training_logits(self, x: Tensor, summary: Tensor | None = None) -> Tensor:
        if summary is None or x.requires_grad:
            summary = self.summarise(x)
        return training_logits(self.net.train(), x, summary, self._steps(x))

    def _steps(self, x: Tensor) -> type[Steps]:
        # The kernels check no bounds, and do not differentiate the moments.
        fits = x.ndim == 3 and x.shape[1] == self.net.n_chans and x.dtype == torch.float32
        return CompiledSteps if fits and self._compiled() and not x.requires_grad else Steps

    def _compiled(self) -> bool:
        """Whether the kernels can compute this network where it is."""
        activation = self.net.elu_1
        return type(activation) is nn.ELU and activation.alpha == 1 and self.net.conv_temporal.weight.is_cpu


class _InTorch(nn.Module):
    def __init__(self, folded: Folded) -> None:
        super().__init__()
        self.folded = folded

    def forward(self, x: Tensor) -> Tensor:
        return self.folded.logits(x)
