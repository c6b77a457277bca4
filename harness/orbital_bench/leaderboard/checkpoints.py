"""Finds checkpoints by their checksums, whatever their files are called."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from orbital_bench.errors import InputError


def checksum(path: Path) -> str | None:
    """The digest that a stored file carries. `read_artefact` refuses a file that does not match it."""
    try:
        with safe_open(path, "numpy") as file:
            return (file.metadata() or {}).get("sha256")
    except (OSError, SafetensorError):
        return None


def located(wanted: set[str], folder: Path) -> dict[str, Path]:
    found = {
        digest: path
        for path in sorted(folder.rglob("*.safetensors"))
        if path.is_file() and (digest := checksum(path)) in wanted
    }
    if missing := sorted(wanted - found.keys()):
        raise InputError(
            f"{folder} lacks {len(missing)} of the entry's {len(wanted)} checkpoints, such as {missing[0]}; "
            "point --checkpoints at the run that made the entry, or at a copy of its store"
        )
    return found
