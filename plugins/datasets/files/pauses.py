"""Pauses in EDF+ and BDF+ files. Each data record states when it began, but MNE lays them end to end."""

import re
from pathlib import Path

import numpy as np
from mne.io import BaseRaw, RawArray
from numpy.lib.stride_tricks import sliding_window_view

import orbital_bench as ob
from orbital_bench.plugins.datasets.files.clock import LONGEST_SECONDS, Clock

JITTER_SECONDS = 0.05
"""A record that begins less than this late follows its predecessor without a pause."""


def with_pauses(raw: BaseRaw, path: Path) -> tuple[BaseRaw, Clock]:
    """The recording with NaN in each pause, and each annotation at the sample that it was made at."""
    starts, length = _record_starts(path)
    rate, jitter = raw.info["sfreq"], min(JITTER_SECONDS, length / 2)
    late = starts - length * np.arange(len(starts))
    if not (np.abs(late) > jitter).any():
        return raw, Clock.unbroken(rate, raw.n_times)
    # A pause delays the following records too, whereas a record that jitters is late alone.
    near = sliding_window_view(np.pad(late, 3, "edge"), 6)[:-1]
    before, after, steps = near[:, :3], near[:, 3:], np.diff(late, prepend=0)
    if (early := (before.min(axis=1) - after.max(axis=1) > jitter) | (steps < -length / 2)).any():
        raise ob.InputError(
            f"{path}: the data record at {starts[early.argmax()]:g} s begins before "
            "the previous one has ended, so its cues cannot be placed; export the recording again"
        )
    pauses = np.where(after.min(axis=1) - before.max(axis=1) > jitter, steps, 0)
    fill = np.rint(np.minimum(pauses, LONGEST_SECONDS) * rate).astype(int)
    ob.refuse_oversize(len(raw.ch_names) * (raw.n_times + fill.sum()), str(path))
    lost = np.zeros(raw.n_times, dtype=np.int64)
    lost[np.rint(np.flatnonzero(pauses) * length * rate).astype(int)] = np.rint(pauses[pauses != 0] * rate)
    clock = Clock.of(rate, lost)
    paused = RawArray(clock.spread(raw.get_data(verbose="error"), str(path)), raw.info, verbose="error")

    # A record's own time places its annotations only once the clock has drifted by more than jitter.
    drift = late - np.cumsum(pauses)
    shifts = np.cumsum(fill / rate - pauses) - np.where(np.abs(drift) > jitter, drift, 0)
    notes = raw.annotations
    records = np.maximum(np.searchsorted(starts, notes.onset + 0.5 / rate) - 1, 0)
    latest = starts[records] + length + np.where(records < len(starts) - 1, LONGEST_SECONDS / 2, np.inf)
    paused.annotations.append(
        np.minimum(notes.onset, latest) + shifts[records], notes.duration, notes.description
    )
    return paused, clock


def _record_starts(path: Path) -> tuple[np.ndarray, float]:
    """In seconds from the first record's start, and a record's length. A plain EDF states none."""
    with path.open("rb") as file:
        header = file.read(256)
        count, length = _whole(header[252:256]), float(header[244:252].strip(b" \0")) or 1.0
        fields = file.read(256 * count)
        labels = [fields[16 * index : 16 * index + 16].strip()[3:] for index in range(count)]
        width = 3 if path.suffix.lower() == ".bdf" else 2
        sizes = [width * _whole(fields[216 * count + 8 * index :][:8]) for index in range(count)]
        stamps = []
        if b" Annotations" in labels:
            first = labels.index(b" Annotations")
            for place in range(file.tell(), path.stat().st_size - sum(sizes) + 1, sum(sizes)):
                file.seek(place + sum(sizes[:first]))
                stamp = re.match(rb"[+-]\d+\.?\d*(?=\x14\x14)", file.read(sizes[first]))
                stamps.append(float(stamp[0]) if stamp else np.nan)
    starts = np.array(stamps) - stamps[:1]
    if header[195:197] != b"+D":
        # Some writers of continuous files do not keep the time.
        return starts if (np.diff(starts) > length / 2).all() else starts[:0], length
    if not len(starts) or np.isnan(starts).any():
        raise ob.InputError(
            f"{path} is discontinuous (EDF+D), but not every data record states when it began; "
            "export the recording again"
        )
    return starts, length


def _whole(field: bytes) -> int:
    return int(field.split(b"\0")[0])
