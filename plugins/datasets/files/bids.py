"""What a BIDS folder says about a recording: its events, its channels' types and when it was made."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from mne.io import BaseRaw

import orbital_bench as ob
from orbital_bench.plugins.datasets.files.marks import plain_mark, undecodable

Row = dict[str, str]
"""A table's filled cells by their column's name, in lower case."""

TYPES = {"EEG": "eeg", "TRIG": "stim", "EOG": "eog", "HEOG": "eog", "VEOG": "eog", "ECG": "ecg", "EMG": "emg"}
EMPTY = ("", "n/a", "nan")


def type_channels(raw: BaseRaw, path: Path, encoding: str) -> bool:
    """Apply channels.tsv, and tell whether it gives every channel a type."""
    if not (table := _sidecar(path, "channels")):
        return False
    rows = {
        ob.Channel(row.get("name", "")).plain_name: row for row in _rows(table, "name", encoding).values()
    }
    plain = {name: ob.Channel(name).plain_name for name in raw.ch_names}
    unlisted = [name for name in raw.ch_names if plain[name] not in rows]
    if unlisted and (unknown := sorted(rows.keys() - plain.values())):
        raise ob.InputError(
            f"{table} lists {', '.join(unknown)}, but the recording has {', '.join(unlisted)}; "
            "give them the same names"
        )
    listed = {name: rows[plain[name]] for name in raw.ch_names if name not in unlisted}
    types = {name: TYPES.get(row["type"].upper(), "misc") for name, row in listed.items() if "type" in row}
    raw.set_channel_types(types, on_unit_change="ignore", verbose="error")
    raw.info["bads"] = [name for name, row in listed.items() if row.get("status", "").lower() == "bad"]
    return len(types) == len(raw.ch_names)


def annotate(raw: BaseRaw, path: Path, wanted: Collection[str], encoding: str) -> dict[str, int]:
    """Put events.tsv in place of the file's own events. Returns how often a mark has no onset."""
    if not (table := _sidecar(path, "events")):
        return {}
    rows = _rows(table, "onset", encoding)
    marks = _marks(rows, wanted, table)
    onsets, durations = (_seconds(rows, column, table) for column in ("onset", "duration"))
    untimed = [line for line in rows if line not in onsets]
    for line in untimed:
        if plain_mark(marks[line]) in wanted:
            raise ob.InputError(
                f"{table}, line {line}: the trial of {marks[line]} has no onset; "
                "give it one, or delete the line"
            )
    raw.annotations.delete(np.flatnonzero([not ob.marks_a_gap(mark) for mark in raw.annotations.description]))
    raw.annotations.append(
        np.array(list(onsets.values())) + raw.first_time,
        [max(durations.get(line, 0), 0) for line in onsets],
        [marks[line] for line in onsets],
    )
    return Counter(plain_mark(marks[line]) for line in untimed)


def acquired(path: Path, encoding: str) -> datetime | None:
    """When the recording began, by scans.tsv."""
    for table in path.parents[1].glob("*_scans.tsv"):
        for row in _rows(table, "filename", encoding).values():
            if Path(row.get("filename", "")).stem == path.stem:
                with suppress(ValueError):
                    time = datetime.fromisoformat(row.get("acq_time", ""))
                    return time.replace(tzinfo=time.tzinfo or UTC)
    return None


def _sidecar(path: Path, kind: str) -> Path | None:
    """The nearest table of this kind whose entities, such as `task-imagery`, are all the recording's."""
    entities = set(path.name.split("_")[:-1])
    for folder in path.parents:
        tables = [file for file in folder.glob(f"*{kind}.*") if file.suffix.lower() == ".tsv"]
        if fitting := [file for file in tables if set(file.name.split("_")[:-1]) <= entities]:
            return max(fitting, key=lambda file: (file.name.count("_"), file.name))
        if (folder / "dataset_description.json").is_file():
            break
    return None


def _rows(table: Path, required: str, encoding: str) -> dict[int, Row]:
    """The rows by line number. Spreadsheets also save these tables with commas or semicolons."""
    try:
        text = table.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise undecodable(table, encoding) from error
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip("\t,; ")}
    header = lines.pop(min(lines, default=0), "")
    delimiter = next((sign for sign in "\t;," if sign in header), "\t")

    def cells(line: str) -> list[str]:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]

    columns = [name.lower().replace(" ", "_") for name in cells(header)]
    if required not in columns or any(name and columns.count(name) > 1 for name in columns):
        raise ob.InputError(
            f"{table}: its first line must name each column once, with `{required}` among them and tabs "
            f"between them, but is {header[:80]!r}"
        )
    rows = {}
    for number, line in lines.items():
        if any((values := cells(line))[len(columns) :]):
            raise ob.InputError(
                f"{table}, line {number} has more cells than the first line; put tabs between cells"
            )
        rows[number] = {
            name: cell for name, cell in zip(columns, values, strict=False) if cell.lower() not in EMPTY
        }
    return rows


def _seconds(rows: dict[int, Row], column: str, table: Path) -> dict[int, float]:
    cells = {line: row[column] for line, row in rows.items() if column in row}
    commas = [cell for cell in cells.values() if "," in cell]
    # In 1,234 beside 987, or beside 9.5, the comma may set off thousands.
    decimal = len(commas) == len(cells) or not all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", one) for one in commas)
    seconds = {}
    for line, cell in cells.items():
        number = cell.replace(",", ".") if decimal else cell
        if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", number):
            raise ob.InputError(
                f"{table}, line {line}: the {column} is {cell!r}; write it in seconds, as in 12.5"
            )
        seconds[line] = float(number)
    return seconds


def _marks(rows: dict[int, Row], wanted: Collection[str], table: Path) -> dict[int, str]:
    """Each row's `trial_type/value` or `trial_type`; or its `value`, if no row's type is wanted."""
    values = {line: row.get("value", "n/a") for line, row in rows.items()}
    types = {}
    for line, row in rows.items():
        if kind := row.get("trial_type", row.get("stim_type")):
            both = f"{kind}/{row.get('value', 'na')}"
            types[line] = both if plain_mark(both) in wanted else kind
    if any(plain_mark(kind) in wanted for kind in types.values()):
        # A row without a type goes by its value, unless the table numbers types and values differently.
        other = {
            plain_mark(kind) for line, kind in types.items() if plain_mark(kind) != plain_mark(values[line])
        }
        return {
            line: "n/a" if plain_mark(value) in other else value for line, value in values.items()
        } | types
    meanings: dict[str, str] = {}
    for line, kind in list(types.items()):
        if (value := plain_mark(values[line])) in wanted:
            if (first := meanings.setdefault(value, plain_mark(kind))) != plain_mark(kind):
                raise ob.InputError(
                    f"{table}, line {line}: the value {value} stands for both {first} and {kind}; "
                    f"list those that are cues in `dataset.classes`, as in {first}/{value}"
                )
            del types[line]
    return values | types
