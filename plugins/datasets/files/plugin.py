"""A user's own recordings, in any common format."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

import orbital_bench as ob
from orbital_bench.plugins.datasets.files import gdf
from orbital_bench.plugins.datasets.files.clock import Clock
from orbital_bench.plugins.datasets.files.companions import companions, suffix_of
from orbital_bench.plugins.datasets.files.epochs import each_once
from orbital_bench.plugins.datasets.files.finding import (
    TABLES,
    Found,
    find,
    natural,
    unpadded,
    without_later_parts,
)
from orbital_bench.plugins.datasets.files.marks import Origin, in_order, plain_mark
from orbital_bench.plugins.datasets.files.npz import npz_arrays, npz_marks, npz_runs, read_npz
from orbital_bench.plugins.datasets.files.order import Run, Span, in_recorded_order, span_of
from orbital_bench.plugins.datasets.files.request import Request

MICROVOLTS = {"auto": None, "V": 1e6, "mV": 1e3, "uV": 1.0}


class Files(ob.Dataset):
    """Your own recordings: EDF, BDF, GDF, BrainVision, EEGLAB, FIF, BIDS, CSV, or .npz arrays."""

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
    """Where the cues are, if a file's marks disagree: annotations, trigger, both, or a channel's name."""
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
            files += [found.path, *companions(found.path, found.bids_root)]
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
        """The arrays that every file holds. There are none unless all are .npz files."""
        held = []
        for found in self._chosen():
            with ob.reading(found.path):
                held.append(npz_arrays(found.path) if suffix_of(found.path) == ".npz" else set())
        return set.intersection(*held)

    def marks(self) -> list[str]:
        """The distinct marks in .npz files, whatever `classes` is."""
        marks = {mark for found in self._chosen() for mark in npz_marks(found.path, (), self.encoding)}
        return sorted(set(map(plain_mark, marks)), key=in_order)

    def _chosen(self) -> list[Found]:
        return [found for subject in self.subject_names() for found in self._of(subject, None)]

    def _places(self, found: Found) -> list[tuple[str, str]]:
        """The days and runs in a file. Only an .npz can name its own."""
        with ob.reading(found.path):
            own = npz_runs(found, self.encoding) if suffix_of(found.path) == ".npz" else []
        return own or [(found.day, found.run)]

    def _span(self, found: Found) -> Span | None:
        if suffix_of(found.path) == ".npz":
            return None
        if suffix_of(found.path) in TABLES:
            return span_of(self._table(found)[1])
        from orbital_bench.plugins.datasets.files import formats

        return formats.span(found, self.encoding)

    def _parts(self, found: Found, classes: dict[str, str], root: Path | None) -> list[ob.Recording]:
        """The file's recordings, labelled with its own marks."""
        if (suffix := suffix_of(found.path)) == ".npz":
            with ob.reading(found.path):
                return list(read_npz(found, self.channels, self.rate, classes, self.encoding))
        if suffix in TABLES:
            return [replace(self._table(found)[0], day=found.day, run=found.run)]
        from orbital_bench.plugins.datasets.files import formats

        whole = formats.read(found, self.channels, classes, self.encoding, self.marks_from)
        whole = replace(whole, day=found.day, run=found.run)
        return (
            list(gdf.runs(gdf.revealed(whole, self._labels_file(found, root))))
            if suffix == ".gdf"
            else [whole]
        )

    def _table(self, found: Found) -> tuple[ob.Recording, Clock]:
        from orbital_bench.plugins.datasets.files import tables

        options = {field.name: getattr(self, field.name) for field in fields(Request)}
        with ob.reading(found.path):
            return tables.read(found.path, Request(**options | {"classes": dict(_marks(self.classes))}))

    def _classified(self, found: Found, root: Path | None) -> dict[tuple[str, str], list[ob.Recording]]:
        """The file's recordings by day and run. A GDF file has several of one, which are numbered."""
        classes = dict(_marks(self.classes))
        parts = self._parts(found, classes, root)
        if self.rate and (other := {part.rate for part in parts} - {self.rate}):
            raise ob.InputError(
                f"{found.path} is sampled at {min(other):g} Hz, but `dataset.rate` is {self.rate:g}; "
                "leave that out, and set `preprocessing.rate` if you mean to resample"
            )
        parts = [replace(part, labels=list(map(plain_mark, part.labels))) for part in parts]
        runs = [part.classified(classes) for part in parts]
        if not any(run.labels for run in runs):
            present = Counter(mark for part in parts for mark in part.labels).most_common(20)
            raise ob.InputError(
                f"{found.path} has none of the marks {', '.join(classes)}; it has "
                f"{', '.join(f'{mark} ({count}×)' for mark, count in present) or 'no marks at all'}. "
                "Correct `dataset.classes`, or leave the file out with `path`, `runs` or `task`"
            )
        sizes = Counter((run.day, run.run) for run in runs if run.labels)
        recordings: dict[tuple[str, str], list[ob.Recording]] = {}
        for run in runs:
            own = recordings.setdefault((run.day, run.run), [])
            number = 1 + sum(bool(earlier.labels) for earlier in own)
            name = f"{run.run}#{number}" if run.labels and sizes[run.day, run.run] > 1 else run.run
            whole = each_once(run) if run.signal.ndim == 3 else run
            own.append(replace(whole, microvolts=MICROVOLTS[self.unit], run=name))
        return recordings

    def _find(self, root: Path | None) -> list[Found]:
        patterns = [self.path] if isinstance(self.path, str) else self.path
        found = [one for pattern in patterns for one in find(pattern, root or Path(), self.task)]
        if twice := [path for path, count in Counter(one.path for one in found).items() if count > 1]:
            raise ob.InputError(f"dataset.path names {twice[0]} twice; make its entries distinct")
        return without_later_parts(found)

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
        return [one for one in found if not chosen or unpadded(one.run) in chosen]

    def _labels_file(self, found: Found, root: Path | None) -> Path:
        folder = (root or Path()) / Path(self.labels).expanduser() if self.labels else found.path.parent
        return folder / f"{found.path.stem}.mat"


def _marks(classes: Any) -> list[tuple[str, str]]:
    """Each mark with its class."""
    named = classes.items() if isinstance(classes, dict) else [(str(mark), mark) for mark in classes]
    return [
        (plain_mark(mark), name)
        for name, marks in named
        for mark in (marks if isinstance(marks, tuple) else (marks,))
    ]
