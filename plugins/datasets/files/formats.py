"""Reads a file of any format into recordings whose labels are still the file's own marks."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Literal

import orbital_bench as ob
from orbital_bench.plugins.datasets import iv2a
from orbital_bench.plugins.datasets.files import bids, epochs, gdf
from orbital_bench.plugins.datasets.files.companions import suffix_of
from orbital_bench.plugins.datasets.files.finding import Found
from orbital_bench.plugins.datasets.files.npz import read_npz
from orbital_bench.plugins.datasets.files.opening import opened
from orbital_bench.plugins.datasets.files.order import Span
from orbital_bench.plugins.datasets.files.pauses import with_pauses
from orbital_bench.plugins.datasets.files.triggers import Origin, with_triggers

HARMLESS = (
    "This filename|Channel names are not unique|.*[Pp]ass filter|Limited .* annotation"
    "|The data contains 'boundary|At least one epoch has multiple events|Data file name in EEG.data"
)
"""MNE's other warnings, such as that a file is cut short, reach the user."""


@dataclass(frozen=True, kw_only=True)
class Reader:
    classes: Mapping[str, str]
    """Each plain mark's class. Where an event has several names, it gets the one that is among these."""
    channels: Sequence[str] | None
    rate: float | None
    encoding: str
    marks_from: Origin

    def read(self, found: Found, labels_file: Path) -> list[ob.Recording]:
        suffix, source = suffix_of(found.path), str(found.path)
        with _quietly(found):
            if suffix == ".npz":
                return list(read_npz(found, self.channels, self.rate, self.classes, self.encoding))
            from mne import BaseEpochs

            typing: Literal["absent", "inherited", "stated"]
            typing = "inherited" if suffix in (".fif", ".fif.gz") else "absent"
            with opened(found.path, self.encoding) as data:
                if found.bids_root and bids.type_channels(data, found.path, self.encoding):
                    typing = "stated"
                if isinstance(data, BaseEpochs):
                    label = epochs.by_latency if suffix == ".set" else epochs.by_name
                    recording = label(ob.from_epochs(data, source, self.channels, typing), data, self.classes)
                else:
                    data.rename_channels(iv2a.channel_names(data.ch_names))
                    untimed = (
                        bids.annotate(data, found.path, self.classes, self.encoding)
                        if found.bids_root
                        else {}
                    )
                    raw = with_pauses(data, found.path) if suffix in (".edf", ".bdf") else data
                    recording = replace(ob.from_raw(raw, source, self.channels, typing), ignored=untimed)
                    recording = with_triggers(recording, raw, self.classes, self.marks_from)
        recording = replace(recording, day=found.day, run=found.run)
        return list(gdf.runs(gdf.revealed(recording, labels_file))) if suffix == ".gdf" else [recording]

    def span(self, found: Found) -> Span | None:
        """When the recording began and how long it lasts, if the file says so."""
        if suffix_of(found.path) == ".npz":
            return None
        with _quietly(found), opened(found.path, self.encoding) as data:
            start = (found.bids_root and bids.acquired(found.path, self.encoding)) or data.info["meas_date"]
            samples = len(data.times) * len(getattr(data, "events", [0]))
            offset = timedelta(seconds=getattr(data, "first_time", 0))
            return (start + offset, timedelta(seconds=samples / data.info["sfreq"])) if start else None


@contextmanager
def _quietly(found: Found) -> Iterator[None]:
    with ob.reading(found.path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", HARMLESS)
        yield
