"""Where recordings come from."""

from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from pydantic import field_validator

from orbital_bench.data.recording import Recording, Subject
from orbital_bench.extension.plugin import Plugin


class Dataset(Plugin):
    """Finds and reads recordings. The harness filters, cuts and splits them.

    `root` is the folder given by `--data`, or None.
    """

    kind = "dataset"
    simulated: ClassVar[bool] = False
    simulator_version: ClassVar[int] = 1
    """With the options, it identifies data that has no files. Raise it whenever that data changes."""

    subjects: tuple[Subject, ...] = ()
    """The subjects to study."""

    @field_validator("subjects", mode="before")
    @classmethod
    def _one_as_a_list(cls, subjects: object) -> object:
        return [subjects] if isinstance(subjects, int) else subjects

    @field_validator("subjects")
    @classmethod
    def _each_once(cls, subjects: tuple[Subject, ...]) -> tuple[Subject, ...]:
        if len(set(map(str, subjects))) < len(subjects):
            raise ValueError("a subject is listed twice; list each once")
        return subjects

    def subject_names(self, root: Path | None = None) -> tuple[Subject, ...]:
        """The subjects to study. A dataset may default to all that it has."""
        return self.subjects

    def caveat(self) -> str | None:
        """A sentence to show with every result."""
        return None

    def files(self, subject: Subject, root: Path | None, *, download: bool = True) -> list[Path]:
        """The files whose bytes are this subject's data; they join the cache key.

        Called before every run, so it is quick. It downloads what is missing, or raises `InputError`.
        """
        return []

    @abstractmethod
    def class_names(self) -> tuple[str, ...]:
        """The classes in the order of the logits: one mapping for every subject and recording."""

    @abstractmethod
    def read(self, subject: Subject, root: Path | None) -> Iterable[Recording]:
        """The subject's runs, in the order in which they were recorded."""
