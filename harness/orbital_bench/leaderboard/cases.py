"""An entry's decoders and test trials, rebuilt from its checkpoints and the recordings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from orbital_bench.data.dataset import Dataset
from orbital_bench.data.folds import Fold
from orbital_bench.data.loading import load_trials
from orbital_bench.data.recording import Subject
from orbital_bench.data.trials import Trials
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.errors import InputError, RunError
from orbital_bench.extension import registry
from orbital_bench.leaderboard.entry import Entry
from orbital_bench.options import first_fault
from orbital_bench.robustness.attack import Attack
from orbital_bench.robustness.confirmation import confirm
from orbital_bench.robustness.outcomes import Outcomes
from orbital_bench.robustness.threat import Threat
from orbital_bench.study.cell import Cell
from orbital_bench.study.provenance import data_sha256
from orbital_bench.study.stages.tensors import exposed
from orbital_bench.study.store import DamagedFile, checksum, read_artefact
from orbital_bench.threads import one_thread


@dataclass(frozen=True)
class Case:
    """One subject and seed of an entry, rebuilt."""

    cell: Cell
    checkpoint: str
    decoder: Decoder
    fold: Fold
    threat: Threat
    attack_seed: int

    def attacked(
        self, attacks: Sequence[Attack], trials: np.ndarray | None = None, **options: Any
    ) -> Outcomes:
        """On one thread, as in a run."""
        test = self.fold.test if trials is None else self.fold.test.take(trials)
        training = (
            exposed(self.fold.train, "cpu", self.threat.at_electrodes) if self.threat.universal else None
        )
        net, (x, y, electrodes) = self.decoder.net, exposed(test, "cpu", self.threat.at_electrodes)
        with one_thread():
            return confirm(
                net,
                x,
                y,
                self.threat,
                attacks,
                seed=self.attack_seed,
                training=training,
                electrodes=electrodes,
                **options,
            )


def cases(entry: Entry, checkpoints: Path, root: Path | None) -> Iterator[Case]:
    conditions = entry.conditions
    paths = _located(entry.checkpoints, checkpoints)
    dataset = plugin(Dataset, conditions.dataset)
    if data_sha256(dataset, root) != conditions.data_sha256:
        raise InputError("the recordings are not those that the board was made from; check --data")
    subjects = {str(subject): subject for subject in dataset.subject_names(root)}
    tested = {name for group in conditions.split.groups(list(subjects)) for name in group}
    if tested != conditions.labels.keys() or dataset.simulated != conditions.simulated:
        raise RunError("the board misstates its data set: its subjects, or whether it is simulated")

    @lru_cache(len(subjects) if conditions.split.shares_training else 1)
    def trials_of(subject: Subject) -> Trials:
        with_signal = conditions.threat.at_electrodes or entry.costs is not None
        return load_trials(dataset, subjects[str(subject)], conditions.preprocessing, root, with_signal)

    for subject, by_seed in entry.results.items():
        sources = {source: trials_of(source) for source in conditions.split.sources(subject, list(subjects))}
        for seed, result in by_seed.items():
            fold = conditions.split.fold(sources, subject, int(seed))
            if not np.array_equal(fold.test.y, conditions.labels_of(subject)):
                raise RunError(f"the board's labels for subject {subject} are not the data's")
            decoder = _decoder(paths[result.checkpoint])
            if decoder.layout.whole != fold.layout or not set(decoder.channels) <= set(fold.layout.channels):
                raise RunError(f"{paths[result.checkpoint]} was made for other channels, classes or windows")
            if decoder.layout != fold.layout and conditions.preprocessing.alignment:
                raise RunError(
                    f"{paths[result.checkpoint]} drops electrodes that the board's alignment reads"
                )
            fold = replace(fold, layout=decoder.layout)
            fold = _with_its_mixing(fold, decoder, conditions.threat, paths[result.checkpoint])
            cell = Cell(split=conditions.split, subject=subject, seed=int(seed))
            threat = conditions.threat.bound_to(fold.layout)
            yield Case(cell, result.checkpoint, decoder, fold, threat, cell.seed_for("attacks"))


def _with_its_mixing(fold: Fold, decoder: Decoder, threat: Threat, path: Path) -> Fold:
    if fold.mixing is None:
        return fold
    own, channels = decoder.front_end and decoder.front_end.mixing, len(fold.layout.channels)
    if not own or [len(row) for row in own.matrix] != [channels] * channels:
        raise RunError(f"{path} lacks the scale or alignment that the board's preprocessing fits")
    # On the network's input, a larger matrix would shrink the threat.
    if not threat.at_electrodes and not fold.mixing.agrees_with(own):
        raise RunError(f"{path} has a scale or alignment that was not fitted on the board's training trials")
    return replace(fold, stored=own)


def plugin(kind: Any, spec: Any) -> Any:
    try:
        return registry.create(kind, spec)
    except ValidationError as error:
        raise InputError(f"{kind.kind} {spec}: {first_fault(error)}") from None


def _decoder(path: Path) -> Decoder:
    try:
        return Decoder.from_artefact(read_artefact(path))
    except InputError as error:
        raise InputError(
            f"{path}: {error}. Install the entry's plugins, or give them with --plugin"
        ) from error
    except (DamagedFile, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is not a whole checkpoint of a run; fetch it again") from error


def _located(wanted: frozenset[str], folder: Path) -> dict[str, Path]:
    """Finds checkpoints by their checksums, whatever their files are called."""
    found = {
        digest: path
        for path in sorted(folder.rglob("*.safetensors"))
        if path.is_file() and (digest := checksum(path)) in wanted
    }
    if missing := sorted(wanted - found.keys()):
        raise InputError(
            f"{folder} lacks {len(missing)} of the entry's {len(wanted)} checkpoints, such as {missing[0]}; "
            "point --checkpoints at the run that made the entry, or at a copy of its store"
        )
    return found
