"""How far values can move, as linear functions of the perturbation and of earlier layers' slack."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numba
import numpy as np
from numpy.lib.stride_tricks import as_strided

from orbital_bench.plugins.models.kernels.compiling import kernel
from orbital_bench.plugins.models.verification.convolution import Array
from orbital_bench.plugins.models.verification.rounding import gamma

_UNDERFLOW = 1e-15
"""More than a float32 sum of squares can lose of a norm."""


@dataclass(frozen=True)
class Window:
    """Output `t` reads `taps` inputs from `t·stride − before` on. Beyond the ends they are zero."""

    taps: int
    stride: int
    before: int
    length: int
    padded: bool


@dataclass(frozen=True)
class Selection:
    """Member `i` of output `[f, t]` is input `[features[i, f], t·stride + offsets[i]]`."""

    features: Array
    offsets: Array
    stride: int
    length: int


@dataclass(frozen=True)
class Forms:
    """Value `[f, t]` moves by `scale[f, t] · coefficients[t, f] · u[t·step :]`, for one `u` in the unit ball.

    Only the band of `u` that a value depends on is kept. A last axis of 1 in `scale`, or a first in
    `coefficients`, holds for all times. The caller allows for the rounding of the float32 coefficients.
    """

    coefficients: Array
    scale: Array
    step: int
    length: int
    euclidean: bool = False

    @classmethod
    def independent(cls, reach: Array, length: int, euclidean: bool = False) -> Self:
        """Each value has an entry of `u` to itself."""
        return cls(np.eye(len(reach), dtype=np.float32)[None], reach, len(reach), length, euclidean)

    @property
    def width(self) -> int:
        return self.coefficients.shape[2]

    @property
    def span(self) -> int:
        """The length of `u`."""
        return (self.length - 1) * self.step + self.width

    def scaled(self, scale: Array) -> Self:
        return replace(self, scale=self.scale * scale)

    def cost(self, window: Window | Selection, outputs: int) -> tuple[int, int]:
        """The multiply-adds of `filtered` or of `mixed`, and the coefficients that it holds."""
        if isinstance(window, Selection):
            held = window.length * outputs * (self.width + int(window.offsets.max()) * self.step)
            return held * len(window.offsets) ** 2, held
        times, inputs = self._times(window), len(self.scale)
        read = (times - 1) * window.stride + window.taps
        held = times * outputs * (self.width + (window.taps - 1) * self.step) + read * inputs * self.width
        matrix = outputs * window.taps * inputs
        return times * matrix * self.width, held + matrix

    def filtered(self, matrix: Array, window: Window) -> Self:
        """After a convolution, given as an `(outputs, taps × features)` matrix."""
        times, features, width, step = self._times(window), len(self.scale), self.width, self.step
        band = self._sheared(window, times)
        starts = np.arange(window.taps) * step
        result = np.empty((times, len(matrix), starts[-1] + width), np.float32)
        strides = window.stride * features * width + window.stride * step, width, 1
        # Between two edges, the same run of taps reads `u`: one matrix product for each time.
        for left, right in pairwise(np.union1d(starts, starts + width).tolist()):
            first, last = max(0, (left - width) // step + 1), min(window.taps, left // step + 1)
            if first >= last:
                result[:, :, left:right] = 0
                continue
            shape = times, (last - first) * features, right - left
            read = as_strided(band[first * features * width + left :], shape, [4 * each for each in strides])
            np.matmul(matrix[:, first * features : last * features], read, out=result[:, :, left:right])
        scale = np.ones((len(matrix), 1))
        return replace(
            self, coefficients=result, scale=scale, step=step * window.stride, length=window.length
        )

    def mixed(self, selection: Selection, weights: Array) -> tuple[Self, Array]:
        """Sums of the members, with weights `(members, features, times)`, and how far each sum can move."""
        result, reaches = self._mix(selection, weights[None], keep=True)
        scale, step = np.ones((result.shape[1], 1)), self.step * selection.stride
        return replace(self, coefficients=result, scale=scale, step=step, length=selection.length), reaches[0]

    def reaches(self, selection: Selection, weights: Array) -> Array:
        """The second result of `mixed`, for several sets of weights."""
        return self._mix(selection, weights, keep=False)[1]

    def _times(self, window: Window) -> int:
        """One serves for all that are alike. Padding can pass for entries of `u` that nothing else reads."""
        alike = len(self.coefficients) == self.scale.shape[1] == 1
        return 1 if alike and (not window.padded or self.width <= self.step) else window.length

    def _sheared(self, window: Window, times: int) -> Array:
        """What `times` outputs read. Value `[f, t]` has `u[s]` at `(t·features + f)·width + s`."""
        features, read = len(self.scale), (times - 1) * window.stride + window.taps
        band = np.zeros((read, features * self.width + self.step), np.float32)
        rows = as_strided(band, (read, features, self.width), (band.strides[0], 4 * self.width, 4))
        coefficients, scale = self.coefficients, self.scale.T[:, :, None].astype(np.float32)
        if times == window.length:
            inside = np.clip([-window.before, read - window.before], 0, self.length)
            coefficients, scale = (
                np.broadcast_to(each, (self.length, *each.shape[1:]))[slice(*inside)]
                for each in (coefficients, scale)
            )
            rows = rows[max(0, window.before) :][: len(scale)]
        np.multiply(coefficients, scale, out=rows)
        return band.ravel()

    def _mix(self, selection: Selection, weights: Array, keep: bool) -> tuple[Array, Array]:
        alike = len(self.coefficients) == self.scale.shape[1] == weights.shape[3] == 1
        times = 1 if alike else selection.length
        read = np.arange(times) * selection.stride + selection.offsets[:, None]
        scale = np.broadcast_to(self.scale, (len(self.scale), self.length))
        weights = weights * scale[selection.features[:, :, None], read[:, None]]
        shifts, features = selection.offsets * self.step, selection.features.shape[1]
        result = np.empty((*((times, features) if keep else (1, 1)), self.width + shifts.max()), np.float32)
        sums = np.empty((times, features, len(weights)))
        weights = np.ascontiguousarray(weights.transpose(3, 2, 0, 1), np.float32)
        read %= len(self.coefficients)
        _mix(self.coefficients, read, selection.features, shifts, weights, self.euclidean, result, sums)
        norms = (np.sqrt(sums) if self.euclidean else sums).T
        return result, norms * (1 + gamma(result.shape[2] + 2)) + _UNDERFLOW


@numba.njit(fastmath={"reassoc"})  # Summing in any order lets it use vectors.
def _total(row: Array, squares: bool) -> float:
    total = np.float32(0)
    if squares:
        for s in range(len(row)):
            total += row[s] * row[s]
    else:
        for s in range(len(row)):
            total += abs(row[s])
    return total  # type: ignore[return-value]


@kernel
def _mix(
    coefficients: Array,
    read: Array,
    features: Array,
    shifts: Array,
    weights: Array,
    squares: bool,
    result: Array,
    sums: Array,
) -> None:
    times, outputs, sets, members = weights.shape
    for t in range(times):
        for f in range(outputs):
            row = result[t % result.shape[0], f % result.shape[1]]
            for each in range(sets):
                for s in range(len(row)):
                    row[s] = 0
                for i in range(members):
                    weight = weights[t, f, each, i]
                    if weight != 0:
                        source, shifted = coefficients[read[i, t], features[i, f]], row[shifts[i] :]
                        for s in range(len(source)):
                            shifted[s] += weight * source[s]
                sums[t, f, each] = _total(row, squares)
