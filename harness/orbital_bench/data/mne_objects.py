"""Recordings from MNE's objects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from orbital_bench.data.channels import positions
from orbital_bench.data.recording import Recording
from orbital_bench.errors import InputError

if TYPE_CHECKING:
    from mne import Info
    from mne.io import BaseRaw


def pick(info: Info, channels: Sequence[str] | None, source: str) -> list[int]:
    """The named channels, or else all the EEG channels that are not marked bad."""
    if channels:
        return positions(channels, info.ch_names, source)
    kinds = zip(info.ch_names, info.get_channel_types(), strict=True)
    picks = [i for i, (name, kind) in enumerate(kinds) if kind == "eeg" and name not in info["bads"]]
    if not picks:
        raise InputError(
            f"{source}: no EEG channel; choose `dataset.channels` from {', '.join(info.ch_names)}"
        )
    return picks


def from_raw(
    raw: BaseRaw, source: str, classes: Mapping[str, str], channels: Sequence[str] | None
) -> Recording:
    """A run whose trials are the annotations that `classes` maps to a class."""
    picks = pick(raw.info, channels, source)
    marks = raw.annotations
    trials = [index for index, mark in enumerate(marks.description) if mark in classes]
    return Recording(
        source=source,
        signal=raw.get_data(picks),
        channels=tuple(raw.ch_names[index] for index in picks),
        rate=raw.info["sfreq"],
        labels=[classes[marks.description[trial]] for trial in trials],
        cues=np.rint((marks.onset[trials] - raw.first_time) * raw.info["sfreq"]),
        microvolts=1e6,
    )
