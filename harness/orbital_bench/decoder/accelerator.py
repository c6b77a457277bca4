"""The plain way to compute a network, which a model plugin subclasses to offer a faster one."""

from torch import Tensor, nn

from orbital_bench.decoder.copying import frozen_copy


class Accelerator:
    """Every method computes what `net` does, to float32 rounding, on the device that `net` is on."""

    general = False
    """Whether it suits networks of many kinds, and is no kernel for one architecture."""

    def __init__(self, net: nn.Module) -> None:
        self.net = net

    def frozen(self) -> nn.Module:
        """Evaluation-mode logits and input gradients, for the weights as they are now.

        Adversarial training calls this once a batch. One forward pass may get several backward passes.
        """
        return frozen_copy(self.net)

    def summarise(self, x: Tensor) -> Tensor | None:
        """Features that do not depend on the weights, one row a trial, for `training_logits` to reuse."""
        return None

    def training_logits(self, x: Tensor, summary: Tensor | None = None) -> Tensor:
        """A training-mode pass: it drops out, updates batch-norm statistics, and reaches `net`'s parameters.

        Randomness comes from torch's generator.
        """
        return self.net.train()(x)
