"""Recordings from MNE's objects."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from orbital_bench.data.channels import plain, positions
from orbital_bench.data.recording import Recording, refuse_oversize
from orbital_bench.errors import InputError

if TYPE_CHECKING:
    from mne import BaseEpochs, Info
    from mne.io import BaseRaw

NOT_EEG = re.compile(r"[HV]?(EOG|ECG|EKG|EMG)")
"""Most formats store no channel types, so MNE calls these EEG too."""


def pick(info: Info, channels: Sequence[str] | None, source: str) -> list[int]:
    """The named channels, or else all the EEG channels that are not marked bad."""
    if channels:
        return positions(channels, info.ch_names, source)
    picks = [
        index
        for index, (name, kind) in enumerate(zip(info.ch_names, info.get_channel_types(), strict=True))
        if kind == "eeg" and name not in info["bads"] and not NOT_EEG.match(plain(name))
    ]
    if not picks:
        raise InputError(
            f"{source}: no EEG channel; choose `dataset.channels` from {', '.join(info.ch_names)}"
        )
    return picks


def from_raw(raw: BaseRaw, source: str, channels: Sequence[str] | None) -> Recording:
    """A run with a trial at every annotation, labelled by its text."""
    picks = pick(raw.info, channels, source)
    refuse_oversize(len(picks) * raw.n_times, source)
    return Recording(
        source=source,
        signal=raw.get_data(picks, verbose="error"),
        channels=tuple(raw.ch_names[index] for index in picks),
        rate=raw.info["sfreq"],
        labels=raw.annotations.description.tolist(),
        cues=np.rint((raw.annotations.onset - raw.first_time) * raw.info["sfreq"]),
        microvolts=1e6,
    )


def from_epochs(epochs: BaseEpochs, source: str, channels: Sequence[str] | None) -> Recording:
    """Epochs labelled by their events' names, each with its cue at time zero."""
    picks = pick(epochs.info, channels, source)
    refuse_oversize(len(epochs.events) * len(picks) * len(epochs.times), source)
    signal = epochs.get_data(picks, verbose="error")
    names = {code: name for name, code in epochs.event_id.items()}
    return Recording(
        source=source,
        signal=signal,
        channels=tuple(epochs.ch_names[index] for index in picks),
        rate=epochs.info["sfreq"],
        labels=[names[code] for code in epochs.events[:, 2]],
        cues=np.full(len(signal), round(-epochs.tmin * epochs.info["sfreq"])),
        microvolts=1e6,
    )
