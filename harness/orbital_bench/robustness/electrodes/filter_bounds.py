"""How far a `Filtering` can move a frame, for changes in the unit ball. docs/certificates.md has the method.

The filter's ℓ1 gain is several times its ℓ2 gain, so sums of squares are bounded as a whole.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np
import scipy  # It loads `signal`, which takes a second, only when that is used.
import torch
from scipy import fft, linalg, sparse

from orbital_bench.robustness.electrodes.filtering import Filtering
from orbital_bench.robustness.threat import Norm

Array = np.ndarray

MAX_DENSE = 2**22
"""The entries of the largest matrix whose eigenvalues are worth finding."""
RAISED = 1 + 1e-9
"""Covers the float64 rounding of a bound."""
FFT_ERROR = 3e-5
"""Of ‖signal‖₂ ‖filter‖₁. Three float32 transforms of up to 2²⁰ points lose under 7 × 20 × 2⁻²⁴ each."""


class FilterBounds:
    """A frame's change is `taps` convolved with a signal of norm `size`, give or take `excess`."""

    def __init__(self, filtering: Filtering, norm: Norm) -> None:
        self.filtering, self.norm, self.dual = filtering, norm, 1 if norm == "linf" else 2
        frame, shift, reading = len(filtering.span.frame), filtering.shift, filtering.reading
        self.taps = taps = filtering.taps[: shift + frame]
        # Weights are covered by tents this far apart. Narrower ones leak more, and wider ones blur.
        self._step = int(np.clip((filtering.span.before + filtering.span.after) // 4, 32, 192))
        self._reading = abs(sparse.eye_array(filtering.span.samples) if reading is None else reading).tocsr()
        self._reads = reads = self._reading.sum(1)
        self._inside = inside = np.isin(np.arange(frame), filtering.recorded)

        def through_sizes(values: Array) -> Array:
            return _cut(np.convolve(values, np.abs(taps)), shift, frame) * inside * RAISED

        if norm == "linf":
            # A mirror image reads three samples' worth. That is an excess, and does not set the size.
            self.size, largest = float(np.median(reads)), reads.max()
            self.box, self.excess = through_sizes(reads), through_sizes((reads - self.size).clip(min=0))
            so_far = np.append(0, np.square(reads).cumsum())
            self.energies = _peak_power(taps) * so_far[(np.arange(frame) + shift + 1).clip(0, len(reads))]
        else:
            self.size = largest = 1.0
            if reading is not None:
                self.taps, self.size = np.ones(1), self._spectral_norm()
                largest = self.size
            self.box, self.excess = self.size * np.linalg.norm(self.taps) * inside * RAISED, np.zeros(frame)
            self.energies = np.full(frame, _peak_power(self.taps) * self.size**2)
        # Summed over any stretch, all but the filter's constant part cancels, except at the two ends.
        constant, steps = self.taps.sum(), self.taps.cumsum()
        steps[np.abs(self.taps).argmax() :] -= constant
        counts = inside.cumsum() ** (1 / self.dual)
        self.sums = largest * (abs(constant) * counts + 2 * np.linalg.norm(steps, self.dual)) * RAISED

    def forward(self, change: Array) -> Array:
        return self.filtering.forward(torch.from_numpy(change)).numpy()

    def adjoint(self, frame: Array) -> Array:
        return self.filtering.adjoint(torch.from_numpy(frame)).numpy()

    def curvature(self, weights: Array) -> Array:
        """From weights on the squares of each channel's frame, to weights on its span that give no less."""
        if self.norm == "l2":
            return np.repeat(weights.max(1, keepdims=True) * self.energies[-1], self._reading.shape[1], 1)
        # A broken line through the weights at the knots, raised until it lies above all of them.
        places = np.arange((len(self._tents) - 1) * self._step + 1).clip(max=weights.shape[1] - 1)
        weights = (weights * self._inside)[:, places]
        knots, between = weights[:, :: self._step], weights[:, :-1].reshape(len(weights), -1, self._step)
        line = knots[:, :-1, None] + np.diff(knots)[..., None] * (np.arange(self._step) / self._step)
        gaps = np.pad((between - line).max(2), ((0, 0), (1, 1)))
        return (knots + np.maximum(gaps[:, :-1], gaps[:, 1:])) @ self._tents

    def decayed_sums(self, decay: float) -> Array:
        """Like `sums`, for the decayed sum up to each sample. Its far end fades, unless a run cuts it off."""
        before_start = self._reads[: max(self.filtering.recorded.start + self.filtering.shift, 0)]
        if self.norm == "l2" or before_start.any():
            return self.sums
        response = scipy.signal.lfilter([1.0], [1.0, -decay], np.pad(self.taps, (0, len(self._inside))))
        return np.minimum(self.sums, self._reads.max() * np.abs(response).sum() * RAISED)

    def products(self, values: Array) -> tuple[Array, Array]:
        """For ℓ∞, bounds |Σ values · frame| over any stretch of the frame.

        It is at most the first result summed over the stretch, plus the second just before it and at its end.
        """
        taps, values, centre = self.taps, values * self._inside, int(np.abs(self.taps).argmax())
        # Each sample that the filter reads is charged its whole effect, where that effect peaks.
        (effects,) = convolved_sizes(values, taps[None, ::-1])
        effects = effects * _cut(self._reads, self.filtering.shift + 1 - len(taps), effects.shape[1])
        first = len(taps) - 1 - centre
        within = effects[:, first : first + values.shape[1]]
        within[:, 0] += effects[:, :first].sum(1)
        # That is off by the taps that cross a cut.
        sizes = np.abs(taps)
        crossing = np.append(sizes.cumsum()[:centre], sizes[::-1].cumsum()[:first][::-1])
        crossing = np.append(crossing[::-1], 0) * self._reads.max()
        (cuts,) = convolved_sizes(np.abs(values), crossing[None])
        return within, cuts[:, first : first + values.shape[1]].astype(float)

    def window_energy(self, length: int) -> float:
        """The most that so many neighbours' squares sum to, leaving out `excess`."""
        if self.norm == "l2":
            return float(self.energies[-1])
        return self.size**2 * float(_profile(np.ones(length).tobytes(), self.taps.tobytes()).sum())

    def composed(self, rows: Array, padding: int, samples: int) -> Array:
        """How far a second filter's outputs move, leaving out `excess`. It pads the window with zeros."""
        norms = _composed(rows.tobytes(), len(rows), self.taps.tobytes(), padding, samples, self.dual)
        return self.size * norms

    @cached_property
    def _tents(self) -> Array:
        """The curvature on the span for a tent at each knot. Schur's test takes it through the reading."""
        tent = 1 - np.abs(np.arange(1 - self._step, self._step)) / self._step
        profile = _profile(tent.tobytes(), self.taps.tobytes())
        first = self.filtering.shift - len(self.taps) - self._step + 2
        knots = range(0, len(self._inside) + self._step, self._step)
        on_reads = np.array([_cut(profile, -first - knot, len(self._reads)) for knot in knots])
        return (on_reads * self._reads) @ self._reading

    def _spectral_norm(self) -> float:
        samples = self._reading.shape[1]
        if samples * max(samples, len(self._inside)) > MAX_DENSE:
            return float(np.sqrt(_peak_power(self.filtering.taps) * (self._reads @ self._reading).max()))
        matrix = self.forward(np.eye(samples))
        return float(np.sqrt(_top_eigenvalue(matrix @ matrix.T)))


def convolved_sizes(values: Array, filters: Array) -> Iterator[Array]:
    """For each filter, no less than the sizes of its full convolution with each row, in quick float32."""
    length = values.shape[1] + filters.shape[1] - 1
    size = fft.next_fast_len(length, real=True)
    spectra, responses = (fft.rfft(one.astype(np.float32), size) for one in (values, filters))
    errors = FFT_ERROR * np.outer(np.abs(filters).sum(1), np.linalg.norm(values, axis=1)) + 1e-30
    for response, error in zip(responses, errors.astype(np.float32), strict=True):
        sizes = fft.irfft(spectra * response, size)
        np.abs(sizes, out=sizes)
        sizes += error[:, None]
        yield sizes[:, :length]


def _cut(values: Array, start: int, length: int) -> Array:
    """`values[start : start + length]`, with zeros beyond both ends."""
    return np.pad(values, 1)[(np.arange(start, start + length) + 1).clip(0, len(values) + 1)]


def _top_eigenvalue(gram: Array) -> float:
    # LAPACK can fail to pick one eigenvalue out of many equal ones, so all are computed.
    return float(linalg.eigvalsh(gram, driver="evd")[-1]) * RAISED


def _peak_power(taps: Array) -> float:
    """The square of the ℓ2 gain. Near its peak, a spectrum of degree n falls no faster than cos(nω)."""
    size = fft.next_fast_len(32 * len(taps), real=True)
    return float(np.abs(fft.rfft(taps, size)).max() ** 2 / np.cos(np.pi * (len(taps) - 1) / size)) * RAISED


@lru_cache(64)
def _profile(weights_bytes: bytes, taps_bytes: bytes) -> Array:
    """A `p` of small sum, for which Σ weights · convolve(v, taps)² ≤ Σ p v², whatever `v` is.

    With `G` the weighted rows, any positive `p` will do once it is scaled by the top eigenvalue of
    `G diag(1/p) Gᵀ`. The best is how hard the rows pull on each sample where the sum is highest.
    """
    weights, taps = np.frombuffer(weights_bytes), np.frombuffer(taps_bytes)
    samples = len(weights) + len(taps) - 1
    if len(weights) * samples > MAX_DENSE:
        return np.full(samples, _peak_power(taps) * weights.max())
    rows = np.sqrt(weights)[:, None] * linalg.convolution_matrix(taps, samples, "valid")
    points = np.random.default_rng(0).standard_normal((samples, 16))
    for _ in range(40):
        points = rows.T @ (rows @ points)
        pulls = np.linalg.norm(points, axis=1)
        pulls += 1e-6 * pulls.max()
        points /= pulls[:, None]
    return pulls * _top_eigenvalue((rows / pulls) @ rows.T)


@lru_cache(64)
def _composed(
    rows_bytes: bytes, count: int, taps_bytes: bytes, padding: int, samples: int, dual: int
) -> Array:
    rows, taps = np.frombuffer(rows_bytes).reshape(count, -1), np.frombuffer(taps_bytes)
    reads = np.arange(-padding, samples + padding - rows.shape[1] + 1)[:, None] + np.arange(rows.shape[1])
    # Near an edge, only some of a row's taps meet the window. All the outputs in between are alike.
    masks, kinds = np.unique((reads >= 0) & (reads < samples), axis=0, return_inverse=True)
    norms = [
        np.linalg.norm(scipy.signal.fftconvolve(masks * row, taps[None, ::-1]), dual, axis=1) for row in rows
    ]
    return np.array(norms)[:, kinds.ravel()] + 1e-9 * np.abs(rows).sum(1, keepdims=True) * np.abs(taps).sum()
