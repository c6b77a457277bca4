"""Finished tasks, one safetensors file each, named by key. Resuming is a cache hit."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from orbital_bench.artefact import Artefact
from orbital_bench.errors import InputError, RunError
from orbital_bench.files import replacing

FORMAT = 1


class DamagedFile(RunError):
    pass


def write_artefact(path: Path, artefact: Artefact) -> None:
    arrays = {name: np.require(array, requirements="C") for name, array in artefact.arrays.items()}
    facts = json.dumps(artefact.facts, allow_nan=False)
    metadata = {"orbital_bench_format": str(FORMAT), "facts": facts, "sha256": _digest(arrays, facts)}
    with replacing(path) as draft:
        draft.write_bytes(save(arrays, metadata))


def read_artefact(path: Path) -> Artefact:
    try:
        with safe_open(path, "numpy") as file:
            metadata, arrays = (
                file.metadata() or {},
                {name: file.get_tensor(name) for name in file.offset_keys()},
            )
        version, facts, digest = int(metadata["orbital_bench_format"]), metadata["facts"], metadata["sha256"]
    except (OSError, SafetensorError, KeyError, ValueError, TypeError) as error:
        raise DamagedFile(f"{path} is missing or damaged; run the suite again to recompute it") from error
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this release reads up to {FORMAT}; upgrade orbital-bench"
        )
    if digest != _digest(arrays, facts):
        raise DamagedFile(f"{path} does not match its checksum; run the suite again to recompute it")
    return Artefact(arrays, json.loads(facts))


def _digest(arrays: dict[str, np.ndarray], facts: str) -> str:
    digest = hashlib.sha256(facts.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


@dataclass(frozen=True)
class Store:
    folder: Path

    def path(self, key: str) -> Path:
        return self.folder / f"{key}.safetensors"

    def stored_keys(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob(f"{'[0-9a-f]' * 32}.safetensors"))

    def read(self, key: str) -> Artefact:
        return read_artefact(self.path(key))

    def write(self, key: str, artefact: Artefact) -> None:
        write_artefact(self.path(key), artefact)

    def holds(self, key: str) -> bool:
        """Whether the result is there, and whole."""
        try:
            self.read(key)
        except DamagedFile:
            return False
        return True
