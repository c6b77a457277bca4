"""Which files a path names, and whose day and run each one is."""

import glob
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import orbital_bench as ob
from orbital_bench.plugins.datasets.files.companions import later_parts, suffix_of

OF_RECORDINGS = (".edf", ".bdf", ".gdf", ".vhdr", ".set", ".fif", ".fif.gz", ".npz")
ARRAYS = (".npz", ".mat")
TABLES = (".csv", ".tsv", ".txt")
PRECEDENCE = (OF_RECORDINGS, (".xdf",), (".mat",), (".csv", ".tsv"), (".txt",))
"""An open extension takes the first kind that is there, as the others may be notes, labels or originals."""
SUFFIXES = tuple(suffix for kind in PRECEDENCE for suffix in kind)
FIELDS = ("{subject}", "{day}", "{run}")


@dataclass(frozen=True)
class Found:
    path: Path
    subject: ob.Subject
    day: str
    run: str
    bids_root: Path | None = None
    events: tuple[Path, ...] = ()
    """The files that `dataset.events` finds for it; or without that, those that are named after it."""


def unpadded(name: ob.Subject) -> ob.Subject:
    """`007` in a file's name is subject or run 7."""
    return int(name) if str(name).isdecimal() else name


def find(pattern: str, root: Path, task: str | None) -> list[Found]:
    """The recordings that a file name, a pattern or a BIDS folder stands for, in natural order."""
    pattern = str(Path(pattern).expanduser())
    place = root / pattern
    if (place / "dataset_description.json").is_file():
        found = _in_bids(place, task)
    elif place.is_dir():
        raise ob.InputError(
            f"{place} is a folder, but without BIDS's dataset_description.json; name its files with a "
            f"pattern such as {Path(pattern, '{subject}_{run}.edf')}"
        )
    elif place.is_file():
        found = [Found(place, 1, "1", place.name)]
    else:
        found = [
            Found(path, unpadded(own.get("subject", "1")), own.get("day", "1"), own.get("run", path.name))
            for path, own in matching(pattern, root, "dataset.path", FIELDS).items()
        ]
    known = [one for one in found if suffix_of(one.path) in SUFFIXES]
    if found and not known:
        raise ob.InputError(
            f"{found[0].path} is in no format that can be read; give `dataset.path` a file that ends in "
            f"{', '.join(SUFFIXES)}"
        )
    if not found:
        raise ob.InputError(
            f"{place}: no such recording{f' of task {task}' if task else ''}; check --data and "
            "`dataset.path`, which is relative to it or else to the working directory"
        )
    return sorted(known, key=lambda one: [natural(one.day), natural(one.run), str(one.path)])


def of_the_first_kind(found: list[Found]) -> list[Found]:
    kinds = ([one for one in found if suffix_of(one.path) in kind] for kind in PRECEDENCE)
    return next(filter(None, kinds), [])


def without_later_parts(found: list[Found]) -> list[Found]:
    """A split FIF is one recording, which is read from its first part."""
    fifs = [one.path for one in found if suffix_of(one.path).startswith(".fif")]
    if not any(re.search(r"(?i)-\d+\.fif|split-\d", path.name) for path in fifs):
        return found
    later = {part for path in fifs for part in later_parts(path)}
    return [one for one in found if one.path not in later]


def matching(pattern: str, root: Path, key: str, fields: tuple[str, ...]) -> dict[Path, dict[str, str]]:
    """Each file with the values of the pattern's fields. `key` is the option that holds the pattern."""
    suffix = next((suffix for suffix in SUFFIXES if pattern.lower().endswith(suffix)), "")
    parts = [part for part in re.split(r"(\{\w*\}|\*+)", pattern[: len(pattern) - len(suffix)]) if part]
    wildcards, expression = "", ""
    for part, following in pairwise([*parts, ""]):
        if part in fields:
            name = part[1:-1]
            # Where two fields touch, as in A01T, the first is a run of digits or of letters.
            text = r"\d+|[^\W\d_]+" if following in fields else r"[^/\\]+?"
            expression += f"(?P={name})" if f"(?P<{name}>" in expression else f"(?P<{name}>{text})"
            wildcards += "?*"
        elif re.fullmatch(r"\{\w*\}", part):
            raise ob.InputError(f"{key}: {part} in {pattern} is not one of {', '.join(fields)}")
        elif part.startswith("*"):
            expression += r"[^/\\]*"
            wildcards += "*"
        else:
            expression += re.escape(part)
            wildcards += glob.escape(part)
    # The extension matches in any case.
    expression += f"(?i:{re.escape(suffix)})"
    wildcards += "".join(f"[{letter}{letter.upper()}]" for letter in suffix)
    found = {}
    for name in glob.glob(wildcards, root_dir=root):  # noqa: PTH207 (Path.glob takes no absolute pattern)
        if (match := re.fullmatch(expression, name)) and (root / name).suffix:
            found[root / name] = match.groupdict()
    return found


def _in_bids(folder: Path, task: str | None) -> list[Found]:
    found = []
    for path in folder.glob("sub-*/**/eeg/sub-*_eeg.*"):
        entities = dict(re.findall(r"([a-z]+)-([^_]+)_", path.name))
        if path.name.lower().endswith(OF_RECORDINGS) and task in (None, entities.get("task")):
            run = entities.get("run", entities.get("task", "1"))
            found.append(Found(path, unpadded(entities["sub"]), entities.get("ses", "1"), run, folder))
    return found


def natural(name: ob.Subject) -> list[ob.Subject]:
    """A sort key that puts run 2 before run 10."""
    return [unpadded(part) for part in re.split(r"(\d+)", str(name))]
