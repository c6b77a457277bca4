"""Breaks trials that an entry counts in its union, with a further attack or with ready inputs."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from orbital_bench.errors import InputError, RunError
from orbital_bench.leaderboard.cases import Case
from orbital_bench.leaderboard.entry import Entry
from orbital_bench.leaderboard.packing import pack
from orbital_bench.leaderboard.verdicts import Breaks
from orbital_bench.robustness.attack import Attack
from orbital_bench.robustness.judge import fooled
from orbital_bench.robustness.outcomes import Outcomes
from orbital_bench.robustness.region import Region
from orbital_bench.study.stages.tensors import labelled

Breaker = Callable[[Case, np.ndarray], np.ndarray]
"""From a case and the indices of trials to attack, the indices of those that the judge found broken."""


def new_breaks(
    outcomes: Mapping[str, Mapping[int, Outcomes]], rebuilt: Iterator[Case], breaker: Breaker
) -> Iterator[tuple[Breaks, int]]:
    """Each case's breaks and how many count, if they lower its union or refute a certificate."""
    for case in rebuilt:
        before = outcomes[case.cell.subject][case.cell.seed]
        # A universal perturbation takes the place of the entry's worst, so it meets every correct trial.
        trials = np.flatnonzero(before.clean if before.universal else before.union)
        if not before.union.any():
            continue
        broken = np.isin(np.arange(len(before.clean)), breaker(case, trials))
        after = before.with_breaks("", broken)
        if count := int(before.union.sum() - after.union.sum() or after.falsely_certified.sum()):
            yield Breaks(subject=case.cell.subject, checkpoint=case.checkpoint, broken=pack(broken)), count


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
