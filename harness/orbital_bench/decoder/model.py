"""An architecture, with what is particular to it: its coupled channels, its kernels, its bounds."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol, Self

from orbital_bench.data.layout import Layout
from orbital_bench.errors import InputError
from orbital_bench.extension.plugin import Plugin

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor, nn

    from orbital_bench.decoder.accelerator import Accelerator
    from orbital_bench.decoder.sliding_layer import SlidingLayer

Choose = Callable[["Tensor", int], "Tensor"]
"""From the importance of each channel of a group and the number to keep, the kept indices in order."""

SOFTMAX_TIE = 1e-5
"""Rounding in a softmax or a log-softmax can make a tie of a smaller margin between two logits."""


class Verifier(Protocol):
    def __call__(self, x: Tensor, y: Tensor, norm: Literal["linf", "l2"], eps: float) -> Tensor:
        """For each trial, a sound lower bound on the margin of class `y` over the ball around `x`.

        Float rounding is already allowed for: a bound above zero is a proof. A trial's bound does not
        depend on the others in the batch.

        A threat at the electrodes comes as a ball that holds it, which proves little. A verifier that names a
        further parameter, `changes`, also gets an `InputChanges` for each trial, and need cover only those.
        """


class Model(Plugin):
    """Only `build` is required. The class methods are asked about any network, and may return None.

    One that names a further parameter, `example`, gets trials that the network takes.
    """

    kind = "model"
    exports: ClassVar[bool] = True
    """False if ONNX cannot express its network. Profiling then leaves it out, and says so."""

    @abstractmethod
    def build(self, layout: Layout) -> nn.Module:
        """A new network from `(trials, channels, samples)` to logits, initialised by torch's generator."""

    def fit(self, net: nn.Module, x: np.ndarray, y: np.ndarray, balanced: bool) -> None:
        """Define it for a model that needs no training loop: set the weights of `net`, which `build` made.

        `x` and `y` are the training trials alone, and hold every class. If `balanced`, the classes are
        unequal in number and should count equally.
        """
        raise NotImplementedError

    @property
    def fits_itself(self) -> bool:
        return type(self).fit is not Model.fit

    def widths(self) -> tuple[int, ...]:
        """The channel counts that pruning shrinks. Empty if the architecture cannot be pruned."""
        return ()

    def narrowed(self, reduction: float) -> Self:
        """The valid architecture nearest to this one less that fraction of its width."""
        raise InputError(f"model '{self.name}' does not say how it is pruned; give it `widths: [0]`")

    def prune(self, net: nn.Module, narrow: Self, layout: Layout, choose: Choose) -> nn.Module:
        """Build `narrow`, and carry over the weights of the channels that `choose` keeps."""
        raise NotImplementedError

    def mirrored(
        self, weights: dict[str, Tensor], channels: list[int], classes: list[int]
    ) -> dict[str, Tensor]:
        """For a recipe's `symmetric`: the weights of the network that does to a mirrored trial as these do.

        `channels` and `classes` hold each one's partner. Twin filters change places too, so that doing it
        twice changes nothing. Only entries move, so it serves for gradients as well.
        """
        raise NotImplementedError

    def spatial_filters(self, net: nn.Module) -> Tensor:
        """For a recipe's `sparsity`: `(filters, channels, taps)`, differentiable in the weights."""
        raise NotImplementedError

    @classmethod
    def accelerator(cls, net: nn.Module) -> Accelerator | None:
        """A faster way to compute exactly this network."""
        return None

    @classmethod
    def verifier(cls, net: nn.Module) -> Verifier | None:
        """Bounds for exactly this network, in evaluation mode."""
        return None

    @classmethod
    def deployable(cls, net: nn.Module, folded: bool) -> nn.Module | None:
        """The same function as a graph to export or quantise: folded, or layer for layer."""
        return None

    @classmethod
    def sliding_layers(cls, net: nn.Module) -> list[SlidingLayer] | None:
        """The same function as the layers of the C export. The last one's only column is the logits."""
        return None

    @classmethod
    def shortfalls(cls, net: nn.Module, example: Tensor) -> dict[str, str]:
        """Under `kernel` and under `certificate`, the layer that keeps this network from getting one."""
        return {}
