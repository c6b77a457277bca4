"""The fast path for a stock EEGNet."""

from typing import Any

import torch
from torch import Tensor, nn

import orbital_bench as ob
from orbital_bench.plugins.models.eegnet.compiled_evaluation import CompiledEEGNet
from orbital_bench.plugins.models.eegnet.compiled_training import compiled_training_logits
from orbital_bench.plugins.models.eegnet.fold import fold
from orbital_bench.plugins.models.eegnet.moments import compiled_moments, moments_in_torch
from orbital_bench.plugins.models.eegnet.training import training_logits
from orbital_bench.plugins.models.folded import FoldedLogits
from orbital_bench.plugins.models.kernels.activations import compiled_activation


class FoldedEEGNet(ob.Accelerator):
    net: Any

    def frozen(self) -> nn.Module:
        folded = fold(self.net)
        compiled = folded.spatial.is_cpu and compiled_activation(folded.activation1) is not None
        return (CompiledEEGNet(folded) if compiled else FoldedLogits(folded)).eval()

    def summarise(self, x: Tensor) -> Tensor:
        moments = compiled_moments if self._fits_training_kernels(x) else moments_in_torch
        return moments(x, self.net.conv_temporal.kernel_size[1])

    def training_logits(self, x: Tensor, summary: Tensor | None = None) -> Tensor:
        if summary is None or x.requires_grad:
            summary = self.summarise(x)
        if self._fits_training_kernels(x):
            return compiled_training_logits(self.net, x, summary)
        return training_logits(self.net.train(), x, summary)

    def _fits_training_kernels(self, x: Tensor) -> bool:
        """They check no bounds, and give no gradient for the input."""
        shaped = x.shape[1:] == (self.net.n_chans, self.net.n_times) and x.dtype == torch.float32
        return shaped and x.is_cpu and not x.requires_grad and self._trains_compiled()

    def _trains_compiled(self) -> bool:
        """The training kernels have only the default activation."""
        activation = self.net.elu_1
        return type(activation) is nn.ELU and activation.alpha == 1 and self.net.conv_temporal.weight.is_cpu
