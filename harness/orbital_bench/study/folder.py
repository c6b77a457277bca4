"""A run's folder: the manifest that names its results, and the store that holds them."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from filelock import FileLock, Timeout

from orbital_bench.analysis.scores import Scores, Variant
from orbital_bench.analysis.summary import Setting
from orbital_bench.artefact import Artefact
from orbital_bench.data.splits import Fold
from orbital_bench.errors import InputError, refuse_newer
from orbital_bench.files import PARTIAL_SUFFIX, write_text
from orbital_bench.options import Options, suggestion
from orbital_bench.robustness.outcomes import Outcomes
from orbital_bench.study.cell import TRIALS, Cell
from orbital_bench.study.planning.task import task_name
from orbital_bench.study.store import Store

MANIFEST = "run.json"
FORMAT = 1
REPORT_PAGE, REPORT_FILES = "report.html", "report"
DERIVED = ("summary.json", "outcomes.csv", REPORT_PAGE)
"""Rebuilt from the store at the end of every run."""
OURS = (MANIFEST, *DERIVED, REPORT_FILES, "store", "logs", "hardware")


class Manifest(Options):
    """All that is needed to read the store, even where the run's plugins are not installed."""

    orbital_bench_run: Literal[1] = 1
    """The format's version."""
    setting: Setting
    suite: dict[str, Any]
    """With every default written out."""
    variants: tuple[Variant, ...]
    tasks: dict[str, str]
    """Each task's key, by its name."""
    provenance: dict[str, Any]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def store(self) -> Store:
        return Store(self.path / "store")

    @cached_property
    def manifest(self) -> Manifest:
        file = self.path / MANIFEST
        try:
            content = json.loads(file.read_bytes())
            refuse_newer(file, content["orbital_bench_run"], FORMAT)
            return Manifest.model_validate(content)
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"{self.path} is not a run's folder: it has no readable {MANIFEST}") from error

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Only one command at a time writes to a run. The lock dies with its process."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held = FileLock(self.path / ".orbital-bench.lock").acquire(blocking=False)
        except Timeout as error:
            raise InputError(
                f"another command is writing to {self.path}; wait for it, or choose another --out"
            ) from error
        except OSError as error:
            raise InputError(
                f"cannot write to {self.path}: {error.strerror}; choose another --out"
            ) from error
        with held:
            yield

    def begin(self, manifest: Manifest) -> None:
        """Make the folder this suite's. The store stays, and nothing derived from another suite does."""
        previous = None
        if taken := [name for name in OURS if (self.path / name).exists()]:
            try:
                previous = RunFolder(self.path).manifest
            except InputError as error:
                raise InputError(f"{error}. Its {taken[0]} is left as it is; choose another --out") from error
        if manifest != previous:
            for name in DERIVED:
                (self.path / name).unlink(missing_ok=True)
            shutil.rmtree(self.path / REPORT_FILES, ignore_errors=True)
            write_text(self.path / MANIFEST, manifest.model_dump_json(indent=1))
        self.store.folder.mkdir(exist_ok=True)
        for path in [*self.store.folder.glob(f".*{PARTIAL_SUFFIX}"), *self.path.glob("logs/*.log")]:
            path.unlink()

    def variant(self, name: str, model: str | None = None) -> Variant:
        """`model` may be left out where only one model has a variant of that name."""
        among = [variant for variant in self.manifest.variants if model in (None, variant.model)]
        if not among:
            models = dict.fromkeys(variant.model for variant in self.manifest.variants)
            raise InputError(f"{self.path} has no model '{model}'; {suggestion(str(model), models)}")
        found = [variant for variant in among if variant.name == name]
        if not found:
            raise InputError(
                f"{self.path} has no variant '{name}'; {suggestion(name, [v.name for v in among])}"
            )
        if len(found) > 1:
            raise InputError(f"{' and '.join(v.model for v in found)} each have a {name}; name the model")
        return found[0]

    def has(self, *name: str | int) -> bool:
        """Whether the task of that name has finished."""
        key = self.manifest.tasks.get(task_name(*name))
        return key is not None and self.store.path(key).is_file()

    def read(self, *name: str | int) -> Artefact:
        """Such as `read("decoder", model, variant, subject, seed)`."""
        if not self.has(*name):
            raise InputError(
                f"{self.path} has no finished task {task_name(*name)}; check the names, or resume the run"
            )
        return self.store.read(self.manifest.tasks[task_name(*name)])

    def cell(self, subject: str, seed: int) -> Cell:
        return Cell(split=self.manifest.suite["split"], subject=subject, seed=seed)

    def trials_for(self, cell: Cell) -> dict[str, Artefact]:
        """The inputs that `cell.fold` takes."""
        sources = cell.split.sources(cell.subject, self.manifest.setting.subjects)
        return {f"{TRIALS}{source}": self.read("trials", source) for source in sources}

    def fold(self, subject: str, seed: int) -> Fold:
        cell = self.cell(subject, seed)
        return cell.fold(self.trials_for(cell))

    def scores(self, variant: Variant, stage: Literal["confirm", "screen"] = "confirm") -> Scores | None:
        """None unless every subject and seed is there: no mean may silently lack one."""
        subjects, name = self.manifest.setting.subjects, (stage, variant.model, variant.name)
        if not all(self.has(*name, subject, seed) for subject in subjects for seed in variant.seeds):
            return None
        return Scores(
            {
                subject: {seed: _compact(self.read(*name, subject, seed)) for seed in variant.seeds}
                for subject in subjects
            }
        )


def _compact(stored: Artefact) -> Outcomes:
    """A summary holds every trial of every decoder at once, and as stored, their classes are most of that."""
    one = Outcomes.from_artefact(stored)
    narrow = np.min_scalar_type(max(one.labels.max(), one.predictions.max()))
    return replace(one, labels=one.labels.astype(narrow), predictions=one.predictions.astype(narrow))
