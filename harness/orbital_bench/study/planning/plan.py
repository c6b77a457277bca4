"""The graph of tasks that carries out a suite."""

import os
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from orbital_bench.analysis.scores import FULL, Variant
from orbital_bench.data.recording import Subject
from orbital_bench.errors import InputError
from orbital_bench.extension import registry
from orbital_bench.study import decoders
from orbital_bench.study.cell import TRIALS, Cell
from orbital_bench.study.planning.diagnostics import add_diagnostics
from orbital_bench.study.planning.fingerprint import file_digest, forget_sources
from orbital_bench.study.planning.profiling import add_profiling
from orbital_bench.study.planning.task import Task, task_name
from orbital_bench.study.store import Store
from orbital_bench.suite.schema import Suite
from orbital_bench.suite.variants import Derivation, variants_of
from orbital_bench.training.objective import Objective

MOST_SUBJECTS, MOST_DECODERS = 1_000, 100_000
STAGES = "orbital_bench.study.stages"


class Plan:
    """`tasks` holds each task after its inputs, in the order in which they should start."""

    def __init__(self, suite: Suite, root: Path | None, download: bool = True, device: str = "cpu") -> None:
        forget_sources()
        self.suite, self.root = suite, root
        self._device: str | None = None
        self.tasks: dict[str, Task] = {}
        self.data_digests: dict[str, list[str]] = {}
        subjects = suite.dataset.subject_names(root)
        self.subjects = tuple(map(str, subjects))
        if len(subjects) > MOST_SUBJECTS:
            raise InputError(
                f"the suite has {len(subjects):,} subjects, and the limit is {MOST_SUBJECTS:,}; divide it"
            )
        derivations = [one for model in suite.models for one in variants_of(suite, model).values()]
        self.variants = tuple(derivation.variant for derivation in derivations)
        if (count := len(subjects) * sum(len(variant.seeds) for variant in self.variants)) > MOST_DECODERS:
            raise InputError(
                f"the suite makes {count:,} decoders, and the limit is {MOST_DECODERS:,}; divide it"
            )

        for subject in subjects:
            self._add_trials(subject, download)
        self._trials_of_fold = {
            subject: {
                f"{TRIALS}{source}": self.tasks[task_name("trials", source)]
                for source in suite.split.sources(subject, self.subjects)
            }
            for subject in self.subjects
        }
        for subject in self.subjects:
            name = task_name("split", subject)
            self.add_on_fold(name, f"{STAGES}.load:split", subject, suite.seeds[0], {"threat": suite.threat})
        models = {name: study.architecture for name, study in suite.models.items()}
        split = self.tasks[task_name("split", self.subjects[0])]
        self.add(Task("build", f"{STAGES}.train:try_building", {"models": models}, {"split": split}))
        for (model, study), seed, subject in product(suite.models.items(), suite.seeds, self.subjects):
            if study.checkpoint is not None:
                self._add_checkpoint(model, study.checkpoint, subject, seed)
        self.checks = tuple(self.tasks.values())
        """The tasks that read the user's files. They all pass before any training starts."""

        # Any of a machine's GPUs may get any task, so a key does not say which.
        self._device = "cuda" if device.startswith("cuda") else "cpu"
        for seed, subject in product(suite.seeds, self.subjects):
            present = [derivation for derivation in derivations if seed in derivation.variant.seeds]
            for derivation in present:
                self._add_decoder(derivation, subject, seed)
            for derivation in present:
                self._add_attacks(derivation.variant, subject, seed)
        add_diagnostics(self)
        self.notices = add_profiling(self, suite.profiling) if suite.profiling else ()
        """What the user should hear before the run starts."""

    def missing_from(self, store: Store) -> list[Task]:
        """Tasks with one key compute the same, so one stands for them all."""
        return list({task.key: task for task in self.tasks.values() if not store.holds(task.key)}.values())

    def decoder(self, variant: Variant, subject: str, seed: int) -> Task:
        return self.tasks[task_name("decoder", variant.model, variant.name, subject, seed)]

    def add_on_fold(
        self,
        name: str,
        function: str,
        subject: str,
        seed: int,
        options: Mapping[str, Any] | None = None,
        inputs: Mapping[str, Task] | None = None,
        **fields: Any,
    ) -> Task:
        """Add a task whose function also gets a `cell`, and the inputs that `cell.fold` needs."""
        cell = Cell(split=self.suite.split, subject=subject, seed=seed)
        # Chained, since a fold that leaves one subject out has every subject as an input.
        all_inputs = ChainMap(dict(inputs or {}), self._trials_of_fold[subject])
        return self.add(Task(name, function, {"cell": cell, **(options or {})}, all_inputs, **fields))

    def add(self, task: Task) -> Task:
        task = self.tasks[task.name] = replace(task, device=self._device)
        return task

    def _add_trials(self, subject: Subject, download: bool) -> None:
        dataset = self.suite.dataset
        paths = [path.absolute() for path in dataset.files(subject, self.root, download=download)]
        digests = [file_digest(path) for path in paths]
        # Names can carry the day and the run. Where their folder is does not matter.
        names = [os.path.relpath(path, os.path.commonpath([path.parent for path in paths])) for path in paths]
        self.data_digests[str(subject)] = digests
        # Only this subject, so that adding another recomputes nothing of this one's.
        alone = dataset.model_copy(update={"subjects": (subject,)})
        self.add(
            Task(
                task_name("trials", subject),
                f"{STAGES}.load:load",
                {"dataset": alone, "subject": subject, "preprocessing": self.suite.preprocessing},
                local={"root": self.root},
                identity=[digests, names],
            )
        )

    def _add_checkpoint(self, model: str, pattern: str, subject: str, seed: int) -> None:
        path = (
            Path(pattern.replace("{subject}", subject).replace("{seed}", str(seed))).expanduser().absolute()
        )
        if not path.is_file():
            raise InputError(f"models.{model}.checkpoint: subject {subject} has no file {path}")
        options: dict[str, Any] = {"model": self.suite.models[model].architecture}
        if stored := decoders.in_file(path):
            stored.require_preprocessing(
                "preprocessing" in self.suite.model_fields_set, "state it in the suite"
            )
            options |= {"layout": stored.layout, "front_end": stored.front_end}
        self.add_on_fold(
            task_name("decoder", model, FULL, subject, seed),
            f"{STAGES}.train:adopt",
            subject,
            seed,
            options,
            local={"checkpoint": path},
            identity=file_digest(path),
        )

    def _add_decoder(self, derivation: Derivation, subject: str, seed: int) -> None:
        variant = derivation.variant
        study = self.suite.models[variant.model]
        name = task_name("decoder", variant.model, variant.name, subject, seed)
        cost = f"{_network(variant)} {variant.recovery}"
        if derivation.source is not None:
            steps = {
                step: getattr(derivation, step) for step in ("compressor", "reduction", "objective", "recipe")
            }
            source = self.tasks[task_name("decoder", variant.model, derivation.source, subject, seed)]
            self.add_on_fold(
                name, f"{STAGES}.train:derive", subject, seed, steps, {"source": source}, cost_class=cost
            )
        elif study.checkpoint is None:
            clean = registry.create(Objective, "clean")
            options = {"model": study.architecture, "objective": clean, "recipe": study.training}
            self.add_on_fold(name, f"{STAGES}.train:train", subject, seed, options, cost_class=cost)

    def _add_attacks(self, variant: Variant, subject: str, seed: int) -> None:
        suite = self.suite
        passes: dict[str, dict[str, Any]] = {
            "confirm": {"part": "test", "attacks": suite.attacks, "certify": suite.certify, "probe": True}
        }
        if variant.contends:
            passes["screen"] = {
                "part": suite.screen_on,
                "attacks": (suite.screening,),
                "certify": False,
                "probe": False,
            }
        for stage, options in passes.items():
            sources = {
                f"source/{source}": self.tasks[task_name("decoder", variant.model, source, subject, seed)]
                for attack in options["attacks"]
                for source in attack.sources()
            }
            self.add_on_fold(
                task_name(stage, variant.model, variant.name, subject, seed),
                f"{STAGES}.attack:attack",
                subject,
                seed,
                {"threat": suite.threat, **options},
                {"decoder": self.decoder(variant, subject, seed), **sources},
                cost_class=f"{_network(variant)} {stage}",
            )


def _network(variant: Variant) -> str:
    """A quantised network has other kernels than its source, and no verifier."""
    return f"{variant.model} quantised" if variant.role == "quantised" else variant.model
