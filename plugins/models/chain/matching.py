"""Walk along a chain, and name the first layer that departs from an architecture."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from orbital_bench.plugins.models.chain.description import Convolution, Dropout, Layer, Obstacle

L = TypeVar("L", bound=Layer)


class MismatchError(Exception):
    def __init__(self, obstacle: Obstacle, matched: int) -> None:
        super().__init__(obstacle)
        self.obstacle, self.matched = obstacle, matched


class Walk:
    """It passes over dropout that it is not asked for, which evaluation ignores."""

    def __init__(self, layers: Iterable[Layer], architecture: str) -> None:
        self.layers, self.architecture, self.position = list(layers), architecture, 0

    def maybe(self, kind: type[L], fits: Callable[[L], Any] = lambda _: True) -> L | None:
        for index in range(self.position, len(self.layers)):
            if isinstance(layer := self.layers[index], kind) and fits(layer):
                self.position = index + 1
                return layer
            if not isinstance(layer, Dropout):
                break
        return None

    def take(self, what: str, kind: type[L], fits: Callable[[L], Any] = lambda _: True) -> L:
        if (layer := self.maybe(kind, fits)) is None:
            raise self.mismatch(f"is not the {what} that {self.architecture} has there")
        return layer

    def end(self) -> None:
        if self._rest():
            raise self.mismatch(f"follows the classifier, where {self.architecture} ends")

    def mismatch(self, reason: str) -> MismatchError:
        name = next((layer.name for layer in self._rest()), "the network's output")
        return MismatchError(Obstacle(name, reason), self.position)

    def _rest(self) -> list[Layer]:
        return [layer for layer in self.layers[self.position :] if not isinstance(layer, Dropout)]


def is_plain(layer: Convolution, rows: int) -> bool:
    """Whether it spans that many rows, unpadded, and takes every sample."""
    steps = layer.stride[1], *layer.dilation, *(layer.stride[:1] if rows == 1 else ())
    return layer.weight.shape[2] == rows and set(steps) == {1} and not any(layer.padding[2:])
