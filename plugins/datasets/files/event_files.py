"""Which file of events belongs to a recording. Called before every run, so MNE is not imported."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import orbital_bench as ob
from orbital_bench.plugins.datasets.files.companions import holds_samples, suffix_of
from orbital_bench.plugins.datasets.files.finding import FIELDS, Found, matching, unpadded

EVENT_FIELDS = (*FIELDS, "{name}")
BESIDE = re.compile(
    r"(?i)(.+?)(?:[-_.](?:events?|eve|annot|annotations|markers)\.(?:[ct]sv|txt|fif|fif\.gz)|\.eve)"
)
"""The name of a file of events, which begins with its recording's."""
ENDING = re.compile(r"[-_](eeg|raw)$")
"""What BIDS and MNE put at the end of a recording's name, and not in that of its events."""


def event_files(found: list[Found], pattern: str | None, root: Path) -> set[Path]:
    """The files that hold the events of one of these, and so are no recordings."""
    named = zip(found, _by_pattern(found, pattern, root), strict=True) if pattern else ()
    return {file for one, files in named for file in files if file != one.path}.union(*_named_after(found))


def with_event_files(recordings: list[Found], pattern: str | None, root: Path) -> list[Found]:
    candidates = _by_pattern(recordings, pattern, root) if pattern else _named_after(recordings)
    recordings = [
        replace(one, events=tuple(files)) for one, files in zip(recordings, candidates, strict=True)
    ]
    owners: dict[tuple[Path, ...], Path] = {}
    for one in recordings:
        if (
            pattern
            and len(one.events) == 1
            and (first := owners.setdefault(one.events, one.path)) != one.path
        ):
            raise ob.InputError(
                f"dataset.events: {one.events[0]} fits both {first} and {one.path}; tell their events apart "
                f"with {', '.join(EVENT_FIELDS)}"
            )
    return recordings


def _named_after(found: list[Found]) -> list[list[Path]]:
    """For each file, the files of events beside it. A BIDS folder has its own rules."""
    beside: dict[tuple[Path, str], list[Path]] = {}
    for folder in {one.path.parent for one in found if not one.bids_root}:
        for file in sorted(folder.iterdir()):
            if (match := BESIDE.fullmatch(file.name)) and file.is_file():
                beside.setdefault((folder, match[1].casefold()), []).append(file)
    return [
        [
            file
            for name in dict.fromkeys([_name(one).casefold(), ENDING.sub("", _name(one).casefold())])
            for file in beside.get((one.path.parent, name), [])
            if not (suffix_of(file).startswith(".fif") and holds_samples(file))
        ]
        for one in found
    ]


def _name(one: Found) -> str:
    return one.path.name[: -len(suffix_of(one.path))]


def _by_pattern(found: list[Found], pattern: str, root: Path) -> list[list[Path]]:
    """For each file, those whose fields are its own. Without a folder, those beside it come first."""
    pattern = str(Path(pattern).expanduser())
    fields = [field[1:-1] for field in EVENT_FIELDS if field in pattern]

    @cache
    def by_fields(folder: Path) -> dict[tuple[ob.Subject, ...], list[Path]]:
        files: dict[tuple[ob.Subject, ...], list[Path]] = {}
        for file, values in sorted(matching(pattern, folder, "dataset.events", EVENT_FIELDS).items()):
            files.setdefault(tuple(unpadded(values[field]) for field in fields), []).append(file)
        return files

    def of(one: Found) -> list[Path]:
        own = tuple(unpadded(_name(one) if field == "name" else getattr(one, field)) for field in fields)
        beside = by_fields(one.path.parent).get(own) if len(Path(pattern).parts) == 1 else None
        return beside or by_fields(root).get(own, [])

    return list(map(of, found))
