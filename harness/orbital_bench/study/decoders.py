"""Decoders that a run has stored, with all that is known of their training."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from orbital_bench.artefact import Artefact
from orbital_bench.data.front_end import FrontEnd
from orbital_bench.data.layout import Layout
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.errors import InputError
from orbital_bench.extension import registry
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.store import DamagedFile, read_artefact


@dataclass(frozen=True)
class StoredDecoder:
    path: Path
    artefact: Artefact
    marks: Any = None
    """The `classes` of its run's `files` dataset, if it has one and is still in that run."""

    @property
    def layout(self) -> Layout:
        return Layout(**self.artefact.facts["layout"])

    @property
    def front_end(self) -> FrontEnd | None:
        """None for a decoder of release 0.1.0 that has left its run."""
        facts = self.artefact.facts.get("front_end")
        return facts and FrontEnd(**facts)

    def require_preprocessing(self, stated: bool, how: str) -> None:
        if self.front_end is None and not stated:
            raise InputError(
                f"{self.path} was stored without its preprocessing, and no run around it lists it; {how} "
                "(`{}` stands for the defaults)"
            )


def load(
    run: str | Path,
    variant: str | None = None,
    *,
    subject: str | int | None = None,
    seed: int | None = None,
    model: str | None = None,
    plugin: str | Path | None = None,
) -> Decoder:
    """One of a run's decoders, with its front end. Without a variant, `run` is a file from a run's store.

    `plugin` is a Python file to run first, as with `--plugin`.
    """
    if plugin:
        registry.load_file(Path(plugin).expanduser())
    path = Path(run).expanduser()
    if variant is not None:
        folder = RunFolder(path)
        chosen = choose(folder, variant, model, subject, seed)
        return Decoder.from_artefact(of_run(folder, *chosen, calibrated=subject is not None).artefact)
    if (stored := in_file(path)) is None:
        raise InputError(
            f"{path} is no stored decoder; give a run and a variant, as in load('runs/demo', 'Full')"
        )
    return Decoder.from_artefact(stored.artefact)


def choose(
    run: RunFolder, variant: str, model: str | None, subject: object, seed: int | None
) -> tuple[str, str, str, int]:
    """The model, variant, subject and seed of one decoder. What is not ambiguous may be left out."""
    chosen, subjects = run.variant(variant, model), run.manifest.setting.subjects
    if (seed := chosen.seeds[0] if seed is None else seed) not in chosen.seeds:
        raise InputError(f"seed {seed}: {variant} has the seeds {', '.join(map(str, chosen.seeds))}")
    # A decoder fits one person, so the first subject's is the default only where all share it.
    shared = len({run.key("decoder", chosen.model, variant, name, seed) for name in subjects}) == 1
    name = subjects[0] if subject is None and shared else str(subject)
    if name not in subjects:
        cause = "each subject has a decoder of their own" if subject is None else f"{name} was not tested"
        raise InputError(f"{cause}; give --subject, from {', '.join(subjects)}")
    return chosen.model, variant, name, seed


def of_run(
    run: RunFolder, model: str, variant: str, subject: str, seed: int, calibrated: bool = True
) -> StoredDecoder:
    """`calibrated` gives this subject's calibration to a decoder that awaits one."""
    name = "decoder", model, variant, subject, seed
    artefact = run.read(*name)
    facts = artefact.facts.get("front_end")
    front_end = FrontEnd(**facts) if facts else _from_its_run(run, subject, seed)
    if front_end.preprocessing.fitted_on == "calibration" and (calibrated or front_end.mixing):
        fold = run.fold(subject, seed, artefact)
        front_end = front_end.with_mixing(front_end.mixing or fold.calibration(subject))
        front_end = front_end.remembering(fold.calibration_signatures(subject))
    known = {"front_end": front_end.model_dump(mode="json"), "trained_on_unequal": run.unequal_classes}
    artefact = Artefact(artefact.arrays, {**artefact.facts, **known})
    dataset = run.manifest.suite["dataset"]
    return StoredDecoder(
        run.store.path(run.key(*name)), artefact, dataset["name"] == "files" and dataset["classes"]
    )


def checkpoint_path(pattern: str, subject: str, seed: int) -> Path:
    """The file that a suite's `checkpoint` names."""
    return Path(pattern.replace("{subject}", subject).replace("{seed}", str(seed))).expanduser()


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
    run, key = RunFolder(path.resolve().parent.parent), path.resolve().stem
    with suppress(InputError):  # It lies in no run.
        for variant in run.manifest.variants:
            for cell in product(run.manifest.setting.subjects, variant.seeds):
                if run.key("decoder", variant.model, variant.name, *cell) == key:
                    return of_run(run, variant.model, variant.name, *cell, calibrated=False)
    return StoredDecoder(path, artefact)


def refuse_replacing_their_run(checkpoints: Iterable[Path], run: RunFolder) -> None:
    """Only its run's manifest tells how a decoder of release 0.1.0 was trained."""
    for path in (path.resolve() for path in checkpoints):
        facts = path.parent == run.store.folder.resolve() and run.store.facts(path.stem)
        if facts and "front_end" not in facts:
            raise InputError(
                f"{path.name} was stored by release 0.1.0, so it needs its run as it is; choose another --out"
            )


def _is_ours(path: Path) -> bool:
    try:
        with safe_open(path, "numpy") as file:
            return "orbital_bench_format" in (file.metadata() or {})
    except (OSError, SafetensorError):
        return False


def _from_its_run(run: RunFolder, subject: str, seed: int) -> FrontEnd:
    """Release 0.1.0 kept these facts in the run alone. It trained or validated on all but the test trials."""
    fold, preprocessing = run.fold(subject, seed), Preprocessing(**run.manifest.suite["preprocessing"])
    if fold.layout.samples != round(preprocessing.duration * fold.layout.rate):
        preprocessing = preprocessing.on_whole_epochs(fold.layout.samples / fold.layout.rate)
    # Only the simulator's suite tells the rate before resampling.
    rate = run.manifest.suite["dataset"].get("rate") if preprocessing.rate else fold.layout.rate
    seen = (
        trials.take(np.delete(np.arange(len(trials)), fold.picks["test"].get(name, [])))
        for name, trials in fold.trials.items()
    )
    front_end = FrontEnd(preprocessing=preprocessing, rate=rate, microvolts=fold.test.microvolts or 1.0)
    return front_end.including(trials.matched_to(fold.layout) for trials in seen)
