"""Filtering many channels into many signals by 64-point Fourier transforms, with one stretch of time a lane.

Every lane does the same arithmetic and none reads another, so a result does not depend on its lane.

A real filter acts on the real and imaginary parts of a signal separately, so the two halves of a stretch
ride in one complex transform. Spectra are `(signals, real or imaginary, bins, LANES)`.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from orbital_bench.plugins.models.kernels.compiling import helper, inline
from orbital_bench.plugins.models.kernels.linear import product
from orbital_bench.plugins.models.kernels.prefetch import fetch
from orbital_bench.plugins.models.kernels.vectors import (
    LANES,
    fma,
    join,
    load,
    load_first,
    load_spaced,
    part,
    splat,
    store,
    store_first,
    store_spaced,
    transposed,
)

POINTS = 64
PAIRS = POINTS // 2 + 1
"""A bin and its mirror image share their weights."""

_ANGLES = -2 * np.pi / POINTS * np.outer(range(8), range(8)).ravel()
_COSINES, _SINES = np.cos(_ANGLES).astype(np.float32), np.sin(_ANGLES).astype(np.float32)
_ROOT = math.sqrt(0.5)
_EIGHTHS = np.array([1, _ROOT, 1, _ROOT, 1, _ROOT, -1, -_ROOT], np.float32)


@cache
def _spreading(count: int) -> Any:
    """A function that fills one register with each of `count` neighbouring numbers."""
    if count == 1:
        return inline(lambda numbers, at: splat(numbers[np.uint64(at)], 1))
    half = count // 2
    first, rest = _spreading(half), _spreading(count - half)
    return inline(lambda numbers, at: join(first(numbers, at), rest(numbers, at + half)))


_four, _eight = _spreading(4), _spreading(8)


@helper
def gather(source: Any, offset: int, starts: Any, counts: Any, length: int, stage: Any, rows: Any) -> None:
    """`rows[t, lane] = source[offset + starts[lane] + t]` up to `length`, and zero from `counts[lane]` on."""
    for lane in range(LANES):
        start, count = offset + starts[lane], counts[lane]
        for t in range(0, length, LANES):
            store(stage, (lane, t), load_first(source, start + t, 1, count - t))
    for t in range(0, length, LANES):
        store(rows, (t, 0), transposed(load_spaced(stage, t, LANES, stage.shape[1])))


@helper
def scatter(
    target: Any, offset: int, starts: Any, counts: Any, shared: Any, length: int, stage: Any, rows: Any
) -> None:
    """The reverse of `gather`. A lane's first `shared[lane]` values add to those that are there."""
    for t in range(0, length, LANES):
        store_spaced(stage, t, transposed(load(rows, (t, 0), LANES)), stage.shape[1])
    for lane in range(LANES):
        start, count, overlap = offset + starts[lane], counts[lane], shared[lane]
        for t in range(0, count, LANES):
            values = load(stage, (lane, t), 1)
            if t < overlap:
                values += load_first(target, start + t, 1, overlap - t)
            store_first(target, start + t, values, count - t)


@inline
def _dft4(real: Any, imaginary: Any, at: int) -> Any:
    """Of every sixteenth row from `at`."""
    re, im = load_spaced(real, at, 4, 16 * LANES), load_spaced(imaginary, at, 4, 16 * LANES)
    ar, ai = part(re, 0, 2) + part(re, 2, 2), part(im, 0, 2) + part(im, 2, 2)
    br, bi = part(re, 0, 2) - part(re, 2, 2), part(im, 0, 2) - part(im, 2, 2)
    pr, qr = join(part(ar, 0, 1), part(br, 0, 1)), join(part(ar, 1, 1), part(bi, 1, 1))
    pi, qi = join(part(ai, 0, 1), part(bi, 0, 1)), join(part(ai, 1, 1), part(br, 1, 1) * -1.0)
    return join(pr + qr, pr - qr), join(pi + qi, pi - qi)


@inline
def _dft8(real: Any, imaginary: Any, row: int) -> Any:
    """Of every eighth row from `row`."""
    er, ei = _dft4(real, imaginary, row * LANES)
    re, im = _dft4(real, imaginary, (row + 8) * LANES)
    # The odd half turns by 0, 1, 2 and 3 eighths. `_EIGHTHS` holds the remaining factors.
    r1, i1, r3, i3 = part(re, 1, 1), part(im, 1, 1), part(re, 3, 1), part(im, 3, 1)
    tr = join(join(part(re, 0, 1), r1 + i1), join(part(im, 2, 1), i3 - r3))
    ti = join(join(part(im, 0, 1), i1 - r1), join(part(re, 2, 1), r3 + i3))
    sr, si = _four(_EIGHTHS, 0), _four(_EIGHTHS, 4)
    return join(fma(tr, sr, er), fma(tr, sr * -1.0, er)), join(fma(ti, si, ei), fma(ti, si * -1.0, ei))


@helper
def transform(real: Any, imaginary: Any, between: Any, out_real: Any, out_imaginary: Any) -> None:
    """The DFT of `POINTS` rows, as 8 × 8. With both pairs of parts exchanged, `POINTS` times its inverse."""
    for row in range(8):
        re, im = _dft8(real, imaginary, row)
        cosine, sine = _eight(_COSINES, 8 * row), _eight(_SINES, 8 * row)
        store(between, (0, 8 * row, 0), fma(re, cosine, im * sine * -1.0))
        store(between, (1, 8 * row, 0), fma(re, sine, im * cosine))
    for row in range(8):
        re, im = _dft8(between[0], between[1], row)
        store_spaced(out_real, row * LANES, re, 8 * LANES)
        store_spaced(out_imaginary, row * LANES, im, 8 * LANES)


@inline
def _paired(spectra: Any, signal: int, pair: int) -> Any:
    """The real parts of a bin and its mirror, then the imaginary.

    The mirror's weights are conjugate, which is the same as exchanging its parts before and after.
    """
    mirror = -pair % POINTS
    return (
        join(load(spectra, (signal, 0, pair, 0), 1), load(spectra, (signal, 1, mirror, 0), 1)),
        join(load(spectra, (signal, 1, pair, 0), 1), load(spectra, (signal, 0, mirror, 0), 1)),
    )


def _mixing(rows: int) -> Any:
    """A function that makes that many outputs of a bin (`a`) and its mirror (`b`), in sixteen registers."""
    spread = _spreading(rows)

    @inline
    def summed(weights: Any, packed: Any, term: int, first: int, a: Any, b: Any) -> Any:
        inputs, outputs = weights.shape[1:]
        numbers = weights[term, 0]
        for signal in range(inputs):
            w = spread(numbers, signal * outputs + first)
            a = fma(w, load(packed, (signal, 2 * term * LANES), 1), a)
            b = fma(w, load(packed, (signal, (2 * term + 1) * LANES), 1), b)
        return a, b

    @inline
    def block(weights: Any, packed: Any, spectra: Any, pair: int, first: int) -> None:
        mirror, step = -pair % POINTS, spectra[0].size
        a, b = summed(weights, packed, 0, first, splat(0, rows), splat(0, rows))
        for side in range(2):
            own, mirrored = summed(weights, packed, 1 + side, first, a, b)
            store_spaced(spectra, (first, side, pair, 0), own, step)
            store_spaced(spectra, (first, 1 - side, mirror, 0), mirrored, step)

    return block


_mix_six, _mix_four = _mixing(6), _mixing(4)


@inline
def _start_of(array: Any) -> Any:
    """Its address and cache lines, up to 256 KiB. More would push the spectra out of the cache."""
    return np.intp(array.ctypes.data), min(array.size // 16, 4096)


@helper
def mix(weights: Any, packed: Any, spectra: Any, signals: Any, trials: Any) -> None:
    """Multiply each bin by its complex matrix, in place, with three real products rather than four.

    `weights` is `(PAIRS, 3, inputs, outputs)`: for `a + ib`, the terms `a`, `-a - b` and `b - a`. The number
    of outputs is even, and at least four. `signals` and `trials` are only fetched, for whatever comes next.
    """
    inputs, outputs = weights.shape[2:]
    blocks = -(-outputs // 6)
    for pair in range(PAIRS):
        for signal in range(inputs):
            re, im = _paired(spectra, signal, pair)
            store(packed, (signal, 0), join(re + im, join(im, re)))
        first = 0
        for block in range(blocks):
            fetch(_start_of(signals), pair * blocks + block, PAIRS * blocks)
            fetch(_start_of(trials), pair * blocks + block, PAIRS * blocks)
            if outputs - first == 4 * (blocks - block):
                _mix_four(weights[pair], packed, spectra, pair, first)
                first += 4
            else:
                _mix_six(weights[pair], packed, spectra, pair, first)
                first += 6


@helper
def cross(outputs: Any, inputs: Any, left: Any, rows: Any, right: Any, found: Any, summed: Any) -> None:
    """Add, over all lanes, each output's spectrum times each input's conjugate.

    `summed` is `(PAIRS, outputs, real parts then imaginary parts)`.
    """
    count = summed.shape[2] // 2
    for pair in range(PAIRS):
        for signal in range(len(left)):
            re, im = _paired(outputs, signal, pair)
            store(left, (signal, 0), join(re, im))
        for signal in range(count):
            re, im = _paired(inputs, signal, pair)
            store(rows, (signal, 0), join(re, im))
            store(rows, (count + signal, 0), join(im * -1.0, re))
        for column in range(0, 2 * count, LANES):
            for row in range(0, 4 * LANES, LANES):
                tile = transposed(load_spaced(rows, (column, row), LANES, 4 * LANES))
                store_spaced(right, (row, column), tile, right.shape[1])
        product(left, right, found)
        for signal in range(len(left)):
            for column in range(2 * count):
                summed[pair, signal, column] += found[signal, column]
