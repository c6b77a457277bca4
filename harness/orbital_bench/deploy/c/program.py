"""A decoder's header and source."""

import math
import operator
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from orbital_bench.decoder.decoder import Decoder
from orbital_bench.decoder.offers import offers
from orbital_bench.decoder.sliding_layer import SlidingLayer
from orbital_bench.deploy.c.folding import folded, mixing_layer
from orbital_bench.deploy.c.front_end import StreamingFrontEnd
from orbital_bench.deploy.c.schedule import Schedule, stride_of
from orbital_bench.deploy.c.writing import render
from orbital_bench.deploy.causal import causal_front_end
from orbital_bench.errors import InputError

SHORTEST_USUAL_HOP = 0.05
"""In seconds. Without it, a decoder with no stride would decide at every sample."""
LONGEST_HOP = 1_000_000
TAKEN_PREFIXES = {"math", "string", "stdio"}
"""Files of these names would hide the standard headers that the export includes."""


@dataclass(frozen=True)
class CProgram:
    prefix: str
    channels: tuple[str, ...]
    classes: tuple[str, ...]
    rate: float
    samples: int
    hop: int
    """Like `rate` and `samples`, of the samples that are pushed: before any resampling."""
    front_end: StreamingFrontEnd
    schedule: Schedule

    @cached_property
    def header(self) -> str:
        return render("decoder.h", program=self, front_end=self.front_end)

    @cached_property
    def source(self) -> str:
        return render("decoder.c", program=self, front_end=self.front_end)


def c_program(decoder: Decoder, hop: int | None = None, prefix: str = "decoder") -> CProgram:
    """`hop` is by default the smallest that fits and lasts at least 50 ms."""
    if not re.fullmatch(r"[A-Za-z]\w{0,39}", prefix, re.ASCII) or prefix.lower() in TAKEN_PREFIXES:
        raise InputError(
            f"prefix {prefix!r}: give up to 40 ASCII letters, digits and underscores, with a letter first, "
            f"and none of {', '.join(sorted(TAKEN_PREFIXES))}"
        )
    own, rate = causal_front_end(decoder)
    front_end, layout = StreamingFrontEnd.of(own, rate, decoder.layout.rate), decoder.layout
    mixing = [mixing_layer(np.array(own.mixing.matrix))] if own.mixing else []
    layers = folded([*mixing, *_sliding_layers(decoder)])
    stride = stride_of(layers, layout.samples)
    hop = _fitting_hop(hop, front_end.down * stride // math.gcd(front_end.up, stride), rate)
    schedule = Schedule.of(layers, len(layout.channels), layout.samples, hop * front_end.up // front_end.down)
    samples = -(-layout.samples * front_end.down // front_end.up)
    return CProgram(prefix, layout.channels, layout.classes, rate, samples, hop, front_end, schedule)


def _sliding_layers(decoder: Decoder) -> list[SlidingLayer]:
    if any(compressor.quantises for compressor in decoder.rebuilt_by):
        raise InputError(
            "C computes in float32, and this decoder is quantised; export the variant that it is from"
        )
    shape = 2, len(decoder.channels), decoder.layout.samples
    example = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(
        next(decoder.net.parameters())
    )
    layers = next(offers("sliding_layers", decoder.net, example=example))
    if not all(
        np.isfinite(values).all()
        for one in layers
        for values in (one.weights, one.bias)
        if values is not None
    ):
        raise InputError("this decoder has weights that are NaN or infinite; train it again")
    return layers


def _fitting_hop(hop: int | None, stride: int, rate: float) -> int:
    if hop is None:
        return stride * math.ceil(SHORTEST_USUAL_HOP * rate / stride)
    if not isinstance(hop, int | np.integer) or not 0 < hop <= LONGEST_HOP:
        raise InputError(f"hop {hop}: give a whole number of samples, from {stride} to {LONGEST_HOP:,}")
    if hop % stride:
        nearest = " or ".join(str(stride * count) for count in (hop // stride, hop // stride + 1) if count)
        raise InputError(
            f"hop {hop}: windows share their work only if it is a multiple of this decoder's stride, "
            f"{stride} samples; choose {nearest}"
        )
    return operator.index(hop)
