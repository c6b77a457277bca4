"""Attacks an entry's checkpoints again: to check its claims, or to break more of its trials."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from orbital_bench.data.loading import load_trials
from orbital_bench.data.recording import Subject
from orbital_bench.data.splits import Fold
from orbital_bench.data.trials import Trials
from orbital_bench.errors import InputError, RunError
from orbital_bench.extension import registry
from orbital_bench.extension.kinds.attack import Attack
from orbital_bench.extension.kinds.dataset import Dataset
from orbital_bench.leaderboard.board import Board
from orbital_bench.leaderboard.checkpoints import located
from orbital_bench.leaderboard.entry import Entry
from orbital_bench.leaderboard.packing import pack
from orbital_bench.leaderboard.verdicts import Breaks
from orbital_bench.networks.decoder import Decoder
from orbital_bench.networks.size import count_macs, count_parameters
from orbital_bench.robustness.confirmation import confirm
from orbital_bench.robustness.judge import fooled
from orbital_bench.robustness.outcomes import Outcomes
from orbital_bench.robustness.region import Region
from orbital_bench.robustness.threat import Threat
from orbital_bench.study.cell import Cell
from orbital_bench.study.provenance import data_sha256
from orbital_bench.study.stages.tensors import labelled
from orbital_bench.study.store import DamagedFile, read_artefact


@dataclass(frozen=True)
class Case:
    """One subject and seed of an entry, rebuilt."""

    cell: Cell
    checkpoint: str
    decoder: Decoder
    fold: Fold
    threat: Threat

    def attacked(
        self, attacks: Sequence[Attack], trials: np.ndarray | None = None, **options: Any
    ) -> Outcomes:
        """With the seeds that the run had."""
        test = self.fold.test if trials is None else self.fold.test.take(trials)
        training = labelled(self.fold.train, "cpu") if self.threat.universal else None
        seed = self.cell.seed_for("attacks")
        return confirm(
            self.decoder.net,
            *labelled(test, "cpu"),
            self.threat,
            attacks,
            seed=seed,
            training=training,
            **options,
        )


Breaker = Callable[[Case, np.ndarray], np.ndarray]
"""From a case and the indices of its standing trials, the indices of those that the judge found broken."""


def cases(entry: Entry, checkpoints: Path, root: Path | None) -> Iterator[Case]:
    conditions = entry.conditions
    paths = located(
        {one.checkpoint for seeds in entry.results.values() for one in seeds.values()}, checkpoints
    )
    dataset = plugin(Dataset, conditions.dataset)
    if data_sha256(dataset, root) != conditions.data_sha256:
        raise InputError("the recordings are not those that the board was made from; check --data")
    subjects = {str(subject): subject for subject in dataset.subject_names(root)}
    if subjects.keys() != conditions.labels.keys() or dataset.simulated != conditions.simulated:
        raise RunError("the board misstates its data set: its subjects, or whether it is simulated")

    @lru_cache(len(subjects) if conditions.split.shares_training else 1)
    def trials_of(subject: Subject) -> Trials:
        return load_trials(dataset, subjects[str(subject)], conditions.preprocessing, root)

    # As in a worker, so that sums round as they did in the run.
    torch.set_num_threads(1)
    for subject, by_seed in entry.results.items():
        sources = {source: trials_of(source) for source in conditions.split.sources(subject, list(subjects))}
        for seed, result in by_seed.items():
            fold = conditions.split.fold(sources, subject, int(seed))
            if not np.array_equal(fold.test.y, conditions.labels_of(subject)):
                raise RunError(f"the board's labels for subject {subject} are not the data's")
            decoder = _decoder(paths[result.checkpoint])
            if decoder.layout != fold.layout:
                raise RunError(f"{paths[result.checkpoint]} was made for other channels, classes or windows")
            cell = Cell(split=conditions.split, subject=subject, seed=int(seed))
            yield Case(cell, result.checkpoint, decoder, fold, conditions.threat.bound_to(fold.layout))


def false_claims(entry: Entry, board: Board, rebuilt: Iterator[Case]) -> Iterator[str]:
    """Where the entry says more for itself than its checkpoints bear out. It may say less."""
    attacks, claims = [plugin(Attack, entry.attacks[column]) for column in board.attacks], entry.outcomes()
    if [attack.column() for attack in attacks] != list(board.attacks):
        raise RunError("the board lists an attack under another attack's name")
    for case in rebuilt:
        claimed = claims[case.cell.subject][case.cell.seed]
        for fault in (*_understated_sizes(entry, case.decoder), *_overstated(claimed, case, attacks)):
            yield f"subject {case.cell.subject}, seed {case.cell.seed}: {fault}"


def new_breaks(
    outcomes: Mapping[str, Mapping[int, Outcomes]], rebuilt: Iterator[Case], breaker: Breaker
) -> Iterator[tuple[Breaks, int]]:
    """For each case in which the breaker lowers the union, the breaks and their number."""
    for case in rebuilt:
        union = outcomes[case.cell.subject][case.cell.seed].union
        if union.any() and len(broken := breaker(case, np.flatnonzero(union))):
            bits = pack(np.isin(np.arange(len(union)), broken))
            yield Breaks(subject=case.cell.subject, checkpoint=case.checkpoint, broken=bits), len(broken)


def by_attack(attack: Attack) -> Breaker:
    def breaker(case: Case, standing: np.ndarray) -> np.ndarray:
        found = case.attacked([attack], standing, certify=False, probe=False)
        return standing[found.clean & ~found.union]

    return breaker


def by_inputs(path: Path, entry: Entry) -> Breaker:
    """`path` is a safetensors file with one input of the decoder under each key SUBJECT/SEED/TRIAL."""
    if entry.conditions.threat.universal:
        raise InputError("a universal threat allows no input made for one trial; challenge with --attack")
    try:
        file = safe_open(path, "pt")
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is not a safetensors file: {error}") from error
    keys = set(file.keys())
    for key in keys:
        cell, _, trial = key.rpartition("/")
        subject, _, seed = cell.rpartition("/")
        known = seed in entry.results.get(subject, ())
        if not (known and trial in map(str, range(entry.conditions.labels[subject].trials))):
            raise InputError(
                f"{path}: {key[:100]!r} is not SUBJECT/SEED/TRIAL of the entry; trials count from 0"
            )

    def breaker(case: Case, standing: np.ndarray) -> np.ndarray:
        x, y = labelled(case.fold.test, "cpu")
        broken = []
        for trial in standing.tolist():
            if (key := f"{case.cell.subject}/{case.cell.seed}/{trial}") not in keys:
                continue
            if tuple(file.get_slice(key).get_shape()) != x.shape[1:]:
                raise InputError(f"{path}: {key} must have the shape of a trial, {tuple(x.shape[1:])}")
            region, proposal = Region.around(x[[trial]], case.threat), file.get_tensor(key)[None].float()
            try:
                broken += [trial] * int(fooled(case.decoder.net, region, proposal, y[[trial]])[0])
            except RunError:
                raise RunError(
                    f"{path}: {key} is not finite or lies outside the threat, so none counts"
                ) from None
        return np.array(broken, int)

    return breaker


def plugin(kind: Any, spec: Any) -> Any:
    try:
        return registry.create(kind, spec)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{kind.kind} {spec}: {' '.join(map(str, fault['loc']))} {fault['msg']}") from None


def _decoder(path: Path) -> Decoder:
    try:
        return Decoder.from_artefact(read_artefact(path))
    except InputError as error:
        raise InputError(
            f"{path}: {error}. Install the entry's plugins, or give them with --plugin"
        ) from error
    except (DamagedFile, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is not a whole checkpoint of a run; fetch it again") from error


def _understated_sizes(entry: Entry, decoder: Decoder) -> Iterator[str]:
    layout = decoder.layout
    # A quantised network is entered at the size of the one that it came from.
    nets = [decoder.net, *([decoder.model.build(layout)] if decoder.rebuilt_by else [])]
    if entry.parameters < (parameters := min(map(count_parameters, nets))):
        yield f"the checkpoint has {parameters:,} parameters, not {entry.parameters:,}"
    if entry.macs < (macs := min(count_macs(net, len(layout.channels), layout.samples) for net in nets)):
        yield f"the checkpoint takes {macs:,} MACs, not {entry.macs:,}"


def _overstated(claimed: Outcomes, case: Case, attacks: Sequence[Attack]) -> Iterator[str]:
    # A certified trial is spared the attacks, so only the harness's own verifiers are taken at their word.
    trusted = type(case.decoder.model).__module__.startswith("orbital_bench.")
    found = case.attacked(attacks, certify=trusted)
    pairs = {"be correct when clean": (claimed.clean, found.clean)}
    for column in (attack.column() for attack in attacks):
        pairs[f"survive {column}"] = claimed.survived[column], found.survived[column]
    if claimed.certified is not None:
        proved = (found if trusted else case.attacked(attacks[:1], certify=True, probe=False)).certified
        pairs["be certified"] = claimed.certified, np.zeros_like(found.clean) if proved is None else proved
    for claim, (said, true) in pairs.items():
        if len(false := np.flatnonzero(said & ~true)):
            yield f"trial {', '.join(map(str, false[:10]))} is said to {claim}, falsely"
    if found.flags and not claimed.flags:
        yield f"a flag is missing: {found.flags[0]}"
