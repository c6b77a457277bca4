"""A user's own recordings, in any common format."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

import orbital_bench as ob
from orbital_bench.plugins.datasets.files import arrays, gdf
from orbital_bench.plugins.datasets.files.clock import Clock
from orbital_bench.plugins.datasets.files.companions import companions, suffix_of
from orbital_bench.plugins.datasets.files.crowding import refuse_crowded
from orbital_bench.plugins.datasets.files.event_files import event_files, with_event_files
from orbital_bench.plugins.datasets.files.events import with_events, with_events_beside
from orbital_bench.plugins.datasets.files.finding import (
    ARRAYS,
    TABLES,
    Found,
    find,
    natural,
    of_the_first_kind,
    unpadded,
    without_later_parts,
)
from orbital_bench.plugins.datasets.files.marks import Origin, in_order, plain_mark
from orbital_bench.plugins.datasets.files.order import Run, Span, in_recorded_order, span_of
from orbital_bench.plugins.datasets.files.request import Request

MICROVOLTS = {"auto": None, "V": 1e6, "mV": 1e3, "uV": 1.0}


class Files(ob.Dataset):
    """Your own recordings: EDF, BDF, GDF, BrainVision, EEGLAB, FIF, BIDS, XDF, CSV, .npz or .mat."""

    name = "files"

    path: str | tuple[str, ...] = Field(min_length=1)
    """A file, a BIDS folder, or a pattern with `{subject}`, `{day}`, `{run}` and `*`; or a list of them."""
    classes: dict[str, ob.Subject | tuple[ob.Subject, ...]] | tuple[ob.Subject, ...] = Field(min_length=2)
    """Each class with its event mark or marks, as in `{left: 769, right: 770}`; or just the marks."""
    subjects: tuple[ob.Subject, ...] = ()
    """The subjects to study. By default, all that `path` finds."""
    runs: tuple[ob.Subject, ...] = ()
    """The values of `{run}` to read. By default, all."""
    task: str | None = None
    """In a BIDS folder, the task to read. By default, all."""
    channels: tuple[str, ...] | None = None
    """The channels to keep, in this order. By default, those known to be EEG and not marked bad."""
    unit: Literal["auto", "V", "mV", "uV"] = "auto"
    """The unit of the values as MNE or NumPy reads them. `auto` tells volts from microvolts by amplitude."""
    rate: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """The sampling rate of arrays and tables that give none. A file that gives another is refused."""
    columns: tuple[str, ...] | None = None
    """The names of all the columns of a CSV, in order, where it has no header or one with other names."""
    encoding: str = "utf-8"
    """The encoding of the text in EDF, BDF and BrainVision marks, tables and .npz bytes."""
    marks_from: Origin = "auto"
    """Where the cues are, if a file's marks disagree: annotations, trigger, both, a channel or a stream."""
    events: str | None = None
    """Each recording's file of events: a pattern like `path`, in which `{name}` is the recording's name."""
    stream: str | int | None = None
    """The name or number of the EEG stream in an XDF file. By default, the only one of type EEG."""
    axes: tuple[Literal["trials", "channels", "samples"], ...] | None = None
    """The order of the axes of an array x, as in `[channels, samples, trials]`."""
    count_from: Literal[0, 1] | None = None
    """The number of the first sample, in an array `cues` and a column `sample`. By default, 0."""
    labels: str | None = None
    """The folder of the true labels of GDF evaluation files, such as A01E.mat. By default, their own."""

    @field_validator("classes", mode="before")
    @classmethod
    def _names_as_text(cls, classes: Any) -> Any:
        return {str(name): marks for name, marks in classes.items()} if isinstance(classes, dict) else classes

    @field_validator("classes")
    @classmethod
    def _each_mark_once(cls, classes: Any) -> Any:
        counts = Counter(mark for mark, _ in _marks(classes))
        if twice := [mark for mark, count in counts.items() if count > 1]:
            raise ValueError(f"the mark {twice[0]} is listed twice; give each mark to one class")
        return classes

    @field_validator("axes")
    @classmethod
    def _each_axis_once(cls, axes: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if axes is not None and sorted(axes) not in (["channels", "samples"], sorted(arrays.AXES)):
            raise ValueError("list channels, samples and, unless x is continuous, trials, once each")
        return axes

    @field_validator("marks_from", "channels", "columns", mode="before")
    @classmethod
    def _numbers_as_names(cls, names: Any) -> Any:
        if isinstance(names, list | tuple):
            return [str(name) if type(name) is int else name for name in names]
        return str(names) if type(names) is int else names

    @field_validator("encoding")
    @classmethod
    def _a_text_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"{encoding} is no text encoding; give one such as latin1 or cp1252") from None
        return encoding

    def class_names(self) -> tuple[str, ...]:
        return tuple(sorted(map(str, self.classes)))

    def subject_names(self, root: Path | None = None) -> tuple[ob.Subject, ...]:
        return self.subjects or tuple(sorted({one.subject for one in self._find(root)}, key=natural))

    def files(self, subject: ob.Subject, root: Path | None, *, download: bool = True) -> list[Path]:
        files = []
        for found in self._of(subject, root):
            files += [found.path, *companions(found.path, found.bids_root), *found.events]
            if found.path.suffix.lower() == ".gdf" and (labels := self._labels_file(found, root)).is_file():
                files.append(labels)
        return list(dict.fromkeys(files))

    def read(self, subject: ob.Subject, root: Path | None) -> Iterator[ob.Recording]:
        runs = [Run(found, *place) for found in self._of(subject, root) for place in self._places(found)]
        for found, group in groupby(in_recorded_order(runs, self._span), key=lambda one: one[0].file):
            recordings = self._classified(found, root)
            for run, unordered in group:
                own = recordings.pop((run.day, run.run))
                yield from (replace(recording, unordered=unordered) for recording in own)
            del recordings, own  # before the next file is read

    def arrays(self) -> set[str]:
        """The arrays that every file holds. There are none unless all are .npz or MATLAB files."""
        held = []
        for found in self._chosen():
            with ob.reading(found.path):
                held.append(arrays.held(found) if suffix_of(found.path) in ARRAYS else set())
        return set.intersection(*held)

    def marks(self) -> list[str]:
        """The distinct marks in .npz and MATLAB files, whatever `classes` is."""
        marks = {mark for found in self._chosen() for mark in arrays.marks(found, self.encoding)}
        return sorted(set(map(plain_mark, marks)), key=in_order)

    def _chosen(self) -> list[Found]:
        return [found for subject in self.subject_names() for found in self._of(subject, None)]

    def _places(self, found: Found) -> list[tuple[str, str]]:
        """The days and runs in a file. Only arrays can name their own."""
        with ob.reading(found.path):
            own = arrays.runs(found, self.encoding) if suffix_of(found.path) in ARRAYS else []
        return own or [(found.day, found.run)]

    def _span(self, found: Found) -> Span | None:
        if (suffix := suffix_of(found.path)) in ARRAYS:
            return None
        if suffix in (*TABLES, ".xdf"):
            clock = _read(found, self._request())[1]
            return span_of(clock) if clock else None
        from orbital_bench.plugins.datasets.files import formats

        return formats.span(found, self.encoding)

    def _request(self) -> Request:
        options = {field.name: getattr(self, field.name) for field in fields(Request)}
        return replace(Request(**options), classes=dict(_marks(self.classes)))

    def _parts(self, found: Found, root: Path | None) -> list[ob.Recording]:
        """The file's recordings, labelled with its own marks or with those of its file of events."""
        request, is_gdf = self._request(), suffix_of(found.path) == ".gdf"
        # Marks that a file of events replaces need not agree, so none of them is taken for a class's.
        parts, clock = _read(found, replace(request, classes={}) if self.events else request)
        if self.events:
            if not clock:
                raise ob.InputError(f"{found.path} is not one continuous run; leave out `dataset.events`")
            parts = [with_events(parts[0], clock, found.events[0], request)]
        if is_gdf:
            parts = [gdf.revealed(parts[0], self._labels_file(found, root))]
        if found.events and clock and not self.events and self.marks_from == "auto":
            parts = [with_events_beside(parts[0], clock, found.events, request)]
        return list(gdf.runs(parts[0])) if is_gdf else parts

    def _classified(self, found: Found, root: Path | None) -> dict[tuple[str, str], list[ob.Recording]]:
        """The file's recordings by day and run. A GDF file has several of one, which are numbered."""
        classes = dict(_marks(self.classes))
        parts = self._parts(found, root)
        if self.rate and (other := {part.rate for part in parts} - {self.rate}):
            raise ob.InputError(
                f"{found.path} is sampled at {min(other):g} Hz, but `dataset.rate` is {self.rate:g}; "
                "leave that out, and set `preprocessing.rate` if you mean to resample"
            )
        parts = [replace(part, labels=list(map(plain_mark, part.labels))) for part in parts]
        for part in parts:
            refuse_crowded(part, classes)
        runs = [part.classified(classes) for part in parts]
        if not any(run.labels for run in runs):
            present = Counter(mark for part in parts for mark in part.labels).most_common(20)
            raise ob.InputError(
                f"{found.path} has none of the marks {', '.join(classes)}; it has "
                f"{', '.join(f'{mark} ({count}×)' for mark, count in present) or 'no marks at all'}. "
                "Correct `dataset.classes`, say where the marks are with `events` or `marks_from`, or leave "
                "the file out with `path`, `runs` or `task`"
            )
        sizes = Counter((run.day, run.run) for run in runs if run.labels)
        recordings: dict[tuple[str, str], list[ob.Recording]] = {}
        for run in runs:
            own = recordings.setdefault((run.day, run.run), [])
            number = 1 + sum(bool(earlier.labels) for earlier in own)
            name = f"{run.run}#{number}" if run.labels and sizes[run.day, run.run] > 1 else run.run
            own.append(replace(run, microvolts=MICROVOLTS[self.unit], run=name))
        return recordings

    def _find(self, root: Path | None) -> list[Found]:
        patterns = [self.path] if isinstance(self.path, str) else self.path
        root = root or Path()
        matches = [find(pattern, root, self.task) for pattern in patterns]
        events = event_files([one for own in matches for one in own], self.events, root)
        matches = [[one for one in own if one.path not in events] for own in matches]
        found = [one for own in matches for one in of_the_first_kind(own)]
        if twice := [path for path, count in Counter(one.path for one in found).items() if count > 1]:
            raise ob.InputError(f"dataset.path names {twice[0]} twice; make its entries distinct")
        return with_event_files(without_later_parts(found), self.events, root)

    def _of(self, subject: ob.Subject, root: Path | None) -> list[Found]:
        everyone = self._find(root)
        found = [one for one in everyone if one.subject == unpadded(subject)]
        if not found:
            present = sorted({str(one.subject) for one in everyone}, key=natural)
            raise ob.InputError(
                f"dataset.subjects: `path` finds no subject {subject}; choose from {', '.join(present)}"
            )
        chosen = set(map(unpadded, self.runs))
        if missing := chosen - {unpadded(one.run) for one in found}:
            raise ob.InputError(
                f"dataset.runs: subject {subject} has no run {min(missing, key=natural)}; "
                f"choose from {', '.join(dict.fromkeys(one.run for one in found))}"
            )
        found = [one for one in found if not chosen or unpadded(one.run) in chosen]
        for one in found if self.events else ():
            if len(one.events) != 1:
                raise ob.InputError(
                    f"dataset.events: {self.events} finds {', '.join(map(str, one.events)) or 'no file'} for "
                    f"{one.path}; correct it so that each recording has one"
                )
        return found

    def _labels_file(self, found: Found, root: Path | None) -> Path:
        folder = (root or Path()) / Path(self.labels).expanduser() if self.labels else found.path.parent
        return folder / f"{found.path.stem}.mat"


def _read(found: Found, request: Request) -> tuple[list[ob.Recording], Clock | None]:
    """Each reader is imported when it is needed, since its library takes a while."""
    suffix, clock = suffix_of(found.path), None
    with ob.reading(found.path):
        if suffix in ARRAYS:
            return arrays.read(found, request)
        if suffix in TABLES:
            from orbital_bench.plugins.datasets.files import tables

            run, clock = tables.read(found.path, request)
        elif suffix == ".xdf":
            from orbital_bench.plugins.datasets.files import xdf

            run, clock = xdf.read(found.path, request)
        else:
            from orbital_bench.plugins.datasets.files import formats

            run, clock = formats.read(found, request)
    return [replace(run, day=found.day, run=found.run)], clock


def _marks(classes: Any) -> list[tuple[str, str]]:
    """Each mark with its class."""
    named = classes.items() if isinstance(classes, dict) else [(str(mark), mark) for mark in classes]
    return [
        (plain_mark(mark), name)
        for name, marks in named
        for mark in (marks if isinstance(marks, tuple) else (marks,))
    ]
