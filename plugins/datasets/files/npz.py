"""The arrays in NumPy's .npz format."""

from collections.abc import Callable
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.lib.format import MAGIC_PREFIX

import orbital_bench as ob

HOW_TO_SAVE = "save it with numpy.savez(file, x=trials, y=labels, rate=250, channels=names)"


def size(path: Path) -> int:
    """In bytes, once unpacked."""
    with path.open("rb") as file:
        if file.read(len(MAGIC_PREFIX)) == MAGIC_PREFIX:
            raise ob.InputError(
                f"{path} is one array, as numpy.save writes it, with no labels; {HOW_TO_SAVE}"
            )
    with ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def load(path: Path, wanted: Callable[[str], bool]) -> dict[str, np.ndarray | None]:
    """Every array's name, with the values of those that are wanted."""
    arrays = {}
    with np.load(path) as stored:
        for name in stored.files:
            try:
                arrays[name] = stored[name] if wanted(name) else None
            except ValueError as error:
                raise ob.InputError(
                    f"{path}: `{name}`: {error}; save it as plain numbers or strings"
                ) from error
    return arrays
