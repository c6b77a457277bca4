"""Lines above and below an activation, over the range of each input."""

from dataclasses import dataclass

import numpy as np
import torch

from orbital_bench.plugins.models.chain import description as d
from orbital_bench.plugins.models.chain_bounds.ranges import Ranges
from orbital_bench.plugins.models.verification.convolution import Array
from orbital_bench.plugins.models.verification.rounding import FIXED_ROUNDINGS, TINY, gamma

_PIECES = 8


@dataclass(frozen=True)
class Curve:
    """Between its `kinks`, the second derivative lies from `−concavity` to `convexity`."""

    kinks: tuple[float, ...] = ()
    concavity: float = 0.0
    convexity: float = 0.0
    rising: bool = False


def curve_of(layer: d.Activation) -> Curve | None:
    """None for an unknown kind. The logarithm's concavity is relative: it falls with the square of the input."""
    alpha = layer.parameter
    limits = tuple(limit for limit in (layer.low, layer.high) if np.isfinite(limit))
    return {
        "elu": Curve((0,), max(-alpha, 0), max(alpha, 0), rising=alpha >= 0),
        "leaky_relu": Curve((0,), rising=alpha >= 0),
        "prelu": Curve((0,), rising=layer.weight is not None and bool((layer.weight >= 0).all())),
        "gelu": Curve((), 0.11, 0.8),
        "gelu_tanh": Curve((), 0.11, 0.8),
        "selu": Curve((0,), 0, 1.76, rising=True),
        "silu": Curve((), 0.04, 0.5),
        "mish": Curve((), 0.08, 0.65),
        "hardswish": Curve((-3, 3), 0, 0.34),
        "softplus": Curve((), 0, 0.25, rising=True),
        "tanh": Curve((), 0.77, 0.77, rising=True),
        "sigmoid": Curve((), 0.1, 0.1, rising=True),
        "abs": Curve((0,)),
        "square": Curve((), 0, 2),
        "clamp": Curve(limits, rising=True),
        "log": Curve(limits, 1, 0, rising=layer.low > TINY),
    }.get(layer.kind)


class Lines:
    """One activation on one trial. It is known at a few points of each range, and bends little between them."""

    def __init__(self, points: Array, values: Array, below: Array, above: Array) -> None:
        """The output lies at most `below` under the straight pieces through the points, and `above` over them."""
        self._points, self._values, self._below, self._above = points, values, below, above
        self._width = points[-1] - points[0] + TINY
        self.slope = (values[-1] - values[0]) / self._width
        self.least, self.most = self._offsets(self.slope)
        self.restart()

    def restart(self) -> None:
        self._slopes = np.stack([self.slope, self.slope])

    def back(self, weights: Array) -> tuple[Array, float]:
        self._lower = weights > 0
        self._slope = np.where(self._lower, *self._slopes)
        self._offset = np.where(self._lower, *self._offsets(self._slope))
        return weights * self._slope, np.vdot(weights, self._offset)

    def follow(self, point: Array, rate: float) -> Array:
        """The lines' value at the point where the bound is reached. They then turn to fit better there."""
        sign = np.where(self._lower, 1, -1)
        heights = sign * (self._values - self._slope * self._points)
        touch = np.take_along_axis(self._points, heights.argmin(0)[None], 0)[0]
        # A chord is the best line on its side already.
        ends = sign * (self._values[0] - self.slope * self._points[0])
        bulge = ends - (sign * (self._values - self.slope * self._points)).min(0)
        turn = sign * rate * 4 * bulge / self._width * ((point - touch) / self._width).clip(-0.25, 0.25) * 4
        self._slopes += turn * np.stack([self._lower, ~self._lower])
        return self._slope * point + self._offset

    def _offsets(self, slope: Array) -> tuple[Array, Array]:
        offsets, rounding = self._values - slope * self._points, 1e-12 * np.abs(slope * self._points).max(0)
        return offsets.min(0) - self._below - rounding, offsets.max(0) + self._above + rounding


class Activation:
    def __init__(self, layer: d.Activation, curve: Curve, maps: int) -> None:
        self._layer, self._curve, self._maps = layer, curve, maps

    def __call__(self, ranges: Ranges) -> tuple[Ranges, Lines]:
        layer, curve = self._layer, self._curve
        low, high = ranges.centre - ranges.reach, ranges.centre + ranges.reach
        pieces = _PIECES if curve.concavity or curve.convexity else 1
        grid = np.linspace(low, high, pieces + 1)
        points = np.stack([*grid[:-1], *(np.clip(kink, low, high) for kink in curve.kinks), high])
        values = (
            layer(torch.from_numpy(points).reshape(len(points), self._maps, -1)).numpy().reshape(points.shape)
        )

        sag = np.square((high - low) / pieces) / 8
        # `exp(x) − 1`, `x (1 + erf x)` and the like are off by a share of their parts, not of their result.
        parts = np.abs(values).max(0) + ranges.size + 1 + abs(layer.parameter)
        error = gamma(FIXED_ROUNDINGS) * parts
        if layer.kind == "log":
            least = np.minimum(np.maximum(low, layer.low), layer.high)
            sag = np.where(least > TINY, sag / np.square(least), np.inf)
            # Near the floor, the pieces are steep. But no value lies above the last.
            above = np.minimum(sag, values[-1] - values[0])
            lines = Lines(points, values, np.where(least > TINY, error, np.inf), above + error)
        else:
            lines = Lines(points, values, curve.convexity * sag + error, curve.concavity * sag + error)
        shift, gap = (lines.most + lines.least) / 2, (lines.most - lines.least) / 2
        return ranges.scaled(lines.slope, shift, gap), lines
