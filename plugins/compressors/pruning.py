"""Structured pruning. The model's plugin knows which channels are coupled; these choose among them."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

import orbital_bench as ob

if TYPE_CHECKING:
    from torch import Tensor


class Pruner(ob.Compressor):
    rehearsed = True

    @abstractmethod
    def rank(self, importance: Tensor) -> Tensor:
        """The channels of a group, the one most worth keeping first."""

    def compress(self, decoder: ob.Decoder, reduction: float, calibration: Tensor) -> ob.Decoder:
        def choose(importance: Tensor, keep: int) -> Tensor:
            return self.rank(importance)[:keep].sort().values

        if decoder.rebuilt_by:
            raise ob.InputError(
                f"compressor '{self.name}' cannot prune a network whose layers "
                f"'{decoder.rebuilt_by[-1].name}' has replaced; prune first"
            )
        narrow = decoder.model.narrowed(reduction)
        net = decoder.model.prune(decoder.net, narrow, decoder.layout, choose)
        return ob.Decoder(narrow, decoder.layout, net.eval())


class Magnitude(Pruner):
    """Rebuild a smaller dense network from the channels with the largest weights."""

    name = "magnitude"

    def rank(self, importance: Tensor) -> Tensor:
        return importance.argsort(descending=True, stable=True)


class Random(Pruner):
    """Rebuild a smaller dense network from channels drawn at random: the control for `magnitude`."""

    name = "random"

    def rank(self, importance: Tensor) -> Tensor:
        import torch

        return torch.randperm(len(importance))
