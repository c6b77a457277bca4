"""The fast path for a stock EEGNet."""

from typing import Any

from torch import Tensor, nn

from orbital_bench.networks.accelerator import Accelerator
from orbital_bench.plugins.models.eegnet.fold import Folded, fold
from orbital_bench.plugins.models.eegnet.training import Steps, training_logits


class FoldedEEGNet(Accelerator):
    net: Any

    def frozen(self) -> nn.Module:
        return _InTorch(fold(self.net)).eval()

    def summarise(self, x: Tensor) -> Tensor:
        return Steps.moments(x, self.net.conv_temporal.kernel_size[1])

    def training_logits(self, x: Tensor, summary: Tensor | None = None) -> Tensor:
        if summary is None or x.requires_grad:
            summary = self.summarise(x)
        return training_logits(self.net.train(), x, summary, Steps)


class _InTorch(nn.Module):
    def __init__(self, folded: Folded) -> None:
        super().__init__()
        self.folded = folded

    def forward(self, x: Tensor) -> Tensor:
        return self.folded.logits(x)
