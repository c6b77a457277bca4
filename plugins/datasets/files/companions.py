"""The other files that reading a recording depends on. Called before every run, so MNE is not imported."""

import gzip
import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import orbital_bench as ob

FIF_ROLE, FIF_FILE_NAME, FIF_ROLE_NEXT_FILE = 115, 118, 2
FIF_DATA_BUFFER, FIF_EPOCH = 300, 302


def suffix_of(path: Path) -> str:
    """The extension, in lower case."""
    return ".fif.gz" if path.name.lower().endswith(".fif.gz") else path.suffix.lower()


def companions(path: Path, bids_root: Path | None) -> list[Path]:
    others: list[Path | None] = []
    match suffix_of(path):
        case ".set":
            others += [eeglab_data(path)]
        case ".vhdr":
            others += brainvision_files(path)
        case ".fif" | ".fif.gz":
            others += later_parts(path)
    if bids_root:
        # Sidecars are inherited from every folder above.
        folders = [folder for folder in path.parents if folder.is_relative_to(bids_root)]
        others += [file for folder in folders for kind in ("*.tsv", "*.json") for file in folder.glob(kind)]
    return sorted({file for file in others if file and file.is_file()})


def brainvision_files(header: Path) -> tuple[Path | None, Path | None]:
    """The data and the markers: those that the header names, or else those that share its name."""
    with ob.reading(header):
        text = header.read_bytes()

    def find(key: bytes, suffix: str) -> Path | None:
        names = re.findall(rb"(?im)^%bFile *= *(.+?)\s*$" % key, text)
        return _first_present(*(header.parent / os.fsdecode(n) for n in names), header.with_suffix(suffix))

    return find(b"Data", ".eeg"), find(b"Marker", ".vmrk")


def eeglab_data(path: Path) -> Path | None:
    """The .fdt file that a .set names, or else the one that shares its name."""
    if not any(file.suffix.lower() == ".fdt" for file in path.parent.iterdir()):
        return None
    from scipy.io import loadmat

    named = []
    with ob.reading(path), suppress(NotImplementedError):  # SciPy does not read MATLAB's format 7.3
        fields = loadmat(path, variable_names=["EEG", "data"], simplify_cells=True)
        if isinstance(name := fields.get("EEG", fields).get("data"), str):
            named.append(path.parent / name)
    return _first_present(*named, path.with_suffix(".fdt"))


def _first_present(*paths: Path) -> Path | None:
    """Windows, where these files are written, ignores the case of their names."""
    for path in paths:
        if path.is_file():
            return path
        if alike := sorted(file for file in path.parent.glob("*") if file.name.lower() == path.name.lower()):
            return alike[0]
    return None


def later_parts(path: Path) -> list[Path]:
    """The files in which a FIF that was split goes on."""
    parts = [path]
    with ob.reading(path):
        while (following := _next_part(parts[-1])) and following.is_file() and following not in parts:
            parts.append(following)
    return parts[1:]


def holds_samples(path: Path) -> bool:
    """Whether a FIF is a recording, and not just events."""
    with ob.reading(path):
        return any(kind in (FIF_DATA_BUFFER, FIF_EPOCH) for kind, _ in _tags(path))


def _next_part(path: Path) -> Path | None:
    role = None
    for kind, content in _tags(path):
        if kind == FIF_ROLE:
            role = int.from_bytes(content)
        elif kind == FIF_FILE_NAME and role == FIF_ROLE_NEXT_FILE:
            return path.parent / content.decode("latin1")
    return None


def _tags(path: Path) -> Iterator[tuple[int, bytes]]:
    """A FIF is a chain of tags: kind, type, size and the next tag's place, then the content."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while len(head := file.read(16)) == 16:
            kind, _, size, following = struct.unpack(">iiIi", head)
            end = file.tell() + size
            yield kind, file.read(size) if kind in (FIF_ROLE, FIF_FILE_NAME) else b""
            file.seek(max(end, following))
