"""A run's folder: the manifest that names its results, and the store that holds them."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
from filelock import FileLock, Timeout

from orbital_bench.analysis.scores import Scores, Variant
from orbital_bench.analysis.summary import Setting
from orbital_bench.artefact import Artefact
from orbital_bench.data.folds import Fold
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.errors import InputError, refuse_newer
from orbital_bench.files import write_text
from orbital_bench.generated import GeneratedFiles, remove_empty, shows
from orbital_bench.options import Options, suggestion
from orbital_bench.robustness.balanced import are_unequal
from orbital_bench.robustness.outcomes import Outcomes
from orbital_bench.robustness.threat import Threat
from orbital_bench.study.cell import SIGNAL, TRIALS, Cell
from orbital_bench.study.migrations import migrated
from orbital_bench.study.planning.task import task_name
from orbital_bench.study.store import Store

MANIFEST = "run.json"
FORMAT = 2
SUMMARY, OUTCOMES, REPORT_PAGE = "summary.json", "outcomes.csv", "report.html"
REPORT_FILES, REPORT_CONTENTS, LOGS = "report/", "report/contents.json", "logs/"
DERIVED = (SUMMARY, OUTCOMES, REPORT_PAGE, REPORT_FILES)
"""Rebuilt from the store at the end of every run."""
RERUN = "unfinished-rerun"
"""Where a rerun keeps its manifest and partial results until it succeeds. It shares the run's store."""
FILE_LIST, FILES_LOCK, RUN_LOCK = ".orbital-bench.files", ".report.lock", ".orbital-bench.lock"


class Manifest(Options):
    """All that is needed to read the store, even where the run's plugins are not installed."""

    orbital_bench_run: Literal[2] = 2
    """The format's version."""
    setting: Setting
    suite: dict[str, Any]
    """With every default written out."""
    variants: tuple[Variant, ...]
    tasks: dict[str, str]
    """Each task's key, by its name."""
    provenance: dict[str, Any]


@dataclass(frozen=True)
class Failure:
    task: str
    log: str
    """Its path from the folder that holds the report."""


@dataclass(frozen=True)
class RunFolder:
    path: Path
    draft_of: "RunFolder | None" = None
    """Set in the scratch folder that `updating` yields."""
    planned: Manifest | None = field(default=None, compare=False)
    """Read the store by this manifest, and not by the folder's own."""

    @cached_property
    def home(self) -> Path:
        """The folder that holds the store and the added measurements."""
        if self.draft_of:
            return self.draft_of.home
        return self.path.absolute().parent if self.path.absolute().name == RERUN else self.path

    @property
    def store(self) -> Store:
        return Store(self.home / "store")

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing.model_validate(self.manifest.suite["preprocessing"])

    @property
    def threat(self) -> Threat:
        return Threat.model_validate(self.manifest.suite["threat"])

    @property
    def rerun(self) -> "RunFolder":
        return RunFolder(self.home / RERUN)

    @property
    def files(self) -> GeneratedFiles:
        """To change them, use `writing`."""
        return GeneratedFiles(self.path, FILE_LIST, (MANIFEST, *DERIVED, LOGS), self._recognised)

    @property
    def begun(self) -> bool:
        self._recover()
        return (self.path / MANIFEST).exists()

    @property
    def finished(self) -> bool:
        """Whether its summary covers every variant."""
        return self._json(SUMMARY).get("incomplete") == []

    @cached_property
    def manifest(self) -> Manifest:
        if self.planned:
            return self.planned
        file = self.path / MANIFEST
        self._recover()
        try:
            content = json.loads(file.read_bytes())
            refuse_newer(file, content["orbital_bench_run"], FORMAT)
            return Manifest.model_validate(migrated(content))
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"{self.path} is not a run's folder: it has no readable {MANIFEST}") from error

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Only one command at a time writes to a run. The lock dies with its process."""
        try:
            made = [folder for folder in (self.home, *self.home.parents) if not folder.exists()]
            self.home.mkdir(parents=True, exist_ok=True)
            held = FileLock(self.home / RUN_LOCK).acquire(blocking=False)
        except Timeout as error:
            raise InputError(
                f"another command is writing to {self.path}; wait for it, or choose another --out"
            ) from error
        except OSError as error:
            raise InputError(
                f"cannot write to {self.path}: {error.strerror}; choose another --out"
            ) from error
        with held:
            try:
                yield
            finally:
                if not (self.home / FILE_LIST).exists() and not self.store.stored_keys():
                    # No run came of it, so nothing is left behind.
                    with suppress(OSError):
                        (self.home / RUN_LOCK).unlink()
                    remove_empty(made)

    @contextmanager
    def writing(self) -> Iterator[GeneratedFiles]:
        """Its files, once no other command is changing them. `report` waits only for this lock."""
        self.path.mkdir(exist_ok=True)
        with FileLock(self.path / FILES_LOCK):
            self.files.finish()
            yield self.files

    def begin(self, manifest: Manifest) -> None:
        """Make the folder this suite's. The store stays, and nothing derived from another suite does."""
        if not self.begun or RunFolder(self.path).manifest.tasks != manifest.tasks:
            with self.writing() as files:
                files.replace({MANIFEST: manifest.model_dump_json(indent=1).encode()}, clearing=DERIVED)
        self.store.folder.mkdir(exist_ok=True)

    @contextmanager
    def updating(self, manifest: Manifest) -> Iterator["RunFolder"]:
        """Yield a scratch folder for results. If the block ends well, they and the manifest move in."""
        with self.writing() as files, TemporaryDirectory(prefix="orbital-bench-") as scratch:
            draft = RunFolder(Path(scratch), draft_of=self)
            write_text(draft.path / MANIFEST, manifest.model_dump_json(indent=1))
            yield draft
            paths = filter(Path.is_file, sorted(draft.path.rglob("[!.]*")))
            made = {path.relative_to(draft.path).as_posix(): path.read_bytes() for path in paths}
            files.replace(made, clearing=DERIVED if REPORT_PAGE in made else ())

    def remove(self) -> None:
        """Remove what we wrote here, other than the store."""
        if (self.path / FILE_LIST).exists():
            with self.writing() as files:
                files.replace({}, clearing=files.prefixes)
            for name in (FILES_LOCK, FILE_LIST):
                (self.path / name).unlink(missing_ok=True)
            remove_empty([self.path / REPORT_FILES, self.rerun.path])

    def refuse_edited(self) -> None:
        """Say before a long wait, and not after it, that new results would overwrite a file of the user's."""
        report = [name for name in self.files.written() if name.startswith(REPORT_FILES)]
        self.files.refuse_foreign([SUMMARY, OUTCOMES, REPORT_PAGE, REPORT_CONTENTS, *report])

    def refuse_lost_results(self) -> None:
        """A finished run's summary and report must not give way to those of what is left in its store."""
        with_radii = (one for one in self._json(SUMMARY).get("variants", ()) if one.get("radii"))
        radii = (task_name("radii", one["model"], one["name"], "") for one in with_radii)
        stages = ("decoder/", "screen/", "confirm/", *radii)
        needed = (name for name in self.manifest.tasks if name.startswith(stages))
        if self.finished and (lost := next((name for name in needed if not self.has(name)), None)):
            raise InputError(
                f"{self.path} is finished, but its store has lost {lost}, so nothing was rebuilt; "
                "run the suite again to recompute it"
            )

    def _recover(self) -> None:
        if self.files.interrupted():
            with FileLock(self.path / FILES_LOCK):
                self.files.finish()

    def _recognised(self, listed: Collection[str]) -> Iterator[str]:
        """The manifest, which is checked whenever it is read, and the files of a run that has no list."""
        yield MANIFEST
        if listed or not (self.path / MANIFEST).exists():
            return
        if {"variants", "incomplete", "provenance"} <= self._json(SUMMARY).keys():
            yield SUMMARY
        if shows(self.path / OUTCOMES, b"model,variant,subject,seed,trial,"):
            yield OUTCOMES
        if shows(self.path / REPORT_PAGE, b"default-src 'none'; img-src data:; style-src 'unsafe-inline'"):
            yield REPORT_PAGE
        if "orbital_bench_report" in (contents := self._json(REPORT_CONTENTS)):
            yield REPORT_CONTENTS
            yield from (name for name in contents.get("files", ()) if name.startswith(REPORT_FILES))
        yield from (log_name(*task) for task in self._json(MANIFEST).get("tasks", {}).items())

    def _json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / name).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def variant(self, name: str, model: str | None = None) -> Variant:
        """`model` may be left out where only one model has a variant of that name."""
        among = [variant for variant in self.manifest.variants if model in (None, variant.model)]
        if not among:
            models = dict.fromkeys(variant.model for variant in self.manifest.variants)
            raise InputError(f"{self.path} has no model '{model}'; {suggestion(str(model), models)}")
        found = [variant for variant in among if variant.name == name]
        if not found:
            names = [variant.name for variant in among]
            raise InputError(f"{self.path} has no variant '{name}'; {suggestion(name, names)}")
        if len(found) > 1:
            raise InputError(f"{' and '.join(v.model for v in found)} each have a {name}; name the model")
        return found[0]

    def variants_of(self, model: str) -> dict[str, Variant]:
        return {variant.name: variant for variant in self.manifest.variants if variant.model == model}

    def key(self, *name: str | int) -> str:
        return self.manifest.tasks[task_name(*name)]

    def has(self, *name: str | int) -> bool:
        """Whether the task of that name has finished."""
        key = self.manifest.tasks.get(task_name(*name))
        return key is not None and self.store.path(key).is_file()

    def failures(self) -> Iterator[Failure]:
        """The tasks that have a log and no result."""
        logs = {f"{LOGS}{path.name}" for path in (self.home / LOGS).glob("*.log")}
        up = "../" * ((self.draft_of or self).path != self.home)
        for name, key in self.manifest.tasks.items() if logs else ():
            if (log := log_name(name, key)) in logs and not self.has(name):
                yield Failure(name, up + log)

    def read(self, *name: str | int) -> Artefact:
        """Such as `read("decoder", model, variant, subject, seed)`."""
        if not self.has(*name):
            raise InputError(
                f"{self.path} has no finished task {task_name(*name)}; check the names, or resume the run"
            )
        return self.store.read(self.key(*name))

    def cell(self, subject: str, seed: int) -> Cell:
        return Cell(split=self.manifest.suite["split"], subject=subject, seed=seed)

    def trials_for(self, cell: Cell) -> dict[str, Artefact]:
        """The inputs that `cell.fold` takes."""
        subjects = [name.removeprefix(TRIALS) for name in self.manifest.tasks if name.startswith(TRIALS)]
        sources = cell.split.sources(cell.subject, subjects)
        return {f"{TRIALS}{source}": self.read("trials", source) for source in sources}

    def signal_for(self, cell: Cell) -> dict[str, Artefact]:
        """The further input with which the test trials know their origins."""
        return {f"{SIGNAL}{cell.subject}": self.read("signal", cell.subject)}

    def fold(self, subject: str | int, seed: int, decoder: Artefact | None = None) -> Fold:
        """With a stored decoder, the trials are as that one takes them."""
        cell = self.cell(str(subject), seed)
        return cell.fold(self.trials_for(cell) | ({"decoder": decoder} if decoder else {}))

    @cached_property
    def unequal_classes(self) -> bool:
        """Whether balanced accuracy decides. Earlier releases did not count the training classes."""
        seed = self.manifest.suite["seeds"][0]
        return are_unequal(
            self.read("split", name).facts.get("training_classes") or self.fold(name, seed).training_classes()
            for name in self.manifest.setting.subjects
            if self.has("split", name)
        )

    def has_all(self, stage: str, variant: Variant) -> bool:
        """Whether the stage has finished for every subject and seed: no mean may silently lack one."""
        cells = product(self.manifest.setting.subjects, variant.seeds)
        return all(self.has(stage, variant.model, variant.name, *cell) for cell in cells)

    def planned_seeds(self, stage: str, variant: Variant) -> tuple[int, ...]:
        place = stage, variant.model, variant.name, self.manifest.setting.subjects[0]
        return tuple(seed for seed in variant.seeds if task_name(*place, seed) in self.manifest.tasks)

    def results_of(self, stage: str, variant: Variant) -> dict[str, dict[int, Artefact]]:
        """By subject and seed, of a stage that need not run on every seed. Empty until all are there."""
        subjects, seeds = self.manifest.setting.subjects, self.planned_seeds(stage, variant)
        name = stage, variant.model, variant.name
        if not seeds or not all(self.has(*name, *cell) for cell in product(subjects, seeds)):
            return {}
        return {subject: {seed: self.read(*name, subject, seed) for seed in seeds} for subject in subjects}

    def scores(self, variant: Variant, stage: Literal["confirm", "screen"] = "confirm") -> Scores | None:
        """Radii come with the confirmed outcomes and any further breaks, so they take their place."""
        if not self.has_all(stage, variant):
            return None
        subjects, name = self.manifest.setting.subjects, (stage, variant.model, variant.name)
        radii = self.results_of("radii", variant) if stage == "confirm" else {}

        def stored(subject: str, seed: int) -> Artefact:
            return radii.get(subject, {}).get(seed) or self.read(*name, subject, seed)

        if stage == "screen":
            # Subjects that share a decoder share its validation trials, which must count once.
            subjects = tuple({self.key(*name, one, variant.seeds[0]): one for one in subjects}.values())
        return Scores(
            {one: {seed: _compact(stored(one, seed)) for seed in variant.seeds} for one in subjects},
            self.unequal_classes,
        )


def log_name(task: str, key: str) -> str:
    return f"{LOGS}{re.sub(r'[^A-Za-z0-9]+', '-', task)[:100]}-{key[:6]}.log"


def _compact(stored: Artefact) -> Outcomes:
    """A summary holds every trial of every decoder at once, and as stored, their classes are most of that."""
    one = Outcomes.from_artefact(stored)
    narrow = np.min_scalar_type(max(one.labels.max(), one.predictions.max()))
    return replace(one, labels=one.labels.astype(narrow), predictions=one.predictions.astype(narrow))
