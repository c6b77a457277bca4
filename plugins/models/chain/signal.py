"""A tensor that depends on the trials, as the layers that led to it and where each of its values belongs.

A network may lay out its signals in any way. Each value carries its place in the description's
`(trials, maps, rows, samples)`, so reshaping needs no layer, and an axis is known by what varies along it.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from orbital_bench.plugins.models.chain.description import Layer, Rearrange, Shape

TRIALS = 2
"""A traced batch has two, so that a layer that mixes trials is noticed."""


class UnsupportedError(Exception):
    """Its message continues a sentence that starts with the layer."""


@dataclass(frozen=True)
class Signal:
    layers: tuple[Layer, ...]
    shape: Shape
    places: Tensor
    """Shaped like the network's tensor: each value's index in the last layer's flattened output."""
    ending: Literal["softmax", "log_softmax"] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def last(self) -> Layer | None:
        return self.layers[-1] if self.layers else None

    def at(self, places: Tensor) -> "Signal":
        return replace(self, places=places)

    def then(self, layer: Layer) -> "Signal":
        """The layer's output, laid out as the description has it."""
        shape = layer.output_shape(self.shape)
        return Signal((*self.layers, layer), shape, places_of(shape))

    def elementwise(self, layer: Layer, replacing_last: bool = False) -> "Signal":
        return replace(self, layers=(*self.layers[: -1 if replacing_last else None], layer))

    def order(self) -> Tensor:
        """The places within a trial. The first axis must be the trials."""
        first = self.places[0]
        alike = len(self.places) == TRIALS and torch.equal(self.places[1], first + self.size)
        if not alike:
            raise UnsupportedError("mixes the trials of a batch, or treats them differently")
        return first

    def arranged(self, name: str) -> "Signal":
        """For `(trials, maps, rows, samples)` as the network has them: the description follows suit."""
        order = self.order()
        if order.shape == self.shape and is_in_order(order):
            return self
        return self.then(Rearrange(order.long().contiguous(), name=name))

    def is_time(self, axis: int) -> bool:
        """Whether that axis holds the samples of one row, all of them and in order."""
        places, samples = self.places.movedim(axis, -1), self.shape[2]
        if places.shape[-1] != samples or (places[..., 0] % samples).any():
            return False
        return torch.equal(places, places[..., :1] + torch.arange(samples, dtype=places.dtype))

    def sources(self, shape: tuple[int, ...]) -> Tensor | None:
        """For a constant that broadcasts to the network's tensor: which of its values meets each place.

        Axes along which that does not change have length 1. None if no one value does.
        """
        count = math.prod(shape)
        if count == 1:
            return torch.zeros(1, 1, 1, dtype=torch.long)
        own = torch.arange(count, dtype=torch.int32).view(shape).expand(self.places.shape)
        places = self.places
        for axis in range(places.ndim):
            # The usual case, and much quicker: one value for all the samples of a row.
            if own.stride(axis) == 0 and self.shape[2] > 1 and self.is_time(axis):
                own, places = own.select(axis, 0), places.select(axis, 0) // self.shape[2]
                break
        found = torch.zeros(TRIALS, *self.shape[:2], self.shape[2] if places is self.places else 1).long()
        found.view(-1)[places] = own.long()
        if not torch.equal(found.view(-1)[places], own.long()) or not torch.equal(found[0], found[1]):
            return None
        found = found[0]
        for axis in range(3):
            if (found == found.narrow(axis, 0, 1)).all():
                found = found.narrow(axis, 0, 1)
        return found


def places_of(shape: Shape) -> Tensor:
    return torch.arange(TRIALS * math.prod(shape), dtype=torch.int32).view(TRIALS, *shape)


def is_in_order(order: Tensor) -> bool:
    return torch.equal(order.flatten(), torch.arange(order.numel(), dtype=order.dtype))
