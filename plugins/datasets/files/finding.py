"""Which files a path names, and whose day and run each one is. Nothing here opens a recording."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path

from orbital_bench.data.recording import Subject
from orbital_bench.errors import InputError

SUFFIXES = (".edf", ".bdf", ".gdf", ".vhdr", ".set", ".fif", ".fif.gz", ".npz")
FIELDS = ("{subject}", "{day}", "{run}")


@dataclass(frozen=True)
class Found:
    path: Path
    subject: Subject
    day: str
    run: str
    bids_root: Path | None = None


def unpadded(name: Subject) -> Subject:
    """`007` in a file's name is subject or run 7."""
    return int(name) if str(name).isdecimal() else name


def find(pattern: str, root: Path, task: str | None) -> list[Found]:
    """The recordings that a file name, a pattern or a BIDS folder stands for, in natural order."""
    pattern = str(Path(pattern).expanduser())
    place = root / pattern
    if (place / "dataset_description.json").is_file():
        found = _in_bids(place, task)
    elif place.is_dir():
        raise InputError(
            f"{place} is a folder, but without BIDS's dataset_description.json; name its files with a "
            f"pattern such as {Path(pattern, '{subject}_{run}.edf')}"
        )
    else:
        found = _matching(pattern, root)
    if not found:
        raise InputError(
            f"{place}: no such recording{f' of task {task}' if task else ''} (formats: "
            f"{', '.join(SUFFIXES)}); correct `dataset.path`, "
            "which is relative to --data or the working directory"
        )
    return sorted(found, key=lambda one: [natural(one.day), natural(one.run), str(one.path)])


def companions(found: Found) -> list[Path]:
    """The other files that reading this one depends on."""
    path = found.path
    others = [path.with_suffix(".fdt")] if path.suffix.lower() == ".set" else []
    if path.suffix.lower() == ".vhdr":
        names = re.findall(rb"(?im)^(?:Data|Marker)File *= *(.*?)\s*$", path.read_bytes())
        others += [path.parent / os.fsdecode(name) for name in names]
        others += [path.with_suffix(suffix) for suffix in (".eeg", ".vmrk")]
    if found.bids_root:
        # Sidecars are inherited from every folder above.
        folders = [folder for folder in path.parents if folder.is_relative_to(found.bids_root)]
        others += [file for folder in folders for kind in ("*.tsv", "*.json") for file in folder.glob(kind)]
    return sorted(set(filter(Path.is_file, others)))


def _matching(pattern: str, root: Path) -> list[Found]:
    parts = [part for part in re.split(r"(\{\w*\}|\*+)", pattern) if part]
    wildcards, expression = "", ""
    for part, following in zip(parts, [*parts[1:], ""], strict=True):
        if part in FIELDS:
            name = part[1:-1]
            # Where two fields touch, as in A01T, the first is a run of digits or of letters.
            text = r"\d+|[^\W\d_]+" if following in FIELDS else r"[^/\\]+?"
            expression += f"(?P={name})" if f"(?P<{name}>" in expression else f"(?P<{name}>{text})"
            wildcards += "?*"
        elif part.startswith("{"):
            raise InputError(f"dataset.path: {part} in {pattern} is not one of {', '.join(FIELDS)}")
        elif part.startswith("*"):
            expression += r"[^/\\]*"
            wildcards += "*"
        else:
            expression += re.escape(part)
            wildcards += glob.escape(part)
    found = []
    for name in glob.glob(wildcards, root_dir=root):  # noqa: PTH207 (Path.glob takes no absolute pattern)
        if name.lower().endswith(SUFFIXES) and (match := re.fullmatch(expression, name)):
            fields = {"subject": "1", "day": "1", "run": Path(name).name, **match.groupdict()}
            found.append(Found(root / name, unpadded(fields["subject"]), fields["day"], fields["run"]))
    return found


def _in_bids(folder: Path, task: str | None) -> list[Found]:
    found = []
    for path in folder.glob("sub-*/**/eeg/sub-*_eeg.*"):
        entities = dict(re.findall(r"([a-z]+)-([^_]+)_", path.name))
        if path.name.lower().endswith(SUFFIXES) and task in (None, entities.get("task")):
            run = entities.get("run", entities.get("task", "1"))
            found.append(Found(path, unpadded(entities["sub"]), entities.get("ses", "1"), run, folder))
    return found


def natural(name: Subject) -> list[Subject]:
    """A sort key that puts run 2 before run 10."""
    return [unpadded(part) for part in re.split(r"(\d+)", str(name))]
