"""Values that share their inputs cannot all move far at once: a bound on the sum of their squared changes."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from orbital_bench.plugins.models.chain_bounds.forms import Forms
from orbital_bench.plugins.models.chain_bounds.ranges import Ranges
from orbital_bench.plugins.models.verification.convolution import Array
from orbital_bench.plugins.models.verification.rounding import FIXED_ROUNDINGS, TINY, gamma

_MAX_ROWS, _MAX_ENTRIES = 1024, 2**26
_CHUNKS, _POWER_STEPS = 16, 20


def costliest(losses: Array, rows: Array | int, ranges: Ranges) -> tuple[Array, ...]:
    """Where the largest losses are, as many as `energy` can afford at so many `rows` each."""
    limit = min(_MAX_ROWS, _MAX_ENTRIES // max(forms.span for forms in ranges.forms))
    # The smallest, which together make a fiftieth, are not worth their rows.
    order = np.argsort(-losses, axis=None, kind="stable")
    before = np.cumsum(losses.ravel()[order]) - losses.ravel()[order]
    counts = np.cumsum(np.broadcast_to(rows, losses.shape).ravel()[order])
    return np.unravel_index(order[(counts <= limit) & (before < 0.98 * losses.sum())], losses.shape)


def energy(ranges: Ranges, features: Array, times: Array, weights: Array) -> float:
    """No less than Σ row², all over the ball. Each column of the arguments gives a row's terms.

    A row is `Σ weights · (value − centre)[features, times]`. With `G` the rows' forms and any `s > 0`,
    `‖G u‖² ≤ λ · Σ s u²`, where `λ` is the top eigenvalue of `G diag(1/s) Gᵀ`.
    """
    order = times.min(0).argsort(kind="stable")
    features, times, weights = features[:, order], times[:, order], weights[:, order]
    gram, budget = np.zeros((len(order), len(order))), 0.0
    for forms in ranges.forms:
        budget += _add_gram(gram, forms, features, times, weights)
    slack = ranges.slack + gamma(FIXED_ROUNDINGS) * ranges.spread
    rest = np.linalg.norm((np.abs(weights) * slack[features, times]).sum(0))
    return float(np.sqrt(top_eigenvalue(gram) * budget) + rest) ** 2 * (1 + 1e-6)


def top_eigenvalue(gram: Array) -> float:
    """An upper bound: a guess by power iteration is raised until Cholesky's method shows it to be one."""
    trace, vector = np.trace(gram), np.cos(np.arange(len(gram)))
    if not 0 < trace < np.inf:
        return float(trace)
    for _ in range(_POWER_STEPS):
        vector = gram @ (vector / np.linalg.norm(vector))
    guess = 1.03 * np.linalg.norm(vector)
    while 0 < guess < trace:
        try:
            np.linalg.cholesky(guess * np.eye(len(gram)) - gram)
            return float(guess)
        except np.linalg.LinAlgError:
            guess *= 1.25
    return float(trace)


def _add_gram(gram: Array, forms: Forms, features: Array, times: Array, weights: Array) -> float:
    """Adds no less than `G diag(1/s) Gᵀ`, and returns the most that `Σ s u²` can be."""
    count, width = len(gram), forms.width
    rows, starts = np.zeros((count, forms.span), np.float32), times * forms.step
    bands = sliding_window_view(rows, width, axis=1, writeable=True)
    scales = (weights * forms.scale[features, times % forms.scale.shape[1]]).astype(np.float32)
    for feature, time, start, scale in zip(features, times, starts, scales, strict=True):
        term = forms.coefficients[time % len(forms.coefficients), feature]
        term *= scale[:, None]
        bands[np.arange(count), start] += term

    squares = np.einsum("ij,ij->j", rows, rows)
    roots = ((squares.sum(keepdims=True) if forms.euclidean else squares) + np.float32(1e-30)) ** 0.25
    rows /= roots
    trace = 0.0
    for left, right in pairwise(range(0, forms.span + (chunk := max(256, forms.span // _CHUNKS)), chunk)):
        reading = np.flatnonzero((starts.min(0) < right) & (starts.max(0) + width > left))
        if len(reading):
            near = slice(reading[0], reading[-1] + 1)
            product = rows[near, left:right] @ rows[near, left:right].T
            gram[near, near] += product
            trace += float(np.trace(product, dtype=float))
    # The error of the float32 products is a matrix whose norm is at most this share of their trace.
    gram[np.diag_indices(count)] += 2 * gamma(chunk + FIXED_ROUNDINGS) * trace + TINY
    return float(np.square(roots, dtype=float).sum())
