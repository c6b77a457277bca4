"""Recordings from MNE's objects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from orbital_bench.data.eeg import Channel, Typing, select_channels
from orbital_bench.data.gaps import find_gaps, marks_a_gap
from orbital_bench.data.recording import Recording, refuse_oversize

if TYPE_CHECKING:
    from mne import BaseEpochs, Info
    from mne.io import BaseRaw


def pick(
    info: Info,
    channels: Sequence[str] | None,
    source: str,
    read: Callable[[list[int]], np.ndarray] | None = None,
) -> list[int]:
    """The named channels, or else the EEG. Without `read`, it is told by names and types alone."""
    return select_channels(_channels(info), channels, source, read, "inherited")[0]


def from_raw(
    raw: BaseRaw, source: str, channels: Sequence[str] | None, typing: Typing = "inherited"
) -> Recording:
    """A run with a trial at every annotation that marks no gap, labelled by its text."""
    recording = _unlabelled(raw, raw.n_times, source, channels, typing)
    marks = raw.annotations.description.tolist()
    onsets = (raw.annotations.onset - raw.first_time) * recording.rate
    lengths = np.nan_to_num(raw.annotations.duration) * recording.rate
    events = [index for index, mark in enumerate(marks) if not marks_a_gap(mark)]
    return replace(
        recording,
        labels=[marks[index] for index in events],
        cues=np.rint(onsets[events]),
        gaps=find_gaps(recording.signal, zip(marks, onsets, lengths, strict=True)),
    )


def from_epochs(
    epochs: BaseEpochs, source: str, channels: Sequence[str] | None, typing: Typing = "inherited"
) -> Recording:
    """Epochs labelled by their events' names, each with its cue at time zero."""
    recording = _unlabelled(epochs, len(epochs.events) * len(epochs.times), source, channels, typing)
    names = {code: name for name, code in epochs.event_id.items()}
    return replace(
        recording,
        labels=[names[code] for code in epochs.events[:, 2]],
        cues=np.full(len(recording.signal), round(-epochs.tmin * recording.rate)),
    )


def _unlabelled(
    data: BaseRaw | BaseEpochs, samples: int, source: str, channels: Sequence[str] | None, typing: Typing
) -> Recording:
    @lru_cache(maxsize=1)  # mostly, the channels that are judged are those that are kept
    def read(*picks: int) -> np.ndarray:
        refuse_oversize(len(picks) * samples, source)
        return data.get_data(list(picks), verbose="error")

    picks, left_out = select_channels(
        _channels(data.info), channels, source, lambda picks: read(*picks), typing
    )
    return Recording(
        source=source,
        signal=read(*picks),
        channels=tuple(data.ch_names[index] for index in picks),
        rate=data.info["sfreq"],
        labels=(),
        microvolts=1e6,
        left_out=left_out,
    )


def _channels(info: Info) -> list[Channel]:
    return [
        Channel(name, kind, bad=name in info["bads"], placed=bool(np.nan_to_num(channel["loc"][:3]).any()))
        for name, kind, channel in zip(info.ch_names, info.get_channel_types(), info["chs"], strict=True)
    ]
