"""Planes above and below a max pooling, from how far each member of a window can lead each other."""

from collections.abc import Iterator
from itertools import combinations
from math import gcd

import numpy as np

from orbital_bench.plugins.models.chain import description as d
from orbital_bench.plugins.models.chain_bounds.forms import Selection
from orbital_bench.plugins.models.chain_bounds.ranges import Ranges
from orbital_bench.plugins.models.verification.convolution import Array
from orbital_bench.plugins.models.verification.rounding import FIXED_ROUNDINGS, TINY, gamma


class Maximum:
    """The largest of two or three members."""

    def __init__(self, selection: Selection, shape: tuple[int, int]) -> None:
        self.window, self.outputs, self._shape = selection, selection.features.shape[1], shape
        times = np.arange(selection.length) * selection.stride + selection.offsets[:, None]
        self._places = selection.features[:, :, None] * shape[1] + times[:, None]

    def __call__(self, ranges: Ranges) -> tuple[Ranges, "Planes"]:
        centre, spread, slack = map(self.members, (ranges.centre, ranges.spread, ranges.slack))
        slack = slack + gamma(FIXED_ROUNDINGS) * spread + 1e-9 * np.abs(centre).max(0) + TINY
        first, second = np.array([*combinations(range(len(centre)), 2)]).T
        apart = spread[first] + spread[second]
        if ranges.forms:
            # Neighbours move together, so their difference moves less than the two do.
            signs = (np.eye(len(centre))[first] - np.eye(len(centre))[second])[:, :, None, None]
            apart = np.minimum(apart, sum(forms.reaches(self.window, signs) for forms in ranges.forms))
        reach = np.zeros((len(centre), *centre.shape))
        reach[first, second] = reach[second, first] = apart + slack[first] + slack[second]
        planes = Planes(self, centre[:, None] - centre + reach, reach)

        shares, mixed = planes.shares, [forms.mixed(self.window, planes.shares) for forms in ranges.forms]
        centre, spread, slack = ((shares * each).sum(0) for each in (centre, spread, slack))
        if mixed:
            spread = np.minimum(spread, sum(reaches for _, reaches in mixed))
        forms = tuple(forms for forms, _ in mixed)
        return Ranges(centre + planes.gap / 2, spread, slack + planes.gap / 2, forms), planes

    def members(self, signal: Array) -> Array:
        return signal.ravel()[self._places]

    def adjoint(self, members: Array) -> Array:
        return np.bincount(self._places.ravel(), members.ravel(), np.prod(self._shape)).reshape(self._shape)


class Planes:
    """A maximum is no less than any weighted mean of its members, and at most `gap` above that with `shares`."""

    def __init__(self, maximum: Maximum, leads: Array, reach: Array) -> None:
        """Member `i` exceeds member `j` by at most `leads[i, j]`, of which `reach` is the perturbation's part."""
        self._maximum, self._reach = maximum, reach.max((0, 1))
        # For two members, this is the chord of a ReLU. Any shares would be sound.
        chances = np.where(reach > 0, leads / (2 * reach), 1).clip(0, 1).prod(1)
        self.shares = chances / chances.sum(0)
        self.gap = (leads * self.shares).sum(1).max(0).clip(min=0)
        self.restart()

    def restart(self) -> None:
        self._lower_shares = self.shares

    def back(self, weights: Array) -> tuple[Array, float]:
        self._lower = weights > 0
        self._shares = np.where(self._lower, self._lower_shares, self.shares)
        return self._maximum.adjoint(weights * self._shares), np.vdot(weights.clip(max=0), self.gap)

    def follow(self, point: Array, rate: float) -> Array:
        """The planes' value at the point where the bound is reached. The lower then favours the leaders there."""
        members = self._maximum.members(point)
        mean = (self._shares * members).sum(0)
        lead = ((members - (self._lower_shares * members).sum(0)) / self._reach * 4).clip(-1, 1)
        shares = (self._lower_shares + rate * lead * (self.shares > 0)).clip(min=0)
        self._lower_shares = shares / shares.sum(0)
        return mean + np.where(self._lower, 0, self.gap)


def maxima(pool: d.Pool, shape: d.Shape) -> Iterator[Maximum]:
    """A max pooling as a chain of small ones: along the samples, then along the rows."""
    maps, rows, samples = shape
    for offsets, stride in _halved(pool.size[1], pool.stride[1]):
        length = (samples - 1 - offsets[-1]) // stride + 1
        features = np.tile(np.arange(maps * rows), (len(offsets), 1))
        yield Maximum(Selection(features, offsets, stride, length), (maps * rows, samples))
        samples = length
    for offsets, stride in _halved(pool.size[0], pool.stride[0]):
        firsts = np.arange(maps * rows).reshape(maps, rows)[:, : rows - offsets[-1] : stride]
        selection = Selection(firsts.ravel() + offsets[:, None], np.zeros_like(offsets), 1, samples)
        yield Maximum(selection, (maps * rows, samples))
        rows = firsts.shape[1]


def _halved(size: int, stride: int) -> Iterator[tuple[Array, int]]:
    """The offsets and the stride of each small pooling. A long window is the larger of its two halves."""
    if size > 3:
        half = -(-size // 2)
        unit = gcd(stride, size - half)
        yield from _halved(half, unit)
        yield np.array([0, (size - half) // unit]), stride // unit
    elif size > 1 or stride > 1:
        yield np.array([0, 0] if size == 1 else range(size)), stride
