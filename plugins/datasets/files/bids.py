"""What a BIDS folder says about a recording: its events, its channels' types and when it was made."""

from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from mne.io import BaseRaw

import orbital_bench as ob
from orbital_bench.plugins.datasets.files.event_tables import marks_of, rows_of, seconds_in, untimed

TYPES = {"EEG": "eeg", "TRIG": "stim", "EOG": "eog", "HEOG": "eog", "VEOG": "eog", "ECG": "ecg", "EMG": "emg"}


def type_channels(raw: BaseRaw, path: Path, encoding: str) -> bool:
    """Apply channels.tsv, and tell whether it gives every channel a type."""
    if not (table := _sidecar(path, "channels")):
        return False
    rows = {
        ob.Channel(row.get("name", "")).plain_name: row for row in rows_of(table, "name", encoding).values()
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
    rows = rows_of(table, "onset", encoding)
    marks = marks_of(rows, wanted, table)
    onsets, durations = (seconds_in(rows, column, table) for column in ("onset", "duration"))
    without_onset = untimed(marks, onsets, wanted, table)
    raw.annotations.delete(np.flatnonzero([not ob.marks_a_gap(mark) for mark in raw.annotations.description]))
    raw.annotations.append(
        np.array(list(onsets.values())) + raw.first_time,
        [max(durations.get(line, 0), 0) for line in onsets],
        [marks[line] for line in onsets],
    )
    return without_onset


def acquired(path: Path, encoding: str) -> datetime | None:
    """When the recording began, by scans.tsv."""
    for table in path.parents[1].glob("*_scans.tsv"):
        for row in rows_of(table, "filename", encoding).values():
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
