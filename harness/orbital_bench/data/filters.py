"""The linear part of preprocessing: resampling, and then the band-pass. Time is the last axis."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.errors import InputError

BUTTERWORTH_ORDER = 4
REACHED_GAIN = 0.999
"""A recursive filter never forgets. Its reach is the past that holds this share of its ℓ1 gain."""
CACHED_VALUES = 2**16
"""Short rows are filtered together, up to about what the processor's cache holds."""
RESAMPLER_CROSSINGS = 10
"""The zero crossings of the causal resampler's sinc on each side, as in scipy's `resample_poly`."""


@dataclass(frozen=True)
class Response:
    """The band-pass as a convolution: output `t` is the sum over `k` of `taps[k] · input[t + ahead − k]`."""

    taps: np.ndarray
    """A recursive filter's end where the rest is below float64's rounding."""
    ahead: int
    back: int
    """How many earlier samples are within its reach."""


def filtered(signal: np.ndarray, recorded_rate: float, rate: float, options: Preprocessing) -> np.ndarray:
    """`signal` is float64."""
    if recorded_rate != rate:
        signal = (_resampled_causally if options.causal else _resampled)(signal, recorded_rate, rate)
    low, high = options.band or (None, None)
    if not (low or high):
        return signal
    if options.causal:
        from scipy.signal import sosfilt

        # As if the first sample had always been there, so that an electrode's offset starts no transient.
        first = signal[..., :1]
        return sosfilt(butterworth(low, high, rate), signal - first) + (0 if low else first)
    return _zero_phase(signal, response(options, rate))


def _zero_phase(signal: np.ndarray, band_pass: Response) -> np.ndarray:
    """As MNE's `filter_data`, which spends most of its time in Python, on each channel's each block."""
    from scipy.signal import oaconvolve

    rows = signal.reshape(-1, samples := signal.shape[-1])
    out, step = np.empty(rows.shape), max(1, CACHED_VALUES // samples)
    mirrored = min(band_pass.ahead, samples - 1)
    start = band_pass.ahead + mirrored
    for first in range(0, len(rows), step):
        padded = np.pad(rows[first : first + step], [(0, 0), (mirrored,) * 2], "reflect", reflect_type="odd")
        out[first : first + step] = oaconvolve(padded, band_pass.taps[None], axes=1)[
            :, start : start + samples
        ]
    return out.reshape(signal.shape)


def check_rates(recorded_rate: float, rate: float, options: Preprocessing, source: str) -> None:
    low, high = options.band or (None, None)
    if (edge := high or low or 0) >= rate / 2:
        raise InputError(
            f"{source}: at {rate:g} Hz nothing lies above {rate / 2:g} Hz, but `preprocessing.band` "
            f"reaches {edge:g} Hz; lower it"
        )
    if options.causal and abs(_ratio(recorded_rate, rate) * recorded_rate / rate - 1) > 1e-9:
        raise InputError(
            f"{source}: a causal chain resamples by a ratio of whole numbers, and {recorded_rate:.10g} to "
            f"{rate:.10g} Hz is none; choose another `preprocessing.rate`, or leave it out"
        )


def butterworth(low: float | None, high: float | None, rate: float) -> np.ndarray:
    """The causal filter, in second-order sections."""
    from scipy.signal import butter

    edges, kind = (
        ((low, high), "bandpass") if low and high else (low, "highpass") if low else (high, "lowpass")
    )
    return butter(BUTTERWORTH_ORDER, edges, kind, fs=rate, output="sos")


@cache
def response(options: Preprocessing, rate: float) -> Response:
    low, high = options.band or (None, None)
    if not (low or high):
        return Response(np.ones(1), 0, 0)
    if not options.causal:
        from mne.filter import create_filter

        taps = create_filter(None, rate, low, high, verbose="error")
        return Response(taps, len(taps) // 2, len(taps) // 2)
    from scipy.signal import sosfilt, unit_impulse

    sections = butterworth(low, high, rate)
    slowest_pole = max(np.abs(np.roots(section[3:])).max() for section in sections)
    taps = sosfilt(sections, unit_impulse(16 + int(np.log(1e-16) / np.log(slowest_pole))))
    gain = np.abs(taps).cumsum()
    return Response(taps, 0, int(np.searchsorted(gain, REACHED_GAIN * gain[-1])))


@cache
def polyphase(recorded_rate: float, rate: float) -> tuple[np.ndarray, int, int]:
    """The causal resampler's taps, `up` and `down`: output `k` is Σⱼ `taps[k · down − j · up] · input[j]`."""
    from scipy.signal import firwin

    up, down = _ratio(recorded_rate, rate).as_integer_ratio()
    if up == down:  # The rates differ only by rounding.
        return np.ones(1), 1, 1
    taps = firwin(2 * RESAMPLER_CROSSINGS * max(up, down) + 1, 1 / max(up, down), window=("kaiser", 5.0))
    # Each phase passes a constant unchanged, or an offset would come out as a tone.
    phases = np.arange(len(taps)) % up
    return taps / np.bincount(phases, taps)[phases], up, down


def _ratio(recorded_rate: float, rate: float) -> Fraction:
    return Fraction(rate / recorded_rate).limit_denominator(4096)


def _resampled(signal: np.ndarray, recorded_rate: float, rate: float) -> np.ndarray:
    from mne.filter import resample

    return resample(signal, up=rate, down=recorded_rate, npad="auto", verbose="error")


def _resampled_causally(signal: np.ndarray, recorded_rate: float, rate: float) -> np.ndarray:
    from scipy.signal import upfirdn

    (taps, up, down), first = polyphase(recorded_rate, rate), signal[..., :1]
    length = round(signal.shape[-1] * (rate / recorded_rate))
    return upfirdn(taps, signal - first, up, down)[..., :length] + first
