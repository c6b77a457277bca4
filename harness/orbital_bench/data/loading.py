"""From a dataset's recordings to one subject's trials."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from orbital_bench.data import signals
from orbital_bench.data.channels import plain, positions
from orbital_bench.data.layout import Layout
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.recording import Recording, Subject
from orbital_bench.data.trials import Trials, mismatch
from orbital_bench.errors import InputError

if TYPE_CHECKING:
    from orbital_bench.extension.kinds.dataset import Dataset

LIBRARIES = ("mne", "numpy", "scipy")
"""Distributions whose versions can change the trials."""
EEG_MICROVOLTS = (0.5, 500.0)
"""The deviations that scalp EEG can have. The same range in millivolts would lie just below."""
BLOCK_VALUES = 2**21
"""Channels are processed a few at a time, so that a long run is never copied whole."""


def load_trials(
    dataset: Dataset, subject: Subject, preprocessing: Preprocessing, root: Path | None = None
) -> Trials:
    """All of a subject's trials, in the order in which they were recorded."""
    classes = dataset.class_names()
    parts: list[Trials] = []
    for recording in dataset.read(subject, root):
        if not len(recording.labels):
            continue
        trials = preprocess(recording, classes, preprocessing)
        if not parts:
            first_source, layout = recording.source, trials.layout
        if difference := mismatch(trials.layout, layout):
            raise InputError(f"{recording.source} and {first_source} {difference}")
        parts.append(trials.matched_to(layout))
        del recording  # before the next is read, so that only one is ever in memory
    if not parts:
        raise InputError(f"subject {subject}: no trial of {', '.join(classes)}; check the dataset's classes")
    return Trials.join(parts)


def preprocess(recording: Recording, classes: tuple[str, ...], options: Preprocessing) -> Trials:
    _check(recording, classes)
    gain, microvolts = 1.0, recording.microvolts
    if options.scale != "stored":
        gain, microvolts = microvolts or _microvolts_by_amplitude(recording), 1.0
    rate = options.rate or recording.rate
    length = round(recording.signal.shape[-1] * rate / recording.rate)
    onsets, samples, kept = _windows(recording, length, rate, options)
    if recording.signal.ndim == 3:
        onsets = onsets + kept * length

    def cut(values: np.ndarray) -> np.ndarray:
        return np.stack([values[:, onset : onset + samples] for onset in onsets])

    channels = tuple(map(plain, recording.channels))
    x = np.empty((len(kept), len(channels), samples), dtype=np.float32)
    signature = np.zeros((len(kept), signals.SIGNATURE_LENGTH))
    deviations = np.empty(len(channels))
    step = max(1, BLOCK_VALUES * len(channels) // recording.signal.size)
    for first in range(0, len(channels), step):
        block = slice(first, first + step)
        signal = np.multiply(recording.signal[..., block, :], gain, dtype=np.float64)
        signal = _filter(_resample(signal, recording.rate, rate), rate, options, recording.source)
        if signal.ndim == 3:
            # End to end, epochs are scaled like a run. Scaling each alone would erase its band power.
            signal = np.concatenate(signal, axis=-1)
        signature += signals.signatures(cut(signal), channels[block])
        if options.scale == "standardised":
            signal, deviations[block] = signals.standardise(signal, options.factor, options.first_block)
        x[:, block] = cut(signal)
    if options.scale == "standardised":
        microvolts = float(np.median(deviations))
    if options.alignment:
        x, microvolts = signals.align(x), None
    return Trials(
        x=x,
        y=np.array([classes.index(recording.labels[trial]) for trial in kept], dtype=np.int64),
        day=np.full(len(x), recording.day),
        run=np.full(len(x), recording.run),
        onset=onsets,
        signature=signals.unit_rows(signature),
        layout=Layout(channels=channels, samples=samples, rate=rate, classes=classes),
        microvolts=microvolts,
    )


def _check(recording: Recording, classes: tuple[str, ...]) -> None:
    positions(recording.channels, recording.channels, recording.source)  # refuses two of one name
    if unknown := sorted(set(recording.labels) - set(classes)):
        raise InputError(
            f"{recording.source}: the label {', '.join(unknown)} is not among the classes "
            f"{', '.join(classes)}; add it to them, or leave those trials out"
        )
    if len(bad := np.argwhere(~np.isfinite(recording.signal))):
        *epoch, channel, sample = bad[0]
        place = f"in epoch {epoch[0]}" if epoch else f"at {sample / recording.rate:.2f} s"
        raise InputError(
            f"{recording.source}: channel {recording.channels[channel]} is NaN or infinite {place}; "
            "repair the recording, or leave the channel out of `dataset.channels`"
        )
    ranges = np.ptp(recording.signal, axis=-1).reshape(-1, len(recording.channels)).max(axis=0)
    if flat := [name for name, span in zip(recording.channels, ranges, strict=True) if span == 0]:
        raise InputError(
            f"{recording.source}: channel {', '.join(flat)} is flat; leave it out of `dataset.channels`"
        )


def _microvolts_by_amplitude(recording: Recording) -> float:
    deviation = signals.typical_deviation(recording.signal, recording.rate)
    for microvolts in (1.0, 1e6):
        if EEG_MICROVOLTS[0] <= deviation * microvolts <= EEG_MICROVOLTS[1]:
            return microvolts
    raise InputError(
        f"{recording.source}: a deviation of {deviation:.2g} is EEG in neither volts nor microvolts; "
        "set `dataset.unit`, or `preprocessing.scale: stored` if the values are already scaled"
    )


def _resample(signal: np.ndarray, old: float, new: float) -> np.ndarray:
    if old == new:
        return signal
    from mne.filter import resample

    return resample(signal, up=new, down=old, npad="auto", verbose="error")


def _filter(signal: np.ndarray, rate: float, options: Preprocessing, source: str) -> np.ndarray:
    low, high = options.band or (None, None)
    edge = high or low
    if edge is None:
        return signal
    if edge >= rate / 2:
        raise InputError(
            f"{source}: at {rate:g} Hz nothing lies above {rate / 2:g} Hz, but `preprocessing.band` "
            f"reaches {edge:g} Hz; lower it"
        )
    from mne.filter import filter_data

    return filter_data(signal, rate, low, high, verbose="error")


def _windows(
    recording: Recording, length: int, rate: float, options: Preprocessing
) -> tuple[np.ndarray, int, np.ndarray]:
    """The windows' first samples, their length, and which trials they are."""
    if recording.cues is None:
        return np.zeros(len(recording.labels), dtype=np.int64), length, np.arange(len(recording.labels))
    samples = round(options.duration * rate)
    if samples < 2:
        raise InputError(f"`preprocessing.duration` is under two samples at {rate:g} Hz; give it in seconds")
    cues = np.asarray(recording.cues) / recording.rate
    onsets = np.rint(cues * rate).astype(np.int64) + round(options.start * rate)
    inside = (onsets >= 0) & (onsets + samples <= length)
    if not inside.any() or (not inside.all() and options.incomplete == "refuse"):
        cue = cues[~inside][0]
        raise InputError(
            f"{recording.source}: a window of {options.duration:g} s from {options.start:g} s "
            f"does not fit the cue at {cue:g} s, which has data from {-cue:g} to {length / rate - cue:g} s; "
            "change `preprocessing.start` and `preprocessing.duration`"
            + (", or set `preprocessing.incomplete: drop`" if inside.any() else "")
        )
    return onsets[inside], samples, np.flatnonzero(inside)
