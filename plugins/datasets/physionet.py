"""PhysioNet's EEG Motor Movement/Imagery data set (Schalk et al. 2004, doi:10.13026/C28G6P)."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

import orbital_bench as ob
from orbital_bench.plugins.datasets.mne_folder import mne_folder

ADDRESS = "https://physionet.org/files/eegmmidb/1.0.0"
FOLDER = "MNE-eegbci-data/files/eegmmidb/1.0.0"
MOST_DECODABLE = {1, 2, 4, 7, 10, 12, 15, 19, 22}


def classes_of(run: int) -> dict[str, str]:
    """The same two marks mean different movements in different runs."""
    one_sided = run in (3, 4, 7, 8, 11, 12)
    return {"T1": "left_hand", "T2": "right_hand"} if one_sided else {"T1": "hands", "T2": "feet"}


class Physionet(ob.Dataset):
    """PhysioNet's motor movement and imagery recordings: 109 subjects, 64 channels, 160 Hz."""

    name = "physionet"

    subjects: tuple[Annotated[int, Field(ge=1, le=109)], ...] = Field(tuple(range(1, 110)), min_length=1)
    """Subjects from 1 to 109."""
    runs: tuple[Annotated[int, Field(ge=3, le=14)], ...] = Field((4, 8, 12), min_length=1)
    """Left or right fist: 3, 7, 11 executed and 4, 8, 12 imagined. Fists or feet: 5, 9, 13 and 6, 10, 14."""
    channels: tuple[str, ...] | None = None
    """The channels to keep, in this order. By default, all."""

    @field_validator("runs")
    @classmethod
    def _in_recorded_order(cls, runs: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(runs)))

    def caveat(self) -> str | None:
        if not set(self.subjects) <= MOST_DECODABLE:
            return None
        return (
            "These subjects are among the nine most decodable of PhysioNet's first 23, "
            "so scores on them flatter the data set."
        )

    def class_names(self) -> tuple[str, ...]:
        return tuple(sorted({name for run in self.runs for name in classes_of(run).values()}))

    def files(self, subject: ob.Subject, root: Path | None, *, download: bool = True) -> list[Path]:
        folder = mne_folder(root, "EEGBCI")
        names = [f"S{subject:03}/S{subject:03}R{run:02}.edf" for run in self.runs]
        for run, name in zip(self.runs, names, strict=True):
            if (path := folder / FOLDER / name).is_file():
                continue
            remedy = f"put {ADDRESS}/{name} there, or point --data at the folder that holds MNE-eegbci-data"
            if not download:
                raise ob.InputError(f"{path} is missing; a run downloads it, or {remedy}")
            from mne.datasets import eegbci

            try:
                folder.mkdir(parents=True, exist_ok=True)
                eegbci.load_data(subject, run, path=folder, update_path=False, verbose="error")
            except (OSError, ValueError) as error:
                raise ob.InputError(
                    f"{path} is missing, and its download failed ({error}); {remedy}"
                ) from error
        return [folder / FOLDER / name for name in names]

    def read(self, subject: ob.Subject, root: Path | None) -> Iterator[ob.Recording]:
        from orbital_bench.plugins.datasets.files.opening import opened

        for run, path in zip(self.runs, self.files(subject, root, download=False), strict=True):
            with ob.reading(path), opened(path) as raw:
                recording = ob.from_raw(raw, str(path), self.channels)
            yield replace(recording.classified(classes_of(run)), run=str(run))
