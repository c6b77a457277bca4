"""When each layer computes which columns, so that overlapping windows share their work.

Samples arrive in blocks. For each block, a layer that streams adds a few columns to its output, and all
windows share those. Zero padding makes the columns near a window's two ends its own. Those at its start are
computed as soon as the signal has passed them, and wait in a queue; those at its end, at the decision.
The last layers, from the first that does not slide along the window, run once for each decision.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from orbital_bench.decoder.sliding_layer import SlidingLayer

BLOCK = 32
"""Larger blocks need more memory, and smaller ones more instructions."""


@dataclass(frozen=True)
class Signal:
    """A layer's input or output. Columns are counted from the start of a window."""

    width: int
    length: int
    shared_from: int
    shared_to: int
    """Columns `shared_from` up to `shared_to` are the stream's. Those before and after are the window's."""
    fresh: int
    """How many columns each block adds. 0 where nothing streams."""


@dataclass(frozen=True, eq=False)
class Step:
    """A layer with the buffer that it reads: the stream's last `history` columns, and room after them."""

    layer: SlidingLayer
    given: Signal
    made: Signal
    lead: int | None
    """How many blocks before a window's decision it computes that window's start. None: it has none."""

    @property
    def history(self) -> int:
        oldest = [self.given.shared_to - self.given.fresh]
        if self.made.fresh:
            oldest.append(self.first_read(self.made.shared_to - self.made.fresh))
        if self.lead is not None:
            oldest.append(min(self.first_read(0), 0) + self.lead * self.given.fresh)
        return self.given.shared_to - min(oldest)

    @property
    def capacity(self) -> int:
        """After the history come the window's end, and zeros that are never overwritten."""
        return self.history + self.given.length - self.given.shared_to + max(self.layer.padding[1], 0)

    def first_read(self, output: int) -> int:
        return output * self.layer.stride - self.layer.padding[0]

    def place(self, column: int, lead: int = 0) -> int:
        """Where in the buffer a window's column starts, that many blocks before its decision."""
        return (self.history - self.given.shared_to + lead * self.given.fresh + column) * self.given.width


@dataclass(frozen=True)
class Schedule:
    steps: tuple[Step, ...]
    block: int
    hop: int
    """Both in samples of the network's input."""

    @classmethod
    def of(cls, layers: Sequence[SlidingLayer], channels: int, samples: int, hop: int) -> "Schedule":
        """`hop` is a multiple of `stride_of` these layers."""
        layers = list(_with_pools_split(layers, samples, hop))
        stride = stride_of(layers, samples)
        block = stride * _largest_divisor(hop // stride, BLOCK // stride)
        signals = _signals(layers, Signal(channels, samples, 0, samples, block))
        steps: list[Step] = []
        lead = math.ceil(samples / block) - 1
        for index, layer in enumerate(layers):
            given, made = signals[index : index + 2]
            lead = min(lead, (made.shared_to - made.shared_from) // (made.fresh or 1))
            is_read = all(later.shared_from for later in signals[index + 1 :])
            steps.append(Step(layer, given, made, lead if is_read else None))
        return cls(tuple(steps), block, hop)

    @property
    def blocks_per_hop(self) -> int:
        return self.hop // self.block

    def queue(self, index: int) -> int:
        """How many windows' starts wait for this step. 0 where it takes each at once."""
        if not 0 < index < len(self.steps):
            return 0
        maker, taker = (step.lead for step in self.steps[index - 1 : index + 1])
        return (
            0
            if maker is None or taker is None or maker == taker
            else (maker - taker) // self.blocks_per_hop + 1
        )


def stride_of(layers: Sequence[SlidingLayer], samples: int) -> int:
    """The hop must be a multiple of it, or the windows' pooling grids would not line up."""
    return math.prod(layer.stride for layer in layers[: len(_shared_spans(layers, samples))])


def _shared_spans(layers: Sequence[SlidingLayer], samples: int) -> list[tuple[int, int]]:
    """For each layer that streams, the outputs that read no padding."""
    spans, start, stop = [], 0, samples
    for layer in layers:
        samples, before = layer.length(samples), layer.padding[0]
        start = max(math.ceil((start + before) / layer.stride), 0)
        stop = min((stop + before - layer.span) // layer.stride + 1, samples)
        if layer.columns or samples == 1 or start >= stop:
            break
        spans.append((start, stop))
    return spans


def _signals(layers: Sequence[SlidingLayer], first: Signal) -> list[Signal]:
    signals, spans = [first], _shared_spans(layers, first.length)
    for index, layer in enumerate(layers):
        width, length = layer.outputs // (layer.columns or 1), layer.length(signals[-1].length)
        if index < len(spans):
            signals.append(Signal(width, length, *spans[index], signals[-1].fresh // layer.stride))
        else:  # All of it counts as the window's start, which is computed at the decision.
            signals.append(Signal(width, length, length, length, 0))
    return signals


def _with_pools_split(layers: Sequence[SlidingLayer], samples: int, hop: int) -> Iterator[SlidingLayer]:
    """Pools that overlap, within a window or between windows, first pool the pieces that they share."""
    streaming = len(_shared_spans(layers, samples))
    for index, layer in enumerate(layers):
        samples = layer.length(samples)
        is_global = index == streaming and samples == 1
        if (
            layer.kind != "sum"
            and layer.dilation == 1
            and not any(layer.padding)
            and (index < streaming or is_global)
        ):
            shared = math.gcd(layer.taps, hop if is_global else layer.stride)
            piece = _largest_divisor(shared, BLOCK) if is_global else shared
            if 1 < piece < layer.taps:
                yield replace(layer, taps=piece, stride=piece, activations=())
                own = np.arange(layer.outputs)[:, None]
                stride = layer.taps if is_global else layer.stride
                yield replace(layer, sources=own, taps=layer.taps // piece, stride=stride // piece)
                hop //= layer.stride
                continue
        hop //= layer.stride
        yield layer


def _largest_divisor(number: int, most: int) -> int:
    return max(divisor for divisor in range(1, max(most, 1) + 1) if number % divisor == 0)
