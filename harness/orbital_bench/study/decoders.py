"""Decoders that a run has stored, with all that is known of their training."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from orbital_bench.artefact import Artefact
from orbital_bench.data.layout import Layout
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.trained_on import TrainedOn
from orbital_bench.errors import InputError
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.store import DamagedFile, read_artefact


@dataclass(frozen=True)
class StoredDecoder:
    path: Path
    artefact: Artefact
    dataset: dict[str, Any] = field(default_factory=dict)
    """As its run's suite has it. Empty if the file has left its run."""

    @property
    def layout(self) -> Layout:
        return Layout(**self.artefact.facts["layout"])

    @property
    def trained_on(self) -> TrainedOn | None:
        """None for a decoder of release 0.1.0 that has left its run."""
        facts = self.artefact.facts.get("trained_on")
        return facts and TrainedOn(**facts)

    def require_preprocessing(self, stated: bool, how: str) -> None:
        if self.trained_on is None and not stated:
            raise InputError(
                f"{self.path} was stored without its preprocessing, and is not in its run's folder; {how} "
                "(the run's run.json has it; `{}` stands for the defaults)"
            )


def choose(
    run: RunFolder, variant: str, model: str | None, subject: object, seed: int | None
) -> tuple[str, str, str, int]:
    """The model, variant, subject and seed of one decoder. What is not ambiguous may be left out."""
    chosen, subjects = run.variant(variant, model), run.manifest.setting.subjects
    # A decoder fits one person, so the first subject's would be a wrong default.
    name = subjects[0] if subject is None and len(subjects) == 1 else str(subject)
    if name not in subjects:
        raise InputError(
            f"each subject has a decoder of their own; give --subject, from {', '.join(subjects)}"
        )
    if (seed := chosen.seeds[0] if seed is None else seed) not in chosen.seeds:
        raise InputError(f"--seed {seed}: {variant} has the seeds {', '.join(map(str, chosen.seeds))}")
    return chosen.model, variant, name, seed


def of_run(run: RunFolder, model: str, variant: str, subject: str, seed: int) -> StoredDecoder:
    artefact = run.read("decoder", model, variant, subject, seed)
    if "trained_on" not in artefact.facts:
        facts = _from_its_run(run, subject, seed).model_dump(mode="json")
        artefact = Artefact(artefact.arrays, {**artefact.facts, "trained_on": facts})
    key = run.manifest.tasks[f"decoder/{model}/{variant}/{subject}/{seed}"]
    return StoredDecoder(run.store.path(key), artefact, run.manifest.suite["dataset"])


def in_file(path: Path) -> StoredDecoder | None:
    """None for anyone else's weights."""
    if not _is_ours(path):
        return None
    try:
        artefact = read_artefact(path)
    except DamagedFile as error:
        raise InputError(f"{path} is damaged; copy it from its run again") from error
    if "model" not in artefact.facts or "layout" not in artefact.facts:
        raise InputError(f"{path} is a run's result, but no decoder; name one as RUN VARIANT")
    run = RunFolder(path.resolve().parent.parent)
    try:
        tasks = run.manifest.tasks
    except InputError:
        return StoredDecoder(path, artefact)
    for variant in run.manifest.variants:
        for subject, seed in ((one, seed) for one in run.manifest.setting.subjects for seed in variant.seeds):
            if tasks[f"decoder/{variant.model}/{variant.name}/{subject}/{seed}"] == path.resolve().stem:
                return of_run(run, variant.model, variant.name, subject, seed)
    return StoredDecoder(path, artefact)


def _is_ours(path: Path) -> bool:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            return "orbital_bench_format" in (file.metadata() or {})
    except (OSError, SafetensorError):
        return False


def _from_its_run(run: RunFolder, subject: str, seed: int) -> TrainedOn:
    """Release 0.1.0 kept these facts in the run alone. It trained or validated on all but the test trials."""
    fold, preprocessing = run.fold(subject, seed), Preprocessing(**run.manifest.suite["preprocessing"])
    if fold.layout.samples != round(preprocessing.duration * fold.layout.rate):
        preprocessing = preprocessing.on_whole_epochs(fold.layout.samples / fold.layout.rate)
    return TrainedOn(preprocessing=preprocessing).including(
        trials.take(np.delete(np.arange(len(trials)), fold.picks["test"].get(name, []))).matched_to(
            fold.layout
        )
        for name, trials in fold.trials.items()
    )
