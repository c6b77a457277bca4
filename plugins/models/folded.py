"""A folded network as a torch module, for devices and options that have no kernel."""

from typing import Protocol

from torch import Tensor, nn


class Fold(Protocol):
    def logits(self, x: Tensor) -> Tensor: ...


class FoldedLogits(nn.Module):
    def __init__(self, folded: Fold) -> None:
        super().__init__()
        self.folded = folded

    def forward(self, x: Tensor) -> Tensor:
        return self.folded.logits(x)
