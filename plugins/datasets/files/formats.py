"""Reads any of MNE's formats into a recording whose labels are still the file's own marks."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal

from mne import BaseEpochs

import orbital_bench as ob
from orbital_bench.plugins.datasets import iv2a
from orbital_bench.plugins.datasets.files import bids, epochs
from orbital_bench.plugins.datasets.files.companions import suffix_of
from orbital_bench.plugins.datasets.files.finding import Found
from orbital_bench.plugins.datasets.files.marks import Origin
from orbital_bench.plugins.datasets.files.opening import opened
from orbital_bench.plugins.datasets.files.order import Span
from orbital_bench.plugins.datasets.files.pauses import with_pauses
from orbital_bench.plugins.datasets.files.triggers import with_triggers

HARMLESS = (
    "This filename|Channel names are not unique|.*[Pp]ass filter|Limited .* annotation"
    "|The data contains 'boundary|At least one epoch has multiple events|Data file name in EEG.data"
)
"""MNE's other warnings, such as that a file is cut short, reach the user."""


def read(
    found: Found, channels: Sequence[str] | None, classes: Mapping[str, str], encoding: str, origin: Origin
) -> ob.Recording:
    """`classes` has each plain mark's class. An event with several names gets the one that is among these."""
    suffix, source = suffix_of(found.path), str(found.path)
    typing: Literal["absent", "inherited", "stated"] = "inherited" if suffix.startswith(".fif") else "absent"
    with _opened_quietly(found, encoding) as data:
        if found.bids_root and bids.type_channels(data, found.path, encoding):
            typing = "stated"
        if isinstance(data, BaseEpochs):
            label = epochs.by_latency if suffix == ".set" else epochs.by_name
            return label(ob.from_epochs(data, source, channels, typing), data, classes)
        data.rename_channels(iv2a.channel_names(data.ch_names))
        untimed = bids.annotate(data, found.path, classes, encoding) if found.bids_root else {}
        raw = with_pauses(data, found.path) if suffix in (".edf", ".bdf") else data
        recording = replace(ob.from_raw(raw, source, channels, typing), ignored=untimed)
        return with_triggers(recording, raw, classes, origin)


def span(found: Found, encoding: str) -> Span | None:
    """When the recording began and how long it lasts, if the file says so."""
    with _opened_quietly(found, encoding) as data:
        start = (found.bids_root and bids.acquired(found.path, encoding)) or data.info["meas_date"]
        samples = len(data.times) * len(getattr(data, "events", [0]))
        offset = timedelta(seconds=getattr(data, "first_time", 0))
        return (start + offset, timedelta(seconds=samples / data.info["sfreq"])) if start else None


@contextmanager
def _opened_quietly(found: Found, encoding: str) -> Iterator[Any]:
    with ob.reading(found.path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", HARMLESS)
        with opened(found.path, encoding) as data:
            yield data
