"""Any of MOABB's motor-imagery data sets."""

import difflib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from threading import Event
from typing import Any

from pydantic import Field, JsonValue, field_validator

import orbital_bench as ob
from orbital_bench.plugins.datasets import iv2a
from orbital_bench.plugins.datasets.files.finding import natural
from orbital_bench.plugins.datasets.mne_folder import mne_folder

IV2A = "BNCI2014_001"


class Moabb(ob.Dataset):
    """One of MOABB's motor-imagery data sets; by default BCI Competition IV-2a."""

    name = "moabb"
    libraries = ("moabb",)

    code: str = IV2A
    """The name of the data set's class in `moabb.datasets`."""
    subjects: tuple[int, ...] = ()
    """The subjects to study. By default, all."""
    classes: tuple[str, ...] | None = Field(default=None, min_length=2)
    """The events to tell apart. By default, all."""
    channels: tuple[str, ...] | None = None
    """The channels to keep, in this order. By default, all the EEG channels."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Arguments of the data set's class, such as `accept: true` for its licence."""

    @field_validator("code")
    @classmethod
    def _as_class_name(cls, code: str) -> str:
        return code.replace("-", "_")

    @property
    def _is_iv2a(self) -> bool:
        return self.code == IV2A and not self.options

    def subject_names(self, root: Path | None = None) -> tuple[ob.Subject, ...]:
        known = iv2a.SUBJECTS if self._is_iv2a else tuple(self._source().subject_list)
        if unknown := [subject for subject in self.subjects if subject not in known]:
            raise ob.InputError(
                f"dataset.subjects: {self.code} has no subject {unknown[0]}; "
                f"choose from {', '.join(map(str, known))}"
            )
        return self.subjects or known

    def class_names(self) -> tuple[str, ...]:
        known = sorted(iv2a.CLASSES if self._is_iv2a else self._source().event_id)
        if unknown := sorted(set(self.classes or ()) - set(known)):
            raise ob.InputError(
                f"dataset.classes: {self.code} has no class {unknown[0]}; choose from {', '.join(known)}"
            )
        return tuple(sorted(set(self.classes or known)))

    def files(self, subject: ob.Subject, root: Path | None, *, download: bool = True) -> list[Path]:
        if self._is_iv2a:
            return [self._iv2a_file(subject, letter, root, download) for letter in iv2a.DAYS]
        folder = mne_folder(root, self.code.upper())
        missing = f"{self.code}: subject {subject} is not complete in {folder}"
        return self._fetch(subject, root, download, missing, "point --data at MOABB's download folder")

    def read(self, subject: ob.Subject, root: Path | None) -> Iterator[ob.Recording]:
        classes = {name: name for name in self.class_names()}
        if self._is_iv2a:
            for path, day in zip(self.files(subject, root, download=False), iv2a.DAYS.values(), strict=True):
                yield from (run.classified(classes) for run in iv2a.read_day(path, day, self.channels))
            return
        source = self._source()
        with ob.reading(f"{self.code}, subject {subject},"), _settings(root, download=True):
            days = source.get_data([subject])[subject]
        # MOABB begins the name of each day and run with its number.
        for day in sorted(days, key=natural):
            for run in sorted(days[day], key=natural):
                # MOABB has moved each annotation to the start of the task, which stands for the cue.
                place = f"{self.code}, subject {subject}, day {day}, run {run}"
                recording = ob.from_raw(days[day][run], place, self.channels, "stated")
                yield replace(recording.classified(classes), microvolts=source.unit_factor, day=day, run=run)

    def _source(self) -> Any:
        from moabb.datasets.utils import dataset_dict

        if self.code not in dataset_dict:
            close = difflib.get_close_matches(self.code, dataset_dict, n=3, cutoff=0)
            raise ob.InputError(
                f"dataset.code: MOABB has no '{self.code}'; the nearest are {', '.join(close)}"
            )
        try:
            source = dataset_dict[self.code](**self.options)
        except (TypeError, ValueError) as error:
            raise ob.InputError(
                f"dataset.options: {self.code} refuses them ({error}); see its page"
            ) from error
        if source.paradigm != "imagery":
            raise ob.InputError(f"dataset.code: {self.code} is {source.paradigm}; choose a motor-imagery set")
        return source

    def _iv2a_file(self, subject: ob.Subject, letter: str, root: Path | None, download: bool) -> Path:
        folder, name = mne_folder(root, "BNCI"), f"A{subject:02}{letter}.mat"
        # MOABB names its subfolders after the download address, which has changed between versions.
        for pattern in (name, f"MNE-bnci-data/**/{name}"):
            if found := sorted(folder.glob(pattern)):
                return found[0]
        remedy = f"put {iv2a.ADDRESS}/{name} into {folder}, or point --data at the folder that holds it"
        missing = f"{name} of IV-2a is not in {folder}"
        if not download:
            raise ob.InputError(f"{missing}; a run downloads it, or {remedy}")
        return next(path for path in self._fetch(subject, folder, True, missing, remedy) if path.name == name)

    def _fetch(
        self, subject: ob.Subject, root: Path | None, download: bool, missing: str, remedy: str
    ) -> list[Path]:
        source = self._source()
        try:
            with _settings(root, download):
                return _files_under(source.data_path(subject))
        except _WouldDownload:
            raise ob.InputError(f"{missing}; a run downloads it, or {remedy}") from None
        except Exception as error:  # each data set downloads with code of its own
            raise ob.InputError(f"{missing}, and its download failed ({error}); {remedy}") from error


class _WouldDownload(BaseException):
    """Not an `Exception`, which download code would catch and retry."""


_OFFLINE = Event()


@cache
def _watch_network() -> None:
    """Python announces each look-up of a host to its audit hooks, which cannot be removed again."""

    def refuse(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.getaddrinfo" and _OFFLINE.is_set():
            raise _WouldDownload

    sys.addaudithook(refuse)


@contextmanager
def _settings(root: Path | None, download: bool) -> Iterator[None]:
    """Tell MOABB its folder through the environment, or it would write one into the user's MNE settings."""
    from mne import get_config

    folder = mne_folder(root, "MOABB")
    if not folder.is_dir():
        if not download:
            raise _WouldDownload
        folder.mkdir(parents=True)
    overridden = [key for key in {**get_config(), **os.environ} if root and key.startswith("MNE_DATASETS_")]
    folders = {key: str(folder) for key in ("MNE_DATA", *overridden) if key.endswith(("_DATA", "_PATH"))}
    environment = dict(os.environ)
    try:
        # The default provider contacts a mirror even when every file is on disk.
        os.environ.update(folders, MOABB_DOWNLOAD_PROVIDER="upstream")
        if not download:
            # MOABB cannot say where a file belongs without fetching it if it is absent.
            _watch_network()
            _OFFLINE.set()
        yield
    finally:
        _OFFLINE.clear()
        for key in os.environ.keys() - environment.keys():
            del os.environ[key]
        os.environ.update(environment)


def _files_under(paths: Any) -> list[Path]:
    """`data_path` gives a file, a folder, or nested collections of them, depending on the data set."""
    if isinstance(paths, str | os.PathLike):
        path = Path(paths)
        return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
    parts = paths.values() if isinstance(paths, dict) else paths
    return [file for part in parts for file in _files_under(part)]
