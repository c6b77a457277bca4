"""How ShallowConvNet's kernels divide a trial, and the tables and scratch space that follow from that.

The convolution's output is cut into stretches of two hops, one to a lane, and each hop into cells. Pooling
windows are whole numbers of cells.
"""

import math
import threading
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from orbital_bench.plugins.models.kernels.linear import aligned_zeros, margin
from orbital_bench.plugins.models.kernels.vectors import LANES
from orbital_bench.plugins.models.shallow.spectra import PAIRS, POINTS

LONGEST_FILTER = POINTS - 7
"""With a longer one, too little of each transform is left to gain anything."""


class Sizes(NamedTuple):
    channels: int
    samples: int
    filters: int
    taps: int
    hop: int
    cell: int
    stretches: int
    """In each trial."""
    moments: int
    """1 for each cell's sum of squares; 2 for its sum as well."""


class Scratch(NamedTuple):
    places: Any
    """For each lane: where its input starts, how much there is, and how much of it the lane before shares;
    then the same for its cells."""
    outputs: Any
    """For each lane, how many outputs the trial still has."""
    stage: Any
    rows: Any
    halves: Any
    padded: Any
    """Like `halves`, but zero past the first hop."""
    between: Any
    spectra: Any
    packed: Any
    cells: Any


class CrossScratch(NamedTuple):
    spectra: Any
    left: Any
    rows: Any
    right: Any
    found: Any


@dataclass(frozen=True)
class Plan:
    sizes: Sizes
    window: int
    stride: int

    @property
    def length(self) -> int:
        """Of the convolution's output."""
        return self.sizes.samples - self.sizes.taps + 1

    @property
    def cells(self) -> int:
        """In each trial."""
        return self.sizes.stretches * 2 * self.sizes.hop // self.sizes.cell

    @cached_property
    def cells_of_windows(self) -> np.ndarray:
        starts = np.arange(0, self.length - self.window + 1, self.stride)
        return np.stack([starts, starts + self.window], 1) // self.sizes.cell

    @cached_property
    def windows_of_cells(self) -> np.ndarray:
        starts, stops = self.cells_of_windows.T
        return np.stack([edges.searchsorted(range(self.cells), "right") for edges in (stops, starts)], 1)

    def groups(self, trials: int) -> int:
        """How many sets of lanes it takes to hold that many trials."""
        return -(-trials * self.sizes.stretches // LANES)

    def scratch(self) -> tuple[Scratch, CrossScratch]:
        return _scratch(self.sizes, threading.get_ident())


@lru_cache(maxsize=64)
def plan_for(
    channels: int, samples: int, filters: int, taps: int, window: int, stride: int, moments: int
) -> Plan:
    room, common = POINTS - taps + 1, math.gcd(window, stride)
    # Cells of one sample add about half to the time, and a cell that does not divide the room wastes some.
    cell = min(
        (size for size in range(1, room + 1) if common % size == 0),
        key=lambda size: (1 + 0.5 / size) / (room - room % size),
    )
    hop = room - room % cell
    stretches = -(-(samples - taps + 1) // (2 * hop))
    return Plan(Sizes(channels, samples, filters, taps, hop, cell, stretches, moments), window, stride)


def mixing_weights(filters: Tensor, backward: bool = False) -> np.ndarray:
    """What `mix` needs to correlate with `(filters, channels, taps)`, or to take a gradient back through."""
    by_tap = filters.detach().permute(2, 0, 1) if backward else filters.detach().permute(2, 1, 0)
    taps, inputs, outputs = by_tap.shape
    by_tap = torch.nn.functional.pad(by_tap, (0, _mixable(outputs) - outputs))
    return (_gauss_terms(taps, backward) @ by_tap.reshape(taps, -1)).view(PAIRS, 3, inputs, -1).numpy()


def filters_from_cross(summed: Tensor, taps: int) -> Tensor:
    """The gradient of the filters, from what `cross` summed."""
    waves = _waves(taps)
    waves[[0, -1]] /= 2  # These bins are their own mirrors, and were counted twice.
    basis = torch.view_as_real(waves).float()
    return torch.einsum("pfzc,pkz->fck", summed.unflatten(2, (2, -1)), basis)


def _waves(taps: int) -> Tensor:
    turns = torch.outer(torch.arange(PAIRS), torch.arange(taps)).double() / POINTS
    return torch.exp(2j * math.pi * turns) / POINTS


@lru_cache(maxsize=16)
def _gauss_terms(taps: int, conjugate: bool) -> Tensor:
    waves = _waves(taps)
    a, b = waves.real, -waves.imag if conjugate else waves.imag
    return torch.stack([a, -a - b, b - a], 1).flatten(0, 1).float()


def _mixable(signals: int) -> int:
    return max(4, signals + signals % 2)


@lru_cache(maxsize=16)
def _scratch(sizes: Sizes, thread: int) -> tuple[Scratch, CrossScratch]:
    signals, sums = _mixable(max(sizes.channels, sizes.filters)), margin(sizes.moments * sizes.filters)
    columns = margin(2 * sizes.channels)
    # One spare bin keeps neighbouring signals out of each other's cache sets.
    spectrum = 2, POINTS + 1, LANES
    return Scratch(
        places=np.zeros((6, LANES), np.int64),
        outputs=aligned_zeros(LANES),
        stage=aligned_zeros(LANES, max(2 * POINTS, sums) + LANES),
        rows=aligned_zeros(2 * POINTS, LANES),
        halves=aligned_zeros(*spectrum),
        padded=aligned_zeros(*spectrum),
        between=aligned_zeros(*spectrum),
        spectra=aligned_zeros(signals, *spectrum),
        packed=aligned_zeros(signals, 6 * LANES),
        cells=aligned_zeros(2 * sizes.hop // sizes.cell, sums + 1, LANES),
    ), CrossScratch(
        spectra=aligned_zeros(sizes.channels, *spectrum),
        left=aligned_zeros(sizes.filters, 4 * LANES),
        rows=aligned_zeros(columns, 4 * LANES),
        right=aligned_zeros(4 * LANES, columns),
        found=aligned_zeros(sizes.filters, 2 * sizes.channels),
    )
