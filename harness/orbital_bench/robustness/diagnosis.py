"""Looks for masked gradients, and other signs that a model only seems robust."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch

from orbital_bench.robustness import black_box, losses, passes
from orbital_bench.robustness.ascent import lower_margins
from orbital_bench.robustness.attack import Attack
from orbital_bench.robustness.ball import ROUNDINGS, Ball
from orbital_bench.robustness.gradient_free import square
from orbital_bench.robustness.judge import plain_outputs
from orbital_bench.robustness.logits import are_probabilities
from orbital_bench.robustness.runner import AttackRunner
from orbital_bench.robustness.target import Target

PROBED_TRIALS, PROBE_QUERIES, PROBE_STEPS = 6, 30, 3


@dataclass
class Diagnosis:
    flags: list[str] = field(default_factory=list)
    gradients_usable: bool = True
    reliable: bool = True
    broken_by_probe: list[int] = field(default_factory=list)

    def flag(self, message: str, *, reliable: bool = True, gradients_usable: bool = True) -> None:
        self.flags.append(message)
        self.gradients_usable &= gradients_usable
        self.reliable &= reliable and gradients_usable


def diagnose(
    runner: AttackRunner, clean: np.ndarray, attacks: Mapping[str, Attack], broken: Mapping[str, np.ndarray]
) -> Diagnosis:
    """`clean` marks the correct trials, and `broken` those that each attack broke."""
    white = [broken[name] for name, attack in attacks.items() if attack.white_box()]
    black = [(name, broken[name]) for name, attack in attacks.items() if not attack.white_box()]
    found, survivors = Diagnosis(), clean & ~np.any(white, axis=0)
    _check_outputs(runner, found)
    _check_gradients(runner, clean, survivors, found)
    _check_radius(runner.problem.region.ball, found)
    if not white:
        message = "no-white-box: no attack followed the model's gradients, so the union flatters it"
        found.flag(message, reliable=False)
        return found
    _probe(runner, np.flatnonzero(survivors), found)
    for win in black_box.wins(white, black, universal=runner.training is not None):
        found.flag(win.flag, gradients_usable=bool(win.stray))
    return found


def _check_outputs(runner: AttackRunner, found: Diagnosis) -> None:
    if are_probabilities(runner.outputs):
        found.flag("probabilities: the model ends in probabilities; the logits behind were attacked")
    first, second = (plain_outputs(runner.plain, runner.problem.region.x[:1]) for _ in range(2))
    if (first - second).abs().max() > 1e-4 * first.abs().max():
        message = "random-outputs: one trial gets different outputs in evaluation mode"
        found.flag(message, gradients_usable=False)
    # Loose, because another batch size rounds differently, and that can move a quantised logit a whole step.
    elif (first - runner.outputs[:1]).abs().max() > 0.05 * runner.outputs.abs().max():
        found.flag("batch-dependent: a trial's output depends on the others in its batch", reliable=False)


def _check_gradients(runner: AttackRunner, clean: np.ndarray, left: np.ndarray, found: Diagnosis) -> None:
    """A faulty gradient matters only on a trial that the white-box attacks have `left` unbroken."""
    correct, peaks = np.flatnonzero(clean), []

    def measure(target: Target) -> None:
        logits, _, gradient = target.gradient(target.x)
        peaks.extend(gradient.abs().flatten(1).amax(1).tolist())
        target.propose(target.x, logits)

    runner.lowest("gradients", measure, correct)
    for name, faulty in ("zero", np.equal(peaks, 0)), ("non-finite", ~np.isfinite(peaks)):
        if count := faulty.sum():
            message = f"{name}-gradients: the input gradient is {name} on {count} of the correct trials"
            found.flag(message, gradients_usable=not left[correct[faulty]].any())


def _check_radius(ball: Ball, found: Diagnosis) -> None:
    size = ball.centre[0].numel()
    rounding = ROUNDINGS * torch.finfo(ball.centre.dtype).eps * passes.absolute_sums(ball.centre) / size
    if (rounding > ball.eps / (1 if ball.norm == "linf" else size**0.5)).any():
        found.flag("radius-below-rounding: the samples are too large to change by so little", reliable=False)


def _probe(runner: AttackRunner, survivors: np.ndarray, found: Diagnosis) -> None:
    """Compare a short Square attack with a few gradient steps, on the survivors with the lowest margins.

    Gradients should lower a margin far more than Square does. So masking shows even where nothing breaks.
    """
    margins = -losses.lead(runner.outputs, runner.problem.y).cpu().numpy()
    trials = survivors[np.argsort(margins[survivors], kind="stable")[:PROBED_TRIALS]]
    black = runner.lowest("probe", partial(square, queries=PROBE_QUERIES), trials, points=True)
    white = runner.lowest("probe", partial(lower_margins, steps=PROBE_STEPS), trials)
    clean = runner.lowest("probe", lambda target: target.propose(target.x), trials).margins[trials]
    black_gain, white_gain = clean - black.margins[trials], clean - white.margins[trials]
    wins = int((black_gain > 1.5 * white_gain + 1e-4 * np.abs(clean)).sum())
    flag = f"black-box-wins: {PROBE_QUERIES} blind queries"
    if 2 * wins > len(trials):
        where = f"on {wins} of {len(trials)} probed trials"
        found.flag(f"{flag} lowered the margin further than gradients did, {where}", gradients_usable=False)
    # A perturbation made for one trial is no break under a universal threat.
    for trial in trials[black.margins[trials] <= 0] if runner.training is None else ():
        replay = partial(Target.propose, points=black.points[trial][None])
        if runner.broken("probe", replay, np.array([trial]))[trial]:
            found.broken_by_probe.append(trial)
    if count := len(found.broken_by_probe):
        found.flag(f"{flag} broke {count} of the white-box survivors", gradients_usable=False)
