"""Events from a file of their own, and where they fall in a recording."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

import orbital_bench as ob
from orbital_bench.plugins.datasets.files import gdf
from orbital_bench.plugins.datasets.files.clock import UNIX_SECONDS, Clock
from orbital_bench.plugins.datasets.files.columns import role
from orbital_bench.plugins.datasets.files.companions import suffix_of
from orbital_bench.plugins.datasets.files.event_tables import Row, marks_of, rows_of, seconds_in, untimed
from orbital_bench.plugins.datasets.files.marks import plain_mark
from orbital_bench.plugins.datasets.files.request import Request

Kind = Literal["onset", "timestamp", "time", "sample", "mne sample", "mne onset", "mne date"]
"""What the events' times are: a table's, by its column's name, or one of MNE's."""

COLUMNS: dict[Kind, str] = {
    "onset": r"onset(time)?(s|secs?|seconds|ms)?",
    "sample": r"(onset)?samples?(index|idx|number)?",
    "timestamp": r"(lsl|unix)?timestamps?(s|ms)?",
    "time": r"(time|t)(s|secs?|seconds|ms)?|seconds",
}
AGREE_SECONDS = 0.1
YEAR_SECONDS = 365 * 86400
COARSE_SECONDS = 0.09
"""Timestamps in tenths of a second are too coarse to place a cue; those of a headset's packets are not."""
INSTEAD = "give the events as `onset`, in seconds from the first sample, or as `sample`"


@dataclass(frozen=True)
class Events:
    path: Path
    kind: Kind
    times: np.ndarray
    marks: Sequence[str]
    durations: np.ndarray
    untimed: Counter[str] = field(default_factory=Counter)


class Reading(NamedTuple):
    cues: np.ndarray
    stamps: np.ndarray | None = None
    """The events' times in seconds, if they were matched with the recording's timestamps."""


def with_events(run: ob.Recording, clock: Clock, file: Path, request: Request) -> ob.Recording:
    """The run with the file's events in place of its own marks."""
    with ob.reading(file):
        events = _read(file, request)
    cues, marks = _cues(events, clock, request, run.source), events.marks
    spans = ob.find_gaps(run.signal, zip(marks, cues, events.durations * clock.rate, strict=True))
    assert run.cues is not None
    own = zip(run.cues, run.labels, strict=True) if suffix_of(Path(run.source)) == ".gdf" else ()
    kept = [(cue, mark) for cue, mark in own if mark == gdf.NEW_RUN]
    kept += [(cue, mark) for cue, mark in zip(cues, marks, strict=True) if not ob.marks_a_gap(mark)]
    return replace(
        run,
        labels=[mark for _, mark in kept],
        cues=np.array([cue for cue, _ in kept], dtype=float),
        gaps=sorted({*run.gaps, *spans}),
        ignored=events.untimed,
    )


def with_events_beside(
    run: ob.Recording, clock: Clock, files: Sequence[Path], request: Request
) -> ob.Recording:
    """A file that nobody named gives a run the cues that it lacks, but never replaces those that it has."""
    if not (own := _trials(run, request)):
        if len(files) > 1:
            raise ob.InputError(
                f"{run.source} has {' and '.join(file.name for file in files)} beside it; "
                "name the one with its cues in `dataset.events`"
            )
        return with_events(run, clock, files[0], request)
    for file in files:
        try:
            other = _trials(with_events(run, clock, file, request), request)
        except ob.InputError as error:
            warnings.warn(f"{run.source} is read with its own marks, and without {error}", stacklevel=1)
            continue
        if other and not _agree(own, other, AGREE_SECONDS * run.rate):
            raise ob.InputError(
                f"{run.source} has {len(own)} cues of its own, and the {len(other)} in {file.name} differ; "
                "name that file in `dataset.events`, or set `dataset.marks_from: both` to ignore it"
            )
    return run


def _trials(run: ob.Recording, request: Request) -> list[tuple[float, str]]:
    assert run.cues is not None
    marks = zip(run.cues.tolist(), map(plain_mark, run.labels), strict=True)
    return sorted({(cue, request.classes[mark]) for cue, mark in marks if mark in request.classes})


def _agree(own: list[tuple[float, str]], other: list[tuple[float, str]], reach: float) -> bool:
    return len(own) == len(other) and all(
        one[1] == two[1] and abs(one[0] - two[0]) <= reach for one, two in zip(own, other, strict=True)
    )


def _read(path: Path, request: Request) -> Events:
    suffix, name = suffix_of(path), path.name.lower()
    with path.open("rb") as file:
        by_mne = file.read(17) == b"# MNE-Annotations"
    if not (
        by_mne or suffix in (".fif", ".fif.gz", ".eve", ".lst") or name.endswith(("-eve.txt", "_eve.txt"))
    ):
        return _from_table(path, request)
    import mne

    if by_mne or "annot" in name:
        notes = mne.read_annotations(path)
        times = notes.onset + (notes.orig_time.timestamp() if notes.orig_time else 0)
        kind: Kind = "mne date" if notes.orig_time else "mne onset"
        return Events(path, kind, times, notes.description.tolist(), notes.duration)
    samples, _, codes = mne.read_events(path, verbose="error").T
    return Events(path, "mne sample", samples, codes.astype(str).tolist(), np.zeros(len(codes)))


def _from_table(path: Path, request: Request) -> Events:
    rows = rows_of(path, None, request.encoding)
    names = {name: re.sub(r"[\W_]", "", name) for row in rows.values() for name in row if name}
    timing = [(kind, name) for kind in COLUMNS for name in names if re.fullmatch(COLUMNS[kind], names[name])]
    if not timing:
        raise ob.InputError(
            f"{path} has no events, or no column that times them; its first line must name `onset` (seconds "
            "from the first sample), `sample` (counted from 0) or `timestamp` (on the recording's clock)"
        )
    (kind, column), marks = timing[0], _marks(rows, list(names), request, path)
    if dates := _dates(rows, column):
        # MNE writes annotations in this way, and counts from 1970 if the recording has no date.
        kind = "timestamp" if "description" not in names else "mne date"
        kind = "mne onset" if kind == "mne date" and max(dates.values()) < YEAR_SECONDS else kind
    times, durations = dates or seconds_in(rows, column, path), seconds_in(rows, "duration", path)
    return Events(
        path,
        kind,
        np.array(list(times.values())) / (1000 if names[column].endswith("ms") else 1),
        [marks[line] for line in times],
        np.array([max(durations.get(line, 0), 0) for line in times]),
        untimed(marks, times, request.classes, path),
    )


def _dates(rows: dict[int, Row], column: str) -> dict[int, float]:
    cells = {line: row[column] for line, row in rows.items() if column in row}
    if not all(re.match(r"\d{4}-\d\d-\d\d", cell) for cell in cells.values()):
        return {}
    dates = {line: datetime.fromisoformat(cell) for line, cell in cells.items()}
    return {line: date.replace(tzinfo=date.tzinfo or UTC).timestamp() for line, date in dates.items()}


def _marks(rows: dict[int, Row], names: list[str], request: Request, path: Path) -> dict[int, str]:
    """As in BIDS, or from a column with another of the usual names."""
    columns = (
        {"trial_type": marks_of(rows, request.classes, path)} if {"trial_type", "value"} & {*names} else {}
    )
    for name in names:
        if name != "trial_type" and (role(name) == "marker" or name in ("description", "type")):
            columns[name] = {line: row.get(name, "n/a") for line, row in rows.items()}
    if not columns:
        raise ob.InputError(f"{path} has no column of marks among {', '.join(names)}; call one `trial_type`")
    classes = {
        name: [request.classes.get(plain_mark(mark)) for mark in own.values()]
        for name, own in columns.items()
    }
    carrying = [name for name in columns if any(classes[name])] or list(columns)
    if any(classes[name] != classes[carrying[0]] for name in carrying):
        raise ob.InputError(
            f"{path}: the columns {' and '.join(carrying)} each carry the classes' marks, and differ; "
            "rename or delete those that do not hold the cues"
        )
    return columns[carrying[0]]


def _cues(events: Events, clock: Clock, request: Request, source: str) -> np.ndarray:
    """A time is read only in a way that its name allows, and that puts most cues inside the recording."""
    readings = _readings(events, clock, request, source)
    of_classes = np.array([plain_mark(mark) in request.classes for mark in events.marks], dtype=bool)
    if readings and not of_classes.any():
        return readings[0].cues
    inside = [np.mean((cues >= 0) & (cues <= clock.places[-1]), where=of_classes) for cues, _ in readings]
    fitting = [reading for reading, share in zip(readings, inside, strict=True) if share > 0.5]
    meanings = "`onset` for seconds from the first sample, `sample` for samples, or `timestamp` for its clock"
    if not fitting and events.kind == "timestamp" and clock.stamps is not None:
        raise ob.InputError(
            f"{events.path}: its timestamps, {events.times.min():.13g} to {events.times.max():.13g}, do not "
            f"fit the clock of {source}, which runs from {clock.stamps[0]:.3f} to {clock.stamps[-1]:.3f} s; "
            f"take both from one clock, or {INSTEAD}"
        )
    if not fitting and events.kind == "timestamp":
        raise ob.InputError(f"{events.path}: its timestamps do not fit {source}, which has none; {INSTEAD}")
    if not fitting:
        raise ob.InputError(
            f"{events.path}: its times, {events.times.min():g} to {events.times.max():g}, do not fit the "
            f"{clock.seconds[-1]:g} s of {source}; "
            + ("give that recording's events" if "mne" in events.kind else f"call their column {meanings}")
        )
    # An onset counts from the first sample, unless the recording's own clock would fit it better.
    settled = events.kind == "onset" and inside[0] == max(inside)
    if not settled and np.ptp([cues for cues, _ in fitting], axis=0).max() > 1:
        raise ob.InputError(
            f"{events.path}: its times may count from the first sample of {source}, or be on its clock; "
            f"call their column {meanings}"
        )
    cues, stamps = fitting[0]
    if stamps is not None:
        _refuse_coarse(stamps[of_classes], clock, events.path, source)
    return cues


def _refuse_coarse(stamps: np.ndarray, clock: Clock, path: Path, source: str) -> None:
    assert clock.stamps is not None
    if clock.stamp_step > max(COARSE_SECONDS, 2 / clock.rate):
        raise ob.InputError(
            f"{path}: the timestamps of {source} move in steps of {clock.stamp_step:.2g} s, too coarse to "
            f"place a cue; {INSTEAD}"
        )
    # On a clock that starts with the recording they are onsets, which a design may put on whole seconds.
    if not (stamps % 1).any() and abs(clock.stamps[0]) * clock.rate > 1.5:
        raise ob.InputError(f"{path}: its timestamps are whole seconds, too coarse to place a cue; {INSTEAD}")


def _readings(events: Events, clock: Clock, request: Request, source: str) -> list[Reading]:
    """The cues, for each thing that the times could be."""
    kind, times = events.kind, events.times
    if clock.first_sample and kind in ("sample", "mne onset"):
        raise ob.InputError(
            f"{events.path}: {source} begins at sample {clock.first_sample} of its acquisition, and nothing "
            "tells from where these events count; give a table with `onset`, in seconds from its first sample"
        )
    if kind in ("sample", "mne sample"):
        if (times % 1).any():
            raise ob.InputError(f"{events.path}: its samples are not whole; call a column of seconds `onset`")
        stored = times.astype(int) - (clock.first_sample if kind == "mne sample" else request.count_from or 0)
        if clock.first_repeat is not None and (stored >= clock.first_repeat).any():
            raise ob.InputError(
                f"{events.path}: {source} repeats rows from sample {clock.first_repeat} on, and nothing "
                "tells whether these samples count them; give the events as `onset` or `timestamp`"
            )
        rows = np.clip(stored, 0, len(clock.places) - 1)
        return [Reading(clock.places[rows] + stored - rows)]
    if kind == "mne date":
        return (
            [] if clock.began is None else [Reading(clock.place(times - clock.began, clock.seconds, source))]
        )
    readings = [] if kind == "timestamp" else [Reading(clock.place(times, clock.seconds, source))]
    if clock.stamps is not None and kind != "mne onset":
        # A Unix time is so large that only one unit can put it inside the recording.
        units = {1, clock.stamp_unit, *((1e3, 1e6, 1e9) if clock.stamps[0] > UNIX_SECONDS else ())}
        readings += [
            Reading(clock.place(times / unit, clock.stamps, source), times / unit) for unit in sorted(units)
        ]
    return readings
