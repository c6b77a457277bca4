"""A bank of filters over several channels, applied in float64 by block FFT."""

from functools import cache, cached_property, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

Array = np.ndarray

# An FFT's error follows the largest input of its block, not the size of each output. In float64 it stays
# below 1e-13 of the largest possible output, so this share covers it even after scaling by float32's 6e-8.
_FFT_SLACK = 1e-5


class Convolution:
    """`conv1d` of one trial with `filters` of shape (outputs, inputs, taps), and no bias."""

    def __init__(self, filters: Array, padding: int = 0) -> None:
        self.filters, self.padding, self.taps = filters, padding, filters.shape[2]
        self.gains = np.abs(filters).sum((1, 2))[:, None]
        self._block = max(32, 1 << (3 * self.taps).bit_length())

    def __call__(self, x: Array) -> Array:
        inputs, samples = x.shape
        length = samples + 2 * self.padding - self.taps + 1
        step = self._block - self.taps + 1
        padded = np.zeros((inputs, -(-length // step) * step + self.taps - 1))
        padded[:, self.padding : self.padding + samples] = x
        blocks = sliding_window_view(padded, self._block, axis=1)[:, ::step].transpose(2, 0, 1)
        filtered = fft.irfft(self._response @ fft.rfft(blocks, axis=0), axis=0)
        return filtered[:step].transpose(1, 2, 0).reshape(len(self.filters), -1)[:, :length]

    def upper(self, x: Array) -> Array:
        """No less than the exact output, for an input that is nowhere negative."""
        return self(x) + _FFT_SLACK * x.max() * self.gains

    @cached_property
    def adjoint(self) -> "Convolution":
        return Convolution(self.filters.transpose(1, 0, 2)[..., ::-1], self.taps - 1 - self.padding)

    @cached_property
    def overlaps(self) -> Array:
        """`[f, g, taps - 1 + lag]` is the inner product of filter `f` with filter `g` placed `lag` later."""
        spectra = fft.rfft(self.filters, 2 * self.taps).transpose(2, 0, 1)
        circular = fft.irfft(spectra @ spectra.conj().transpose(0, 2, 1), axis=0)
        return np.roll(circular, self.taps - 1, axis=0)[:-1].transpose(1, 2, 0)

    def spread(self, values: Array) -> Array:
        """For each input sample, the largest of the non-negative `values` of the outputs that read it."""
        margin = np.zeros(self.taps - 1 - self.padding)
        largest, window = np.concatenate([margin, values, margin]), 1
        while shift := min(window, self.taps - window):
            largest, window = np.maximum(largest[shift:], largest[:-shift]), window + shift
        return largest

    @cached_property
    def _response(self) -> Array:
        return np.ascontiguousarray(fft.rfft(self.filters, self._block).conj().transpose(2, 0, 1))


class SeparableConvolution(Convolution):
    """A mixing of the channels, one filter for each mixture, and a second mixing."""

    def __init__(self, before: Array, rows: Array, after: Array, padding: int) -> None:
        super().__init__(np.einsum("om,mk,mi->oik", after, rows, before, optimize=True), padding)
        self._before, self._rows, self._after = before, rows, after
        self._row_responses = cache(partial(fft.rfft, rows[:, ::-1]))

    def __call__(self, x: Array) -> Array:
        size = fft.next_fast_len(x.shape[1] + self.taps - 1, real=True)
        filtered = fft.irfft(fft.rfft(self._before @ x, size) * self._row_responses(size), size)
        return self._after @ filtered[:, self.taps - 1 - self.padding : x.shape[1] + self.padding]

    @cached_property
    def adjoint(self) -> Convolution:
        padding = self.taps - 1 - self.padding
        return SeparableConvolution(self._after.T, self._rows[:, ::-1], self._before.T, padding)
