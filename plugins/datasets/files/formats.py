"""Reads any of MNE's formats into a recording whose labels are still the file's own marks."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal

from mne import BaseEpochs

import orbital_bench as ob
from orbital_bench.plugins.datasets import iv2a
from orbital_bench.plugins.datasets.files import bids, epochs
from orbital_bench.plugins.datasets.files.clock import Clock
from orbital_bench.plugins.datasets.files.companions import suffix_of
from orbital_bench.plugins.datasets.files.finding import Found
from orbital_bench.plugins.datasets.files.opening import opened
from orbital_bench.plugins.datasets.files.order import Span
from orbital_bench.plugins.datasets.files.pauses import with_pauses
from orbital_bench.plugins.datasets.files.request import Request
from orbital_bench.plugins.datasets.files.triggers import with_triggers

HARMLESS = (
    "This filename|Channel names are not unique|.*[Pp]ass filter|Limited .* annotation"
    "|The data contains 'boundary|At least one epoch has multiple events|Data file name in EEG.data"
)
"""MNE's other warnings, such as that a file is cut short, reach the user."""


def read(found: Found, request: Request) -> tuple[ob.Recording, Clock | None]:
    """An event with several names gets the one that is a class's. Epochs have no clock."""
    channels, classes, encoding = request.channels, request.classes, request.encoding
    suffix, source = suffix_of(found.path), str(found.path)
    typing: Literal["absent", "inherited", "stated"] = "inherited" if suffix.startswith(".fif") else "absent"
    with _opened_quietly(found, encoding) as data:
        if found.bids_root and bids.type_channels(data, found.path, encoding):
            typing = "stated"
        if isinstance(data, BaseEpochs):
            label = epochs.by_latency if suffix == ".set" else epochs.by_name
            return label(ob.from_epochs(data, source, channels, typing), data, classes), None
        data.rename_channels(iv2a.channel_names(data.ch_names))
        untimed = bids.annotate(data, found.path, classes, encoding) if found.bids_root else {}
        raw, clock = data, Clock.unbroken(data.info["sfreq"], data.n_times)
        if suffix in (".edf", ".bdf"):
            raw, clock = with_pauses(data, found.path)
        began = data.info["meas_date"] and data.info["meas_date"].timestamp() + data.first_time
        clock = replace(clock, began=began, first_sample=data.first_samp)
        recording = replace(ob.from_raw(raw, source, channels, typing), ignored=untimed)
        return with_triggers(recording, raw, classes, request.marks_from), clock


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
