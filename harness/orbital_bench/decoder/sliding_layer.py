"""The one kind of layer that the C export computes. A model plugin offers a network as a list of them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True, eq=False)
class SlidingLayer:
    """It slides along a signal of columns, each holding all values of one moment: at first, the channels.

    Its outputs come in groups. Each group reads the same `sources` of `taps` columns.
    """

    kind: Literal["sum", "mean", "max"]
    sources: np.ndarray
    """`(groups, inputs)`: places within a column."""
    taps: int = 1
    weights: np.ndarray | None = None
    """Of a sum: `(groups, outputs, inputs, taps)`. A mean or a maximum has one output to a group."""
    bias: np.ndarray | None = None
    """Of a sum: `(groups, outputs)`."""
    stride: int = 1
    dilation: int = 1
    padding: tuple[int, int] = (0, 0)
    """Columns of zeros before and after the window. A negative number drops columns."""
    activations: tuple[tuple[str, tuple[float | np.ndarray, ...]], ...] = ()
    """Applied in turn: a name from docs/api.md and its parameters, each one number or one for each output."""
    columns: int | None = None
    """If given, it reads the whole window as one long column, and its outputs make this many columns."""

    @property
    def outputs(self) -> int:
        return len(self.sources) if self.bias is None else self.bias.size

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def length(self, given: int) -> int:
        """How many columns it makes of a window of that many."""
        return self.columns or (given + sum(self.padding) - self.span) // self.stride + 1
