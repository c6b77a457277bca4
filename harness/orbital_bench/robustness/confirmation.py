"""Takes every trial to one of four ends: wrong, broken, certified or undecided."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from torch import Tensor, nn

from orbital_bench.errors import InputError, RunError
from orbital_bench.robustness import black_box, diagnosis, gradient_free
from orbital_bench.robustness.attack import Attack
from orbital_bench.robustness.certification import audited_trials, certified_trials
from orbital_bench.robustness.contest import Contest
from orbital_bench.robustness.outcomes import Outcomes
from orbital_bench.robustness.threat import Threat
from orbital_bench.robustness.torch_state import full_precision, seeded
from orbital_bench.seeds import seed_from

# What joins the union when gradients are unusable, unless the caller has asked for it already.
FALLBACKS = {
    "square": partial(gradient_free.square, queries=500),
    "noise": partial(gradient_free.noise, draws=10),
}


def confirm(
    net: nn.Module,
    x: Tensor,
    y: Tensor,
    threat: Threat,
    attacks: Sequence[Attack],
    *,
    certify: bool = True,
    seed: int = 0,
    training: tuple[Tensor, Tensor] | None = None,
    probe: bool = True,
    sources: Mapping[str, nn.Module] | None = None,
) -> Outcomes:
    """Attack, and where possible certify, `net` on trials that are on its device.

    `training` holds the trials that a universal threat is fitted on, and `sources` the networks that attacks
    name in `Attack.sources`. Without `probe`, nothing looks for false robustness.
    """
    columns = _columns(attacks, sources or {})
    with seeded(seed_from(seed, "confirm"), x.device), full_precision(x.device):
        contest = Contest.prepare(net, x, y, threat, seed_from(seed), training, sources)
        labels, predictions = y.cpu().numpy().copy(), contest.outputs.argmax(1).cpu().numpy()
        clean = predictions == labels
        certified = certified_trials(contest, np.flatnonzero(clean)) if certify else None
        trials = np.flatnonzero(clean)
        if certified is not None:
            trials = np.union1d(np.flatnonzero(clean & ~certified), audited_trials(contest, certified))
        broken = {
            name: contest.broken(name, attack.run, trials, attack.runs()) for name, attack in columns.items()
        }
        budgets = {name: attack.spec() for name, attack in columns.items()}
        found = diagnosis.Diagnosis()
        if probe:
            found, probed = _diagnose(contest, clean, columns, broken)
            if not found.gradients_usable:
                for name, search in FALLBACKS.items():
                    if name not in broken:
                        broken[name] = contest.broken(name, search, trials)
                        budgets[name] = {"name": name, **search.keywords}
                broken["square"] |= probed
    if certified is not None:
        _check_certificates(certified, broken)
    return Outcomes(
        labels=labels,
        predictions=predictions,
        survived={name: clean & ~fallen for name, fallen in broken.items()},
        certified=certified,
        attack_flags=tuple(found.flags),
        notes=_notes(contest, attacks),
        reliable=found.reliable,
        attacks=budgets,
        universal=threat.universal,
    )


def _columns(attacks: Sequence[Attack], sources: Mapping[str, nn.Module]) -> dict[str, Attack]:
    if not attacks:
        raise InputError("attacks: none is listed, so every correct trial would survive; name at least one")
    columns: dict[str, Attack] = {}
    for attack in attacks:
        if attack.column() in columns:
            raise InputError(f"attacks: '{attack.column()}' is listed twice; keep the larger budget")
        columns[attack.column()] = attack
        for source in attack.sources():
            if source not in sources:
                raise InputError(
                    f"attack '{attack.name}' needs a network; give `sources={{'{source}': net}}`"
                )
    return columns


def _diagnose(
    contest: Contest, clean: np.ndarray, columns: Mapping[str, Attack], broken: Mapping[str, np.ndarray]
) -> tuple[diagnosis.Diagnosis, np.ndarray]:
    """The findings, and the trials that the probe broke."""
    white = [broken[name] for name, attack in columns.items() if attack.white_box()]
    standing = clean & ~np.any(white, axis=0)
    found = diagnosis.examine(contest, standing)
    if not white:
        found.flags.append("no-white-box: no attack followed the model's gradients, so the union flatters it")
        found.reliable = False
        return found, np.zeros_like(clean)
    probed = diagnosis.probe(contest, standing, found)
    black = [(name, broken[name]) for name, attack in columns.items() if not attack.white_box()]
    for win in black_box.wins(white, black, universal=contest.fitting is not None):
        if win.stray:
            found.flags.append(win.flag)
        else:
            found.distrust_gradients(win.flag)
    return found, probed


def _notes(contest: Contest, attacks: Sequence[Attack]) -> tuple[str, ...]:
    region = contest.arena.region
    threat, deviation = region.threat, float(region.x[:32].std(correction=0))
    notes = [note for attack in attacks for note in attack.notes(contest.arena.classes)]
    if threat.norm == "linf" and not threat.relative and threat.eps > deviation > 0:
        notes.append(f"eps exceeds the signal's own deviation, {deviation:.2g}: are both in one unit?")
    if threat.universal and len(attacks) > 1:
        notes.append(
            "each attack fitted its own universal perturbation; the union is that of the most harmful"
        )
    return tuple(notes)


def _check_certificates(certified: np.ndarray, broken: Mapping[str, np.ndarray]) -> None:
    for name, fallen in broken.items():
        if len(both := np.flatnonzero(certified & fallen)):
            raise RunError(
                f"trial {both[0]} was certified, yet '{name}' broke it: the model's verifier is unsound. "
                "Please report this; until it is fixed, turn `certify` off"
            )
