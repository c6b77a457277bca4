"""Moving standardisation of one trial, as a linear map of its frame's change and a bound on the rest.

With `u` that change, `W` the average, `e = u − W u` and `σ` the divisor, the window `y` moves by

    e/σ − y ℓ + remainder,    where ℓ = W(centred · e)/σ²

Its main part is the same with `u` for `e`, since a filtered change has next to no mean.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from scipy.ndimage import uniform_filter1d

from orbital_bench.compiling import compiled
from orbital_bench.data import signals
from orbital_bench.robustness.electrodes.filter_bounds import RAISED, Array, FilterBounds
from orbital_bench.robustness.electrodes.prepared import Prepared

FLOOR = signals.DEVIATION_FLOOR
STEADY = 0.5
"""Where the divisor may move by more than this share, or meet its floor, all of the change is remainder."""


@dataclass(frozen=True)
class Average:
    """The moving average of a frame, or without a `decay` the plain one over the first block."""

    shares: Array
    """What turns a sum into a mean at each sample. Zero outside the run, or the block."""
    decay: float | None

    def __call__(self, values: Array) -> Array:
        if self.decay is None:
            return (values @ self.shares)[..., None] * (self.shares > 0)
        return self.shares * scipy.signal.lfilter([1.0], [1.0, -self.decay], values)

    def adjoint(self, values: Array) -> Array:
        if self.decay is None:
            return self(values)
        return scipy.signal.lfilter([1.0], [1.0, -self.decay], (self.shares * values)[..., ::-1])[..., ::-1]

    def of_products(self, within: Array, cuts: Array) -> Array:
        """A bound, from `FilterBounds.products`. A decayed sum is a blend of plain sums that end there."""
        if self.decay is None:
            return self.shares * (within.sum(1) + cuts[:, -1])[:, None]
        return self(within + (1 - self.decay) * np.pad(cuts[:, :-1], ((0, 0), (1, 0)))) + self.shares * cuts

    def of_sums(self, sums: Array) -> Array:
        """A bound, from one on the plain sum over any stretch up to each sample."""
        return self.shares * (sums[-1] if self.decay is None else sums)


class ScalingBounds:
    """For the samples `own` of a frame, which one `Average` standardises. The arrays cover only those."""

    def __init__(
        self, average: Average, own: slice, centred: Array, variance: Array, filter: FilterBounds, eps: float
    ) -> None:
        self.average, self.own, self.centred = average, own, centred
        deviation = np.sqrt(variance[:, own])
        divisor = np.maximum(deviation, FLOOR)
        self.values = centred[:, own] / divisor
        sizes = np.abs(self.values)

        # Bounds on |W u|, on its root mean square, and on that of `e`, which the deviation cannot outrun.
        sums = filter.sums if average.decay is None else filter.decayed_sums(average.decay)
        mean = eps * np.minimum(average.of_sums(sums), average(filter.box))
        drift = np.sqrt(average(mean**2))[own]
        stir = (
            eps * np.sqrt(np.minimum(average.of_sums(filter.energies), average(filter.box**2)))[own] + drift
        )
        numerator = (eps * filter.box + mean)[own]

        steady = (deviation - stir > FLOOR) & (stir < STEADY * deviation)
        self.inverse = steady / divisor
        swing = stir * self.inverse
        # Bounds on |ℓ|, and on the share by which the divisor moves.
        relative = swing
        if filter.norm == "linf":
            products = eps * average.of_products(*filter.products(centred))[:, own]
            relative = np.minimum(swing, (products * self.inverse + drift) * self.inverse)
        moved = np.minimum(relative + np.square(swing) / 2, swing)
        self.remainder = (numerator * self.inverse * moved + sizes * np.square(swing)) / (1 - swing)
        if not steady.all():
            lowest, highest = np.maximum(deviation - stir, FLOOR), np.maximum(deviation + stir, FLOOR)
            anywhere = numerator / lowest + sizes * np.maximum(divisor / lowest - 1, 1 - divisor / highest)
            # A sample is part of its own variance, which caps its standardised value.
            anywhere = np.minimum(anywhere, sizes + average.shares[own] ** -0.5)
            self.remainder = np.where(steady, self.remainder, anywhere)
        self.of_mean = (mean[own] + sizes * drift) * self.inverse
        """How far the linear map is from its main part."""
        self.of_gain = sizes * relative
        """How far the main part is from `u/σ`."""
        self.pull = np.where(steady, relative * deviation, stir) * deviation
        """A bound on `W(centred · u)`, which is the main part's `ℓ` times the variance."""
        self.steps = np.zeros(deviation.shape)
        """And on how far that is from its value a sample earlier. The first says nothing."""
        if average.decay is not None:
            news = np.abs(centred[:, own]) * (eps * filter.box[own])
            self.steps[:, 1:] = average.shares[own][1:] * (news[:, 1:] + self.pull[:, :-1])

    def main(self, frame: Array) -> Array:
        relative = self.average(self.centred * frame)[:, self.own] * self.inverse
        return (frame[:, self.own] - self.values * relative) * self.inverse

    def adjoint(self, gradient: Array) -> Array:
        """Of the whole linear map."""
        direct = gradient * self.inverse
        shared = self.centred * self.average.adjoint(self._framed(-direct * self.values * self.inverse))
        direct = self._framed(direct)
        # The first block's distances from its mean sum to zero, so that mean does not move its variance.
        return (
            direct + shared - self.average.adjoint(direct if self.average.decay is None else direct + shared)
        )

    def curvature(self, weights: Array) -> Array:
        """Weights on the squares of the frame, which give no less than these on those of the main part."""
        weights, inverse = self._framed(weights), self._framed(self.inverse)
        shares, decay = self.average.shares, self.average.decay
        if decay is not None:
            # Nearly the debt at which a sample of average weight has no cross term.
            debts = 0.8 * np.mean((weights * shares * np.square(np.square(inverse)))[:, self.own], 1)
            stop = self.own.stop
            return _riccati(weights, inverse, self.centred, self._splits, shares, decay, debts, stop)
        # The divisor adds (p·u)(q·u), whose largest eigenvalue is (|p| |q| + p·q) / 2.
        p, coupling = shares * self.centred, self.centred * inverse**3
        q = np.sum(weights * coupling**2, 1, keepdims=True) * p - 2 * weights * inverse * coupling
        largest = (np.linalg.norm(p, axis=1) * np.linalg.norm(q, axis=1) * RAISED + np.sum(p * q, 1)) / 2
        return weights * inverse**2 + np.outer(largest, shares > 0)

    @cached_property
    def _splits(self) -> Array:
        """For `_riccati`: a smooth size of the signal, times about how large `n` gets for `u` of size 1."""
        sizes = np.sqrt(uniform_filter1d(np.square(self.centred), 65).clip(min=1e-100))
        return 0.55 * sizes * scipy.signal.lfilter([1.0], [1.0, -(self.average.decay or 0)], sizes)

    def _framed(self, values: Array) -> Array:
        frame = np.zeros(self.centred.shape)
        frame[:, self.own] = values
        return frame


@compiled
def _riccati(
    weights: Array,
    inverse: Array,
    centred: Array,
    splits: Array,
    shares: Array,
    decay: float,
    debts: Array,
    stop: int,
) -> Array:
    """The curvature for a moving average, by completing a square at each sample, from the last one back.

    Let `n` be the decayed sum of `centred · u` so far. The later terms exceed their share of the curvature
    by at most `debt · n²`. Each sample's cross term with `n` is split between its own weight and that debt.
    Any positive split is sound, and so is any debt to begin with. The divisor mostly damps a change, which
    Cauchy-Schwarz could not see.
    """
    curvature = np.zeros_like(weights)
    for t in range(stop - 1, -1, -1):
        for channel, debt in enumerate(debts):
            weight, own, distance = weights[channel, t], inverse[channel, t], centred[channel, t]
            coupling, square = shares[t] * own**3, distance * distance
            direct = own - coupling * square
            cross, split = abs(debt - weight * direct * coupling), splits[channel, t]
            curvature[channel, t] = weight * direct**2 + debt * square + cross * split
            debts[channel] = decay**2 * (debt + square * (weight * coupling**2 + cross / split))
    return curvature


def parts_of(prepared: Prepared, row: int, filter: FilterBounds, eps: float) -> list[ScalingBounds]:
    """For the part of a trial's window in the first block, and for the part after it, where it has them."""
    origin, frame, samples = prepared.origins[row], prepared.span.frame, prepared.x.shape[2]
    run, chain, channels = origin.recorded.filtered, origin.recorded.preprocessing, list(origin.channels)
    first, lead = origin.onset + frame.start, -frame.start
    start, total, squares = prepared.histories[row]
    signal = run[channels, start : first + len(frame)]
    in_block = min(max(chain.block - origin.onset, 0), samples)

    def framed(values: Array) -> Array:
        result = np.zeros((*values.shape[:-1], len(frame)))
        result[..., start - first :][..., : values.shape[-1]] = values
        return result

    parts = []
    if in_block:
        block = run[channels, : chain.block]
        centred = signal[:, : chain.block - start] - block.mean(1, keepdims=True)
        average = Average(framed(np.full(centred.shape[1], 1 / block.shape[1])), None)
        variance = block.var(1, keepdims=True).repeat(len(frame), 1)
        parts.append(
            ScalingBounds(average, slice(lead, lead + in_block), framed(centred), variance, filter, eps)
        )
    if in_block < samples:
        history = (
            signals.History(start, np.take(total, channels), np.take(squares, channels)) if start else None
        )
        stop = origin.onset + samples
        centred, variance = map(
            framed, signals.moving_moments(signal[:, : stop - start], chain.factor, history)
        )
        average = Average(framed(1 / signals.total_weights(start, stop, chain.factor)), 1 - chain.factor)
        parts.append(
            ScalingBounds(average, slice(lead + in_block, lead + samples), centred, variance, filter, eps)
        )
    return parts
