"""The graph of tasks that carries out a suite."""

import os
from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import islice, product, takewhile
from pathlib import Path
from typing import Any

from orbital_bench.analysis.scores import FULL, Variant
from orbital_bench.data.recording import Subject
from orbital_bench.errors import InputError
from orbital_bench.study import decoders
from orbital_bench.study.cell import SIGNAL, TRIALS, Cell
from orbital_bench.study.planning.fingerprint import file_digest, forget_sources
from orbital_bench.study.planning.profiling import emulated_too, left_out, profiled, profiling_tasks
from orbital_bench.study.planning.task import STAGES, Task, task_name
from orbital_bench.study.store import Store
from orbital_bench.suite.schema import Suite
from orbital_bench.suite.variants import Compression, Derivation, Training, variants_of

MOST_SUBJECTS, MOST_DECODERS = 1_000, 100_000
POINTS = 3


class Plan:
    """`tasks` holds each task after its inputs, in the order in which they should start.

    The operating points are known only once those have run. `examine` then adds their tasks.
    """

    def __init__(self, suite: Suite, root: Path | None, download: bool = True, device: str = "cpu") -> None:
        forget_sources()
        self.suite, self.root = suite, root
        self._device: str | None = None
        self.tasks: dict[str, Task] = {}
        self.data_digests: dict[str, list[str]] = {}
        subjects = suite.dataset.subject_names(root)
        if len(subjects) > MOST_SUBJECTS:
            raise InputError(
                f"the suite has {len(subjects):,} subjects, and the limit is {MOST_SUBJECTS:,}; divide it"
            )
        names = tuple(map(str, subjects))
        self._leaders = {name: group[0] for group in suite.split.groups(names) for name in group}
        self.subjects = tuple(name for name in names if name in self._leaders)
        """Those that are tested."""
        derivations = [one for model in suite.models for one in variants_of(suite, model).values()]
        self.variants = tuple(derivation.variant for derivation in derivations)
        self._screened = {derivation.variant for derivation in derivations if derivation.screened}
        if (
            count := len(self.subjects) * sum(len(variant.seeds) for variant in self.variants)
        ) > MOST_DECODERS:
            raise InputError(
                f"the suite makes {count:,} decoders, and the limit is {MOST_DECODERS:,}; divide it"
            )

        for subject in subjects:
            self._add_trials(subject, download)
        self._trials_of_fold = {
            name: {
                f"{TRIALS}{one}": self.tasks[task_name("trials", one)]
                for one in suite.split.sources(name, names)
            }
            for name in self.subjects
        }
        self._add_checks(derivations)
        checks = set(self.tasks)

        # Any of a machine's GPUs may get any task, so a key does not say which.
        self._device = "cuda" if device.startswith("cuda") else "cpu"
        for seed, subject in product(suite.seeds, self.subjects):
            present = [derivation for derivation in derivations if seed in derivation.variant.seeds]
            for derivation in present:
                self._add_steps(derivation, subject, seed)
            for derivation in present:
                self._add_attacks(derivation.variant, subject, seed)
        self._add_diagnostics()
        self._examined: set[Variant] = set()
        self.examine(suite.report.examine.among(self.variants))
        self.notices = self._add_profiling(derivations)
        """What the user should hear before the run starts."""
        self.checks = tuple(
            task for name, task in self.tasks.items() if name in checks or name.startswith(SIGNAL)
        )
        """The tasks that read the user's files. They all pass before any training starts."""

    def examine(self, variants: Iterable[Variant]) -> list[Task]:
        """Add the radii, faults and sensitivity of the variants that lack them. Returns the new tasks."""
        asked, known = set(variants) - self._examined, len(self.tasks)
        self._examined |= asked
        new, seeds = [v for v in self.variants if v in asked], self.suite.report.examine.seeds
        for subject in self.subjects if new else ():
            self._add_examinations(subject, [(v, seed) for v in new for seed in v.seeds[:seeds]])
        return list(islice(self.tasks.values(), known, None))

    def unexamined(self) -> list[Variant]:
        """Those that would add tasks if they were recommended, or became an operating point."""
        waiting = self._screened - self._examined if self.suite.examinations else ()
        return [variant for variant in self.variants if variant in waiting]

    def expected(self, store: Store) -> list[Task]:
        """Tasks like those that the operating points will add, for estimates. The plan stays as it is."""
        trial = copy(self)
        trial.tasks, trial._examined = dict(self.tasks), set(self._examined)
        waiting = self.unexamined()
        compressed = [variant for variant in waiting if variant.role == "candidate" and variant.resized]
        by_model = ([v for v in compressed if v.model == model] for model in self.suite.models)
        tasks = trial.examine([variant for own in by_model for variant in own[:POINTS]] or waiting[:1])
        return list({task.key: task for task in tasks if not store.path(task.key).is_file()}.values())

    def _decoder(self, model: str, variant: str, subject: str, seed: int) -> Task:
        return self.tasks[task_name("decoder", model, variant, subject, seed)]

    def _add_on_fold(
        self,
        name: str,
        function: str,
        subject: str,
        seed: int,
        options: Mapping[str, Any],
        inputs: Mapping[str, Task] | None = None,
        signal_of: Collection[str] = (),
        **fields: Any,
    ) -> Task:
        """Add a task whose function also gets a `cell`, and the inputs that `cell.fold` needs.

        The trials of the parts in `signal_of` (train, validation, test) come with their recorded signal.
        """
        cell = Cell(split=self.suite.split, subject=subject, seed=seed)
        # Chained, since a fold that leaves one subject out has every subject as an input.
        all_inputs = ChainMap(
            {**(inputs or {}), **self._signals(subject, signal_of)}, self._trials_of_fold[subject]
        )
        return self._add(Task(name, f"{STAGES}.{function}", {"cell": cell, **options}, all_inputs, **fields))

    def _signals(self, subject: str, parts: Collection[str]) -> dict[str, Task]:
        """The tasks that read them are added when they are first needed."""
        names = [name.removeprefix(TRIALS) for name in self._trials_of_fold[subject]] if parts else []
        found = {}
        for name in [subject] if set(parts) == {"test"} else names:
            if (key := f"{SIGNAL}{name}") not in self.tasks:
                trials = self.tasks[task_name("trials", name)]
                self.tasks[key] = replace(trials, name=key, function=f"{STAGES}.load:load_signal")
            found[key] = self.tasks[key]
        return found

    def _attacked(self, part: str) -> tuple[str, ...]:
        """The parts whose recorded signal an attack on this one needs."""
        threat = self.suite.threat
        return (part, *["train"] * threat.universal) if threat.at_electrodes else ()

    def _add(self, task: Task) -> Task:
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
        self._add(
            Task(
                task_name("trials", subject),
                f"{STAGES}.load:load",
                {"dataset": alone, "subject": subject, "preprocessing": self.suite.preprocessing},
                local={"root": self.root},
                identity=[digests, names],
            )
        )

    def _add_checks(self, derivations: list[Derivation]) -> None:
        suite = self.suite
        for subject in self.subjects:
            self._add_on_fold(
                task_name("split", subject),
                "load:split",
                subject,
                suite.seeds[0],
                {"threat": suite.threat},
                signal_of=self._attacked("test"),
            )
        models = {
            one.variant.model + f".variants.{one.variant.name}" * (one.variant.role != "baseline"): one.new
            for one in derivations
            if one.new
        }
        split = self.tasks[task_name("split", self.subjects[0])]
        recipes = [step.recipe for one in derivations for step in one.steps if isinstance(step, Training)]
        options = {
            "models": models,
            "rehearsals": _rehearsals(derivations),
            "recipes": [recipe for recipe in recipes if recipe.shift or recipe.segments],
        }
        self._add(Task("build", f"{STAGES}.train:try_building", options, {"split": split}))
        for (model, study), seed, subject in product(suite.models.items(), suite.seeds, self.subjects):
            if study.checkpoint is not None:
                self._add_checkpoint(model, study.checkpoint, subject, seed)

    def _add_checkpoint(self, model: str, pattern: str, subject: str, seed: int) -> None:
        path = decoders.checkpoint_path(pattern, subject, seed).absolute()
        if not path.is_file():
            raise InputError(f"models.{model}.checkpoint: subject {subject} has no file {path}")
        options = {"model": self.suite.models[model].architecture}
        if stored := decoders.in_file(path):
            stored.require_preprocessing(
                "preprocessing" in self.suite.model_fields_set, "state it in the suite"
            )
        local = {"checkpoint": path, "stored": stored and stored.artefact}
        identity = file_digest(path), stored and stored.front_end
        # Each subject's trials are checked against it. Subjects that share a file and a fold share a decoder.
        leader = subject if "{subject}" in pattern else self._leaders[subject]
        for stage, whose in {"checkpoint": subject, "decoder": leader}.items():
            name = task_name(stage, model, FULL, subject, seed)
            self._add_on_fold(name, "train:adopt", whose, seed, options, local=local, identity=identity)

    def _add_steps(self, derivation: Derivation, subject: str, seed: int) -> None:
        """A task for each step. Equal steps from an equal start have one key, and so are computed once."""
        variant, new = derivation.variant, derivation.new
        place = variant.model, variant.name, subject, seed
        if task_name("decoder", *place) in self.tasks:  # It comes from a checkpoint.
            return

        def given(key: str, other: str | None) -> dict[str, Task]:
            return {key: self._decoder(variant.model, other, subject, seed)} if other else {}

        inputs, parent = given("source", None if new else variant.parent), given("parent", derivation.teacher)
        for number, step in enumerate(derivation.steps, start=1):
            name = (
                task_name("decoder", *place)
                if number == len(derivation.steps)
                else task_name("step", *place, number)
            )
            if isinstance(step, Training):
                function, cost = "train:train", f"{step.objective.name} {step.recipe.epochs}"
                inputs |= parent if step.objective.uses_parent else {}
            elif isinstance(step, Compression):
                function, cost = "train:compress", step.compressor.name
            else:
                function, cost = "train:fit_itself", "fit"
            signal_of = ("train", "validation") * (isinstance(step, Training) and step.at_electrodes)
            options, cost = {"new": new, **vars(step)}, f"{_network(variant)} {cost}"
            task = self._add_on_fold(
                name, function, self._leaders[subject], seed, options, inputs, signal_of, cost_class=cost
            )
            new, inputs = None, {"source": task}

    def _add_attacks(self, variant: Variant, subject: str, seed: int) -> None:
        suite = self.suite
        passes: dict[str, dict[str, Any]] = {
            "confirm": {"part": "test", "attacks": suite.attacks, "certify": suite.certify, "probe": True}
        }
        # Or a variant whose radii are found would face one more attack than those it is compared with.
        passes["confirm"] |= {"search": True} if "radii" in suite.examinations else {}
        if variant in self._screened:
            passes["screen"] = {
                "part": suite.screen_on,
                "attacks": (suite.screening,),
                "certify": False,
                # Masked gradients would otherwise pass for robustness. They cannot mislead a blind attack.
                "probe": suite.screening.white_box(),
            }
        for stage, options in passes.items():
            names = {f"source/{name}": name for attack in options["attacks"] for name in attack.sources()}
            self._add_on_fold(
                task_name(stage, variant.model, variant.name, subject, seed),
                "attack:attack",
                subject if options["part"] == "test" else self._leaders[subject],
                seed,
                {"threat": suite.threat, **options},
                {
                    role: self._decoder(variant.model, name, subject, seed)
                    for role, name in {"decoder": variant.name, **names}.items()
                },
                signal_of=self._attacked(options["part"]),
                cost_class=f"{_network(variant)} {stage}",
            )

    def _add_examinations(self, subject: str, decoders: list[tuple[Variant, int]]) -> None:
        suite, shared = self.suite, {}
        for variant, seed in decoders:
            place = variant.model, variant.name, subject, seed
            decoder = {"decoder": self._decoder(*place)}
            add = partial(self._add_on_fold, subject=subject, seed=seed, cost_class=_network(variant))
            if "radii" in suite.examinations:
                add(
                    task_name("radii", *place),
                    "radii:radii",
                    options={"threat": suite.threat},
                    inputs=decoder | {"outcomes": self.tasks[task_name("confirm", *place)]},
                    signal_of=self._attacked("test"),
                )
            if "sensitivity" in suite.examinations:
                name = task_name("sensitivity", *place)
                add(name, "sensitivity:sensitivity", options={}, inputs=decoder, signal_of=["test"])
            if "faults" in suite.examinations:
                shared[task_name("faults", *place)] = {
                    f"decoder/{in_faults(variant, seed)}": decoder["decoder"]
                }
        # The front end is most of the work, so these are one task under each decoder's name.
        inputs = {role: task for own in shared.values() for role, task in own.items()}
        for name in shared:
            self._add_on_fold(
                name,
                "faults:faults",
                subject,
                suite.seeds[0],
                {"faults": suite.faults},
                inputs,
                ["test"],
                cost_class=str(len(inputs)),
            )

    def _add_diagnostics(self) -> None:
        """Margins and gradients, for the variants that a figure can show."""
        suite = self.suite
        paired = {
            variant for pair in suite.report.pairs for both in pair.among(self.variants) for variant in both
        }
        # They attack each trial alone, which says nothing of one perturbation for all trials.
        if not suite.report.diagnostics or suite.threat.universal:
            return
        for variant in (variant for variant in self.variants if variant.contends or variant in paired):
            for subject, seed in product(self.subjects, variant.seeds):
                place = variant.model, variant.name, subject, seed
                example = variant.role == "baseline" and (subject, seed) == (self.subjects[0], suite.seeds[0])
                self._add_on_fold(
                    task_name("diagnose", *place),
                    "diagnose:diagnose",
                    subject,
                    seed,
                    {"threat": suite.threat, "example": example},
                    {"decoder": self._decoder(*place), "outcomes": self.tasks[task_name("confirm", *place)]},
                    signal_of=self._attacked("test"),
                    cost_class=variant.model,
                )

    def _add_profiling(self, derivations: list[Derivation]) -> tuple[str, ...]:
        """Raises `InputError` if a backend is absent. Returns a line for each that another stands in for."""
        subject, seed = self.subjects[0], self.suite.seeds[0]
        # A run that can stream always keeps this signal, so that an emulator can be added afterwards.
        kept = self.suite.preprocessing.causal or (self.suite.profiling and self.suite.threat.at_electrodes)
        signal = self._signals(subject, ["test"] if kept else [])
        if not (profiling := self.suite.profiling):
            return ()
        available = profiling.availability(self.suite.preprocessing)
        if budget := self.suite.budget:
            emulated = any(deployment.emulated for deployment, _ in available.ready)
            budget.require_counting(emulated, " ".join(available.substitutions))
        sources = {
            one.variant: (self._decoder(one.variant.model, one.variant.name, subject, seed), one.architecture)
            for one in derivations
            if profiled(one.variant)
            or (one.screened and seed in one.variant.seeds and emulated_too(one.variant, budget))
        }
        cell = Cell(split=self.suite.split, subject=subject, seed=seed)
        for task in profiling_tasks(
            profiling,
            available.ready,
            sources,
            cell,
            self._trials_of_fold[subject],
            signal,
            self.suite.threat,
            self._device,
        ):
            self.tasks[task.name] = task
        return (*available.substitutions, *left_out(available.ready, sources))


def in_faults(variant: Variant, seed: int) -> str:
    """A decoder's name in the task that it shares with the subject's others."""
    return task_name(seed, variant.model, variant.name)


def _rehearsals(derivations: list[Derivation]) -> dict[str, Any]:
    """The quick compressions that each new network will meet, by the first variant to make them."""
    histories: dict[tuple[str, str | None], tuple[Any, list[Compression]]] = {}
    rehearsals: dict[str, Any] = {}
    for one in derivations:
        model, name = one.variant.model, one.variant.name
        new, steps = (one.new, []) if one.new else histories[model, one.variant.parent]
        steps = [*steps, *(step for step in one.steps if isinstance(step, Compression))]
        histories[model, name] = new, steps
        quick = tuple((s.compressor, s.percent) for s in takewhile(lambda s: s.compressor.rehearsed, steps))
        if quick and (new, quick) not in rehearsals.values():
            rehearsals[f"models.{model}: {name}"] = new, quick
    return rehearsals


def _network(variant: Variant) -> str:
    """A quantised network has other kernels than its source, and no verifier."""
    return f"{variant.model} quantised" if variant.role == "quantised" else variant.model
