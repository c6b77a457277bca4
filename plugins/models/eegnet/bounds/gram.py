"""The inner products between the input gradients of EEGNet's second-layer neurons, at one trial.

With S the slopes of the first ELU's chords, they form the banded matrix B S (A Aᵀ) S Bᵀ. It is built from
the inside out, in float32, from factors scaled so that no entry exceeds 1. Rounding is then one absolute
allowance.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from orbital_bench.plugins.models.eegnet.fold import Folded
from orbital_bench.plugins.models.kernels.compiling import inline, kernel
from orbital_bench.plugins.models.kernels.linear import aligned_zeros, margin, product
from orbital_bench.plugins.models.kernels.vectors import LANES, fma, load, splat, store, where
from orbital_bench.plugins.models.verification.convolution import Array
from orbital_bench.plugins.models.verification.energy import FilterEnergy
from orbital_bench.plugins.models.verification.rounding import FIXED_ROUNDINGS, TINY, gamma

_REGISTERS = 6
_BLOCK = _REGISTERS * LANES
# Smaller slopes count as zero, since their products would be subnormal, and slow.
_FLAT = 2.0**-24


def gram_lags(taps1: int, pool: int, taps2: int) -> int:
    """Neurons this many steps apart, or more, share no input."""
    return (taps1 + pool - 2) // pool + taps2


@dataclass(frozen=True)
class Gram:
    table: Array
    """`[block, lag, h, g, place]`, where a block and a place in it make a step q. Times both filters' scales,
    it is no less than |gradient of (g, q) · gradient of (h, q + lag)|."""
    scales: Array
    length: int

    @property
    def norms(self) -> Array:
        """No less than the ℓ2 norm of each neuron's gradient."""
        squares = np.hstack(list(np.einsum("bggq->bgq", self.table[:, 0])))[: len(self.scales), : self.length]
        return self.scales * np.sqrt(squares, dtype=np.float64)

    def couple(self, values: Array) -> Array:
        """No less than the product of the table's matrix with non-negative `values`."""
        (blocks, lags), peak = self.table.shape[:2], values.max() + TINY
        given, out = aligned_zeros(2, len(values), blocks * _BLOCK + margin(lags))
        given[:, : self.length] = values / peak + 1e-9  # Clear of underflow.
        _multiply(self.table, given, out)
        rounding = gamma(4 * lags * len(values) + FIXED_ROUNDINGS)
        return out[:, : self.length].astype(np.float64) * (peak * (1 + rounding))


class GramBuilder:
    def __init__(self, first: FilterEnergy, weights: Folded) -> None:
        depthwise, self.pool = weights.depthwise.numpy(), weights.pool1
        gains = np.abs(depthwise).sum(1, keepdims=True) + TINY
        pointwise = weights.pointwise.numpy() * (gains * first.norms).T
        self.scales = np.abs(pointwise).sum(1, keepdims=True) + TINY
        self.depthwise = (depthwise / gains).astype(np.float32)
        self.pointwise = (pointwise / self.scales).astype(np.float32)
        mixtures, taps = depthwise.shape
        self.lags = gram_lags(first.unit.taps, self.pool, taps)
        self.reach = self.lags - taps
        padding = self.pool * (self.reach + 1) - first.unit.taps
        overlaps = np.pad(first.unit.overlaps, ((0, 0), (0, 0), (padding, padding)))
        self.overlaps = np.ascontiguousarray(overlaps, np.float32)
        self.allowance = np.float32(gamma(2 * (self.pool + taps + mixtures) + FIXED_ROUNDINGS))

    def __call__(self, slopes: Array) -> Gram:
        (filters, mixtures), taps = self.pointwise.shape, self.depthwise.shape[1]
        pooled = slopes.shape[1] // self.pool
        length = pooled + 1 - taps % 2
        width, side = -(-length // _BLOCK) * _BLOCK, max(filters, mixtures)

        edge = margin(self.lags)
        phases = aligned_zeros(mixtures, self.pool, edge + width + edge)
        windows = slopes[:, : pooled * self.pool].reshape(mixtures, pooled, self.pool).transpose(0, 2, 1)
        phases[..., edge : edge + pooled] = (windows >= _FLAT) * windows / self.pool
        table = torch.empty(width // _BLOCK, self.lags, side, side, _BLOCK, dtype=torch.float32).numpy()
        pairs, half_filtered = (
            aligned_zeros(2 * self.reach + 1, _BLOCK),
            aligned_zeros(self.lags, edge + width + edge),
        )
        _fill_depthwise(self.overlaps, phases, self.depthwise, pairs, half_filtered, table)
        _mix_in_place(self.pointwise, self.allowance, aligned_zeros(2, filters, side, 3 * LANES), table)
        return Gram(table, self.scales, length)


@inline
def _pool_pair(overlaps: Any, early: Any, late: Any, step: int, pairs: Any) -> None:
    """`pairs[reach + m]`: one mixture's pooled steps from `step - m` with another's from `step`."""
    pool, reach = len(early), len(pairs) // 2
    for row in range(len(pairs)):
        summed = splat(0, _REGISTERS)
        for i in range(pool):
            inner = splat(0, _REGISTERS)
            for j in range(pool):
                overlap = overlaps[pool * (row + 1) - 1 + j - i]
                inner = fma(overlap, load(late, (j, step), _REGISTERS), inner)
            summed = fma(inner, load(early, (i, step + reach - row), _REGISTERS), summed)
        store(pairs, (row, 0), summed)


@kernel
def _fill_depthwise(overlaps: Any, phases: Any, taps: Any, pairs: Any, half: Any, table: Any) -> None:
    """The matrix as it stands before the pointwise convolution, as `table[block, lag, early, late]`.

    Each side is filtered while the other's step is held fixed. That runs across rows, so loads are aligned.
    """
    (mixtures, count), lags, reach = taps.shape, len(half), len(pairs) // 2
    width, edge = len(table) * _BLOCK, margin(lags)
    for f in range(mixtures):
        for g in range(mixtures):
            for step in range(edge, edge + width, _BLOCK):
                _pool_pair(overlaps[f, g], phases[f], phases[g], step, pairs)
                for lag in range(lags):
                    summed = splat(0, _REGISTERS)
                    for k in range(max(lag - reach, 0), min(lag + reach + 1, count)):
                        summed = fma(taps[f, k], load(pairs, (reach + lag - k, 0), _REGISTERS), summed)
                    store(half, (lag, step + count // 2 - lag), summed)
            for q in range(0, width, _BLOCK):
                for lag in range(lags):
                    summed = splat(0, _REGISTERS)
                    for k in range(min(lags - lag, count)):
                        summed = fma(taps[g, k], load(half, (lag + k, edge + q), _REGISTERS), summed)
                    store(table, (q // _BLOCK, lag, f, g, 0), summed)


@kernel
def _mix_in_place(pointwise: Any, allowance: Any, scratch: Any, table: Any) -> None:
    """Apply the pointwise convolution to both sides, and keep an upper bound on each entry's size."""
    filters, mixtures = pointwise.shape
    for block in range(len(table)):
        for lag in range(table.shape[1]):
            entries = table[block, lag]
            for q in range(0, _BLOCK, 3 * LANES):
                for f in range(mixtures):
                    product(pointwise, entries[f, :, q:], scratch[0, :, f])
                for h in range(filters):
                    product(pointwise, scratch[0, h], scratch[1, :, 0])
                    for g in range(filters):
                        mixed = load(scratch, (1, g, 0, 0), 3)
                        store(entries, (h, g, q), where(mixed < 0, allowance - mixed, allowance + mixed))


@kernel
def _multiply(table: Any, given: Any, out: Any) -> None:
    """Add the product with the symmetric matrix of which `table` is one half."""
    for block in range(len(table)):
        q = block * _BLOCK
        for lag in range(table.shape[1]):
            for h in range(len(given)):
                late, summed = load(given, (h, q + lag), _REGISTERS), splat(0, _REGISTERS)
                for g in range(len(given)):
                    entries = load(table, (block, lag, h, g, 0), _REGISTERS)
                    summed = fma(entries, load(given, (g, q), _REGISTERS), summed)
                    if lag > 0:
                        store(out, (g, q), fma(entries, late, load(out, (g, q), _REGISTERS)))
                store(out, (h, q + lag), summed + load(out, (h, q + lag), _REGISTERS))
