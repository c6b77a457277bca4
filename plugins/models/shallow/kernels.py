"""ShallowConvNet's convolution, squaring and pooling, and their gradients, compiled.

Cells are `(trials, cells, moments × filters)`. The signals that a backward pass needs stay in the lanes' own
layout, `(groups, filters, outputs in a stretch, LANES)`.
"""

from typing import Any

from orbital_bench.plugins.models.kernels.compiling import helper, kernel
from orbital_bench.plugins.models.kernels.linear import gram, product
from orbital_bench.plugins.models.kernels.vectors import (
    LANES,
    fma,
    load,
    load_first,
    splat,
    store,
    store_first,
    where,
)
from orbital_bench.plugins.models.shallow.spectra import POINTS, cross, gather, mix, scatter, transform


@helper
def _place(sizes: Any, group: int, first_trial: int, end_trial: int, work: Any) -> None:
    """Give each lane of a group its stretch. Lanes outside those trials idle."""
    places, outputs = work.places, 2 * sizes.hop
    for lane in range(LANES):
        index = group * LANES + lane
        trial, t = index // sizes.stretches, index % sizes.stretches * outputs
        busy = first_trial <= trial < end_trial
        places[0, lane] = trial * sizes.channels * sizes.samples + t
        places[1, lane] = busy * min(outputs + sizes.taps - 1, sizes.samples - t)
        places[2, lane] = (t > 0) * (sizes.taps - 1)
        places[3, lane] = index * len(work.cells) * sizes.moments * sizes.filters
        places[4, lane] = busy * sizes.moments * sizes.filters
        work.outputs[lane] = busy * (sizes.samples - sizes.taps + 1 - t)


@helper
def _begun_in(sizes: Any, group: int) -> slice:
    """The trials whose first stretch is in that group."""
    return slice(-(-group * LANES // sizes.stretches), -(-(group + 1) * LANES // sizes.stretches))


@helper
def _input_spectra(sizes: Any, x: Any, work: Any, spectra: Any) -> None:
    places, rows = work.places, work.rows
    for channel in range(sizes.channels):
        gather(x, channel * sizes.samples, places[0], places[1], sizes.hop + POINTS, work.stage, rows)
        transform(rows, rows[sizes.hop :], work.between, spectra[channel, 0], spectra[channel, 1])


@helper
def _gradient_spectra(sizes: Any, cell_gradients: Any, signals: Any, work: Any) -> None:
    places, cells, padded, width = work.places, work.cells, work.padded, sizes.moments * sizes.filters
    for cell in range(len(cells)):
        gather(cell_gradients, cell * width, places[3], places[4], width, work.stage, cells[cell])
    for f in range(sizes.filters):
        left, cell = load(work.outputs, 0, 1), 0
        for half in range(2):
            for start in range(0, sizes.hop, sizes.cell):
                slope, constant = load(cells, (cell, f, 0), 1) * 2.0, splat(0, 1)
                if sizes.moments == 2:
                    constant = load(cells, (cell, sizes.filters + f, 0), 1)
                for t in range(start, start + sizes.cell):
                    value = fma(slope, load(signals, (f, half * sizes.hop + t, 0), 1), constant)
                    store(padded, (half, t, 0), where(left > 0.0, value, 0.0))
                    left -= 1.0
                cell += 1
        transform(padded[0], padded[1], work.between, work.spectra[f, 0], work.spectra[f, 1])


@kernel
def cell_sums(
    sizes: Any, x: Any, weights: Any, bias: Any, signals: Any, out: Any, first: int, end: int, work: Any
) -> None:
    """For the groups from `first` to `end`. An empty `signals` keeps nothing for a backward pass."""
    places, cells, halves, width = work.places, work.cells, work.halves, sizes.moments * sizes.filters
    for group in range(first, end):
        _place(sizes, group, 0, len(x), work)
        _input_spectra(sizes, x, work, work.spectra)
        mix(weights, work.packed, work.spectra, signals[group : group + 1], x[_begun_in(sizes, group + 1)])
        for f in range(sizes.filters):
            transform(work.spectra[f, 1], work.spectra[f, 0], work.between, halves[1], halves[0])
            left, cell, shift = load(work.outputs, 0, 1), 0, bias[f]
            for half in range(2):
                for start in range(0, sizes.hop, sizes.cell):
                    squares = plain = splat(0, 1)
                    for t in range(start, start + sizes.cell):
                        value = where(left > 0.0, load(halves, (half, t, 0), 1) + shift, 0.0)
                        squares, plain, left = fma(value, value, squares), plain + value, left - 1.0
                        if len(signals):
                            store(signals, (group, f, half * sizes.hop + t, 0), value)
                    store(cells, (cell, f, 0), squares)
                    if sizes.moments == 2:
                        store(cells, (cell, sizes.filters + f, 0), plain)
                    cell += 1
        for cell in range(len(cells)):
            scatter(out, cell * width, places[3], places[4], places[5], width, work.stage, cells[cell])


@kernel
def input_gradient(
    sizes: Any, cell_gradients: Any, weights: Any, signals: Any, out: Any, first: int, end: int, work: Any
) -> None:
    """For the trials from `first` to `end`."""
    places, rows, late = work.places, work.rows, work.halves[0]
    length = 2 * sizes.hop + sizes.taps - 1
    for group in range(first * sizes.stretches // LANES, -(-end * sizes.stretches // LANES)):
        _place(sizes, group, first, end, work)
        _gradient_spectra(sizes, cell_gradients, signals[group], work)
        mix(weights, work.packed, work.spectra, signals[group + 1 : group + 2], out[_begun_in(sizes, group)])
        for channel in range(sizes.channels):
            transform(work.spectra[channel, 1], work.spectra[channel, 0], work.between, late, rows)
            for t in range(sizes.taps - 1):
                store(late, (t, 0), load(late, (t, 0), 1) + load(rows, (sizes.hop + t, 0), 1))
            for t in range(sizes.hop + sizes.taps - 1):
                store(rows, (sizes.hop + t, 0), load(late, (t, 0), 1))
            scatter(out, channel * sizes.samples, places[0], places[1], places[2], length, work.stage, rows)


@kernel
def filter_gradient(
    sizes: Any,
    cell_gradients: Any,
    x: Any,
    signals: Any,
    out: Any,
    first: int,
    end: int,
    work: Any,
    more: Any,
) -> None:
    """Add the cross spectra of the groups from `first` to `end`."""
    for group in range(first, end):
        _place(sizes, group, 0, len(x), work)
        _gradient_spectra(sizes, cell_gradients, signals[group], work)
        _input_spectra(sizes, x, work, more.spectra)
        cross(work.spectra, more.spectra, more.left, more.rows, more.right, more.found, out)


@kernel
def range_sums(values: Any, ranges: Any, base: Any, out: Any) -> None:
    """`out[trial, i] = base + values[trial, start:stop].sum(0)`, for the `i`th range."""
    for trial in range(len(out)):
        for column in range(0, len(base), 3 * LANES):
            left = len(base) - column
            initial = load_first(base, column, 3, left)
            for i in range(len(ranges)):
                summed = initial
                for row in range(ranges[i, 0], ranges[i, 1]):
                    summed += load_first(values, (trial, row, column), 3, left)
                store_first(out, (trial, i, column), summed, left)


@kernel
def classify(features: Any, classifier: Any, out: Any) -> None:
    """`features @ classifier.T`, in an order of summation that the batch cannot change, unlike torch's."""
    gram(features, classifier, out)


@kernel
def power_gradient(logit_gradients: Any, classifier: Any, power: Any, floor: float, out: Any) -> None:
    product(logit_gradients, classifier, out)
    for trial in range(len(out)):
        for column in range(0, out.shape[1], LANES):
            left, place = out.shape[1] - column, (trial, column)
            value = load_first(power, place, 1, left)
            store_first(out, place, where(value < floor, 0.0, load_first(out, place, 1, left) / value), left)
