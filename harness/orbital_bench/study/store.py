"""Finished tasks, one safetensors file each, named by key. Resuming is a cache hit."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from orbital_bench.artefact import Artefact
from orbital_bench.errors import InputError, RunError, refuse_newer
from orbital_bench.files import PARTIAL_SUFFIX, replacing

FORMAT = 1
PIECE_VALUES = 2**21
HEX_NAME = "[0-9a-f]" * 32
"""Matches a key, and a draft's name."""

Pieces = Callable[[str], Iterable[np.ndarray]]
"""From an array's name to its rows, in one piece or several."""


class DamagedFile(RunError):
    pass


def serialised(artefact: Artefact) -> bytes:
    arrays = {name: np.require(array, requirements="C") for name, array in artefact.arrays.items()}
    facts = json.dumps(artefact.facts, allow_nan=False)
    shapes = {name: array.shape for name, array in arrays.items()}
    digest = _digest(facts, shapes, lambda name: [arrays[name]])
    return save(arrays, {"orbital_bench_format": str(FORMAT), "facts": facts, "sha256": digest})


def write_artefact(path: Path, artefact: Artefact) -> None:
    with replacing(path) as draft:
        draft.write_bytes(serialised(artefact))


def read_artefact(path: Path) -> Artefact:
    with _opened(path) as file:
        arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
        return Artefact(arrays, _checked_facts(path, file, lambda name: [arrays[name]]))


def checksum(path: Path) -> str | None:
    """The digest that a stored file carries. `read_artefact` refuses a file that does not match it."""
    try:
        with safe_open(path, "numpy") as file:
            return (file.metadata() or {}).get("sha256")
    except (OSError, SafetensorError):
        return None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "numpy") as file:
            refuse_newer(path, int((file.metadata() or {})["orbital_bench_format"]), FORMAT)
            yield file
    except InputError:
        raise
    except (OSError, SafetensorError, KeyError, ValueError, TypeError) as error:
        raise DamagedFile(f"{path} is missing or damaged; run the suite again to recompute it") from error


def _checked_facts(path: Path, file: Any, pieces: Pieces) -> dict[str, Any]:
    metadata = file.metadata()
    shapes = {name: tuple(file.get_slice(name).get_shape()) for name in file.offset_keys()}
    if _digest(metadata["facts"], shapes, pieces) != metadata["sha256"]:
        raise DamagedFile(f"{path} does not match its checksum; run the suite again to recompute it")
    return json.loads(metadata["facts"])


def _small_pieces(path: Path, file: Any, name: str) -> Iterator[np.ndarray]:
    shape = file.get_slice(name).get_shape()
    if math.prod(shape) <= PIECE_VALUES:
        yield file.get_tensor(name)
        return
    rows = max(1, PIECE_VALUES // math.prod(shape[1:]))
    for start in range(0, shape[0], rows):
        # What was read of a file counts as memory until it is closed.
        with safe_open(path, "numpy") as afresh:
            yield afresh.get_slice(name)[start : min(start + rows, shape[0])]


def _digest(facts: str, shapes: Mapping[str, tuple[int, ...]], pieces: Pieces) -> str:
    digest = hashlib.sha256(facts.encode())
    for name, shape in sorted(shapes.items()):
        for index, piece in enumerate(pieces(name)):
            if not index:
                digest.update(f"{name} {piece.dtype} {shape}".encode())
            digest.update(piece.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


@dataclass(frozen=True)
class Store:
    folder: Path

    def path(self, key: str) -> Path:
        return self.folder / f"{key}.safetensors"

    def stored_keys(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob(f"{HEX_NAME}.safetensors") if path.is_file())

    def facts(self, key: str) -> dict[str, Any] | None:
        """Unchecked. None for a link, another program's file, or one too damaged to tell."""
        try:
            with _opened(self.path(key)) as file:
                return None if self.path(key).is_symlink() else json.loads(file.metadata()["facts"])
        except DamagedFile:
            return None

    def remove_drafts(self) -> None:
        """Those of workers that were killed."""
        for path in self.folder.glob(f".{HEX_NAME}{PARTIAL_SUFFIX}"):
            path.unlink()

    def read(self, key: str) -> Artefact:
        return read_artefact(self.path(key))

    def write(self, key: str, result: Artefact | Path) -> None:
        """A path is a draft that a worker on this machine has written."""
        if isinstance(result, Path):
            result.replace(self.path(key))
        else:
            write_artefact(self.path(key), result)

    def holds(self, key: str) -> bool:
        """Whether the result is there, and whole. It holds only a piece of it at a time."""
        path = self.path(key)
        try:
            with _opened(path) as file:
                _checked_facts(path, file, partial(_small_pieces, path, file))
        except DamagedFile:
            return False
        return True
