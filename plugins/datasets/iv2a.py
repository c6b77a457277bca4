"""BCI Competition IV-2a (Tangermann et al. 2012), as BNCI Horizon 2020 and the competition publish it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import orbital_bench as ob

ADDRESS = "https://lampx.tugraz.at/~bci/database/001-2014"
SUBJECTS = tuple(range(1, 10))
DAYS = {"T": "0train", "E": "1test"}
"""The letter in a file's name, and MOABB's name for that day."""
CLASSES = ("left_hand", "right_hand", "feet", "tongue")
"""In the order in which the files number them, from 1."""
EEG = (
    "Fz", "FC3", "FC1", "FCz", "FC2", "FC4", "C5", "C3", "C1", "Cz", "C2",
    "C4", "C6", "CP3", "CP1", "CPz", "CP2", "CP4", "P1", "Pz", "P2", "POz",
)  # fmt: skip
CHANNELS = (*EEG, "EOG1", "EOG2", "EOG3")
CUE_SECONDS = 2
"""From the start of a trial, which is what the .mat files mark, to its cue."""


def read_day(path: Path, day: str, channels: Sequence[str] | None) -> Iterator[ob.Recording]:
    """The runs of one .mat file. Reading it here spares every worker the import of MOABB."""
    from scipy.io import loadmat

    picks, left_out = ob.select_channels(list(map(ob.Channel, CHANNELS)), channels, str(path))
    with ob.reading(path):
        contents = loadmat(path, simplify_cells=True)
        if "data" not in contents:
            raise ob.InputError(f"{path} holds no recording; replace it with {ADDRESS}/{path.name}")
        runs = contents["data"] if isinstance(contents["data"], list) else [contents["data"]]
        # The first runs calibrate the eye channels, and have no trials.
        for number, run in enumerate(run for run in runs if np.size(run["trial"])):
            yield ob.Recording(
                source=f"{path}, run {number}",
                signal=run["X"].T[picks],
                channels=tuple(CHANNELS[index] for index in picks),
                rate=float(run["fs"]),
                labels=[dict(enumerate(CLASSES, 1))[label] for label in np.atleast_1d(run["y"])],
                cues=np.atleast_1d(run["trial"]).astype(np.int64) - 1 + CUE_SECONDS * int(run["fs"]),
                left_out=left_out,
                day=day,
                run=str(number),
            )


def channel_names(stored: Sequence[str]) -> dict[str, str]:
    """True names for the channels of a competition GDF file, which names only five. Empty for other files."""
    named = {0: "EEG-Fz", 7: "EEG-C3", 9: "EEG-Cz", 11: "EEG-C4", 19: "EEG-Pz", 22: "EOG-left"}
    if len(stored) == len(CHANNELS) and all(stored[index] == name for index, name in named.items()):
        return dict(zip(stored, CHANNELS, strict=True))
    return {}
