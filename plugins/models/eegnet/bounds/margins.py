"""A quadratic under EEGNet's margin. In the notation of the comments, the network is

z = A x + bias1,   v = B ELU(z) + bias2,   margin = a · ELU(v) + constant
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

import orbital_bench as ob
from orbital_bench.plugins.models.eegnet.bounds.elu import EluChords, EluRange
from orbital_bench.plugins.models.eegnet.bounds.gram import GramBuilder
from orbital_bench.plugins.models.eegnet.fold import Folded
from orbital_bench.plugins.models.verification.balls import Ball
from orbital_bench.plugins.models.verification.convolution import Array, Convolution, SeparableConvolution
from orbital_bench.plugins.models.verification.energy import FilterEnergy, SchurTest
from orbital_bench.plugins.models.verification.rounding import FIXED_ROUNDINGS, TINY, gamma, logit_errors
from orbital_bench.plugins.models.verification.search import Minorant

# A change of v has three parts: along the chords, through the drift from them, and rounding.
# (a + b + c)² ≤ a²/p + b²/q + c²/r for any shares that add up to 1, and best if they are as a : b : c.
_ROUNDING_SHARE = 0.025
# The drift's part is bounded one layer at a time, which overstates it about this many times.
_DRIFT_EXCESS = 2


class EEGNetExpander:
    def __init__(self, weights: Folded, sizes: Folded, ball: Ball) -> None:
        self.pool1, self.pool2 = weights.pool1, weights.pool2
        self.first, self.second = _convolutions(weights)
        self.spatial, self.temporal = weights.spatial.numpy(), weights.temporal.numpy()
        self.first_sizes, self.second_sizes = _convolutions(sizes)
        self.bias1, self.bias2 = weights.bias1.numpy()[:, None], weights.bias2.numpy()[:, None]
        self.bias1_sizes, self.bias2_sizes = sizes.bias1.numpy()[:, None], sizes.bias2.numpy()[:, None]
        self.classifier, self.bias3 = weights.classifier.numpy(), weights.bias3.numpy()
        self.classes = len(self.bias3)

        # The curvature goes to the channels that feed the mixtures with most gain and most say.
        importance = np.abs(self.classifier).mean((0, 2)) @ np.square(self.second.filters).sum(2)
        peaks = np.abs(np.fft.rfft(self.first.filters, 4 * self.first.taps)).max(2)
        self.shares = ball.channel_shares(self.first.filters, importance * np.square(peaks).sum(1))
        self.first_energy = FilterEnergy(self.first.filters / np.sqrt(self.shares), self.first.padding)
        self.gram = GramBuilder(self.first_energy, weights)
        self.reach1 = ball.reach(self.first.filters)[:, None]
        # The more a mixture's drift costs in the first layer, the less of the second's curvature it gets.
        costs = self.reach1 * self.first_energy.peak_gains()
        self.mixture_shares = 1 / (costs / (costs.max() + TINY) + 0.01)
        self.second_energy = FilterEnergy(
            self.second.filters / np.sqrt(self.mixture_shares), self.second.padding
        )
        self.span = self.first.taps + self.pool1 * self.second.taps - 1
        self.radius2 = np.sqrt(ball.energy(self.shares.repeat(self.span, 1)))

        # Sums that follow a max-norm constraint count twice: it has a sum of its own.
        mixtures, channels, taps = self.first.filters.shape
        self.gamma1 = gamma(taps + 2 * channels + FIXED_ROUNDINGS)
        self.gamma2 = gamma(self.pool1 + self.second.taps + mixtures + FIXED_ROUNDINGS)

    def margins(
        self, x: Array, label: int, eps: float, changes: ob.InputChanges | None = None
    ) -> EEGNetMargins:
        return EEGNetMargins(self, x, label, eps, changes)


@dataclass(frozen=True)
class _Anchor:
    """Both layers at one point of the ball."""

    slope1: Array
    bend1: Array
    drift: Array
    """Over its share, the square of how far a secant from here can differ from the chord."""
    linear_share: float
    features: Array
    slope2: Array
    bend2: Array


class EEGNetMargins:
    """ELU lies above its tangents, so a neuron's bend counts only where it has a negative weight."""

    def __init__(
        self,
        net: EEGNetExpander,
        x: Array,
        label: int,
        eps: float,
        changes: ob.InputChanges | None,
        thorough: bool = False,
    ) -> None:
        self.net, self.label = net, label
        self.tighter = None if thorough else partial(EEGNetMargins, net, x, label, eps, changes, True)
        self.z = net.first(x) + net.bias1
        self.error1 = net.gamma1 * (net.first_sizes.upper(np.abs(x) + eps) + net.bias1_sizes) + TINY
        reach1 = (
            changes.reach(net.spatial, net.temporal, net.first.padding, thorough)
            if changes
            else eps * net.reach1
        )
        reach1 = reach1 + self.error1
        self.range1 = EluChords(self.z, reach1)
        gram = net.gram(self.range1.slope)
        self._gram_levels = SchurTest(gram.couple, gram.scales, net.second.taps)
        self._first_levels, self._second_levels = net.first_energy.start(), net.second_energy.start()

        def through_sizes(values: Array) -> Array:
            return net.second_sizes.upper(_pool(values, net.pool1))

        self.error2 = net.gamma2 * (through_sizes(1 + np.abs(self.z) + reach1) + net.bias2_sizes) + TINY
        self.both_errors = through_sizes(self.error1) + self.error2
        centre = self._second_layer(self.range1.slope * self.z + self.range1.offset)
        radius2: Array | float = eps * net.radius2
        if changes:
            starts = (np.arange(gram.length) - net.second.padding) * net.pool1 - net.first.padding
            radius2 = changes.window_norms(net.shares[:, 0], net.span).take(starts, mode="clip")
        reach2 = radius2 * gram.norms + through_sizes(self.range1.deviation) + self.both_errors
        self.range2 = EluRange(centre, reach2)

        sizes = _pool(np.abs(centre) + reach2, net.pool2)
        roundings = net.pool2 + 2 * sizes.size
        self.logit_errors = logit_errors(net.classifier, net.bias3, sizes, gamma(FIXED_ROUNDINGS), roundings)

    def minorants(self, rivals: tuple[int, ...], anchor: Array) -> list[Minorant]:
        net = self.net
        here = self._anchor(self.z + net.first(anchor) if anchor.any() else self.z)
        lowest1, lowest2, tangents = np.zeros_like(here.slope1), np.zeros_like(here.slope2), []
        for rival in rivals:
            weights = net.classifier[self.label] - net.classifier[rival]
            weights2 = _unpool(weights, net.pool2, lowest2.shape[1])
            sensitivity2 = weights2 * here.slope2
            weights1 = _unpool(net.second.adjoint(sensitivity2), net.pool1, lowest1.shape[1])
            sensitivity1 = weights1 * here.slope1
            value = np.vdot(weights, here.features) + net.bias3[self.label] - net.bias3[rival]
            value -= self.logit_errors[self.label] + self.logit_errors[rival]
            value -= np.vdot(np.abs(sensitivity1), self.error1) + np.vdot(np.abs(sensitivity2), self.error2)
            tangents.append((value, net.first.adjoint(sensitivity1)))
            lowest1, lowest2 = np.minimum(lowest1, weights1), np.minimum(lowest2, weights2)
        curvature, allowance = self._curvature(here, -lowest1 * here.bend1, -lowest2 * here.bend2, rivals)
        return [Minorant(value - allowance, gradient, curvature) for value, gradient in tangents]

    def _curvature(
        self, here: _Anchor, bends1: Array, bends2: Array, rivals: tuple[int, ...]
    ) -> tuple[Array, float]:
        """Σ bends1·Δz² + Σ bends2·Δv² is at most Σ curvature·d² plus an allowance for rounding."""
        net, length = self.net, bends1.shape[1]
        drift_weights = net.mixture_shares * self._second_levels(bends2, rivals)
        bends1 = bends1 + here.drift * _unpool(drift_weights, net.pool1, length)
        pooled = net.second.spread(self._gram_levels(bends2, rivals)) / here.linear_share
        levels = net.first.spread(net.pool1 * _unpool(pooled[None], net.pool1, length)[0])
        levels += self._first_levels(bends1, rivals) / (1 - _ROUNDING_SHARE)
        rounding = np.vdot(bends1, self.error1**2) + np.vdot(bends2, self.both_errors**2)
        return net.shares * levels, rounding / _ROUNDING_SHARE

    def _second_layer(self, h: Array) -> Array:
        return self.net.second(_pool(h, self.net.pool1)) + self.net.bias2

    def _anchor(self, z: Array) -> _Anchor:
        h, slope1, bend1 = self.range1.expand(z)
        v, pool = self._second_layer(h), self.net.pool1
        activity, slope2, bend2 = self.range2.expand(v)
        sizes = self.range1.drift(z, h)
        powers = self.net.first_energy.norms**2
        odds = _DRIFT_EXCESS * np.sqrt(
            (np.sum(powers * sizes**2) + TINY) / (np.sum(powers * self.range1.slope**2) + TINY)
        )
        linear_share = (1 - _ROUNDING_SHARE) / (1 + odds)
        bend1 = np.minimum(bend1, self.range1.sharpest_bend(z))
        bend2 = np.minimum(bend2, self.range2.sharpest_bend(v))
        # Over a pooling window, (mean of size · Δ)² ≤ (mean of size) × (mean of size · Δ²).
        drift = sizes * _unpool(_pool(sizes, pool) * (pool / (odds * linear_share)), pool, z.shape[1])
        return _Anchor(slope1, bend1, drift, linear_share, _pool(activity, self.net.pool2), slope2, bend2)


def _convolutions(weights: Folded) -> tuple[Convolution, Convolution]:
    temporal, depthwise = weights.temporal.numpy(), weights.depthwise.numpy()
    same = np.eye(len(temporal))
    return (
        SeparableConvolution(weights.spatial.numpy(), temporal, same, temporal.shape[1] // 2),
        SeparableConvolution(same, depthwise, weights.pointwise.numpy(), depthwise.shape[1] // 2),
    )


def _pool(signal: Array, size: int) -> Array:
    end = signal.shape[1] // size * size
    return signal[:, :end].reshape(len(signal), -1, size) @ np.full(size, 1 / size)


def _unpool(values: Array, size: int, length: int) -> Array:
    """The adjoint of `_pool`."""
    signal = np.zeros((len(values), length))
    signal[:, : values.shape[1] * size] = (values / size).repeat(size, 1)
    return signal
