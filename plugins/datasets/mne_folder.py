"""Where MNE and MOABB keep their downloads. Asking MNE itself would import it and write its settings."""

import json
import os
from pathlib import Path

import orbital_bench as ob


def mne_folder(root: Path | None, dataset: str) -> Path:
    """`root`, else `MNE_DATASETS_<dataset>_PATH`, else `MNE_DATA`, else `~/mne_data`."""
    if root is not None:
        return root
    settings = Path.home() / ".mne" / "mne-python.json"
    try:
        stored = json.loads(settings.read_bytes()) if settings.is_file() else {}
    except ValueError as error:
        raise ob.InputError(f"{settings}: not valid JSON ({error}); repair it, or pass --data") from error
    for key in (f"MNE_DATASETS_{dataset}_PATH", "MNE_DATA"):
        if folder := os.environ.get(key) or stored.get(key):
            return Path(folder).expanduser()
    return Path.home() / "mne_data"
