"""What an objective sees of a training or validation step."""

from functools import cached_property

from torch import Tensor, nn

from orbital_bench.decoder.accelerator import Accelerator
from orbital_bench.decoder.decoder import Decoder


class Batch:
    """Trials `x` and labels `y`, with the network on its fastest path."""

    def __init__(
        self,
        accelerator: Accelerator,
        x: Tensor,
        y: Tensor,
        summary: Tensor | None = None,
        parent: Decoder | None = None,
    ) -> None:
        self.x, self.y = x, y
        self.parent = parent
        """The decoder that the variant started from, with its weights fixed. None for a new network."""
        self._accelerator, self._summary = accelerator, summary

    @cached_property
    def frozen(self) -> nn.Module:
        """The network in evaluation mode with its weights fixed: the one to attack."""
        return self._accelerator.frozen()

    def logits(self, x: Tensor) -> Tensor:
        """The pass that the loss is made of. Each call updates the batch-norm statistics."""
        return self._accelerator.training_logits(x, self._summary if x is self.x else None)


class ValidationBatch(Batch):
    def __init__(self, frozen: nn.Module, x: Tensor, y: Tensor, parent: Decoder | None = None) -> None:
        self.x, self.y, self.frozen, self.parent = x, y, frozen, parent

    def logits(self, x: Tensor) -> Tensor:
        return self.frozen(x)
