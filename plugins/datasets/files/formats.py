"""Reads a file of any format into recordings whose labels are still the file's own marks."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orbital_bench.data.mne_objects import from_epochs, from_raw
from orbital_bench.data.recording import Recording, reading
from orbital_bench.plugins.datasets import iv2a
from orbital_bench.plugins.datasets.files import gdf
from orbital_bench.plugins.datasets.files.finding import Found
from orbital_bench.plugins.datasets.files.marks import plain_mark
from orbital_bench.plugins.datasets.files.npz import read_npz

if TYPE_CHECKING:
    from mne import BaseEpochs
    from mne.io import BaseRaw

HARMLESS = "This filename|Channel names are not unique|.*participants|.*[Pp]ass filter|Unable to map"
"""MNE's other warnings, such as that a file is cut short, reach the user."""


def read_file(
    found: Found,
    channels: Sequence[str] | None,
    wanted: Collection[str],
    labels_file: Path,
    rate: float | None,
) -> list[Recording]:
    """`wanted` are the marks that name a class: a file that has two sets of marks uses the one with these."""
    suffix, source = found.path.suffix.lower(), str(found.path)
    with reading(source), warnings.catch_warnings():
        warnings.filterwarnings("ignore", HARMLESS)
        if suffix == ".npz":
            return list(read_npz(found.path, channels, found.day, found.run, rate))
        from mne import BaseEpochs

        opened = _open(found)
        if isinstance(opened, BaseEpochs):
            recording = _epochs(opened, source, channels, wanted)
        else:
            opened.rename_channels(iv2a.channel_names(opened.ch_names))
            recording = _raw(opened, source, channels, wanted)
    recording = replace(recording, day=found.day, run=found.run)
    return list(gdf.runs(gdf.revealed(recording, labels_file))) if suffix == ".gdf" else [recording]


def _open(found: Found) -> Any:
    import mne

    path = found.path
    if found.bids_root:
        from mne_bids import get_bids_path_from_fname, read_raw_bids

        return read_raw_bids(get_bids_path_from_fname(path, check=False), verbose="warning")
    if path.name.lower().endswith((".fif", ".fif.gz")) and mne.what(path) == "epochs":
        return mne.read_epochs(path, preload=False, verbose="warning")
    try:
        return mne.io.read_raw(path, verbose="warning")
    except TypeError:
        if path.suffix.lower() != ".set":
            raise
        # EEGLAB keeps epochs under the same suffix, and this is how MNE reports them.
        return mne.read_epochs_eeglab(path, verbose="warning")


def _any_wanted(marks: Sequence[object], wanted: Collection[str]) -> bool:
    return any(plain_mark(mark) in wanted for mark in marks)


def _epochs(
    epochs: BaseEpochs, source: str, channels: Sequence[str] | None, wanted: Collection[str]
) -> Recording:
    recording = from_epochs(epochs, source, channels)
    codes = epochs.events[:, 2].astype(str).tolist()
    if not _any_wanted(recording.labels, wanted) and _any_wanted(codes, wanted):
        return replace(recording, labels=codes)
    return recording


def _raw(raw: BaseRaw, source: str, channels: Sequence[str] | None, wanted: Collection[str]) -> Recording:
    from mne import find_events

    recording = from_raw(raw, source, channels)
    if _any_wanted(recording.labels, wanted) or "stim" not in raw.get_channel_types():
        return recording
    # BioSemi keeps the amplifier's state above the sixteenth bit.
    events = find_events(
        raw, consecutive=True, shortest_event=1, mask=2**16 - 1, initial_event=True, verbose="error"
    )
    if not len(events):
        return recording
    return replace(recording, labels=events[:, 2].astype(str).tolist(), cues=events[:, 0] - raw.first_samp)
