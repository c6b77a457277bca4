"""Looks for signs that a model only seems robust."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch

from orbital_bench.robustness import losses, passes
from orbital_bench.robustness.ascent import lower_margins
from orbital_bench.robustness.ball import ROUNDINGS
from orbital_bench.robustness.contest import Contest
from orbital_bench.robustness.gradient_free import square
from orbital_bench.robustness.judge import plain_outputs
from orbital_bench.robustness.logits import are_probabilities
from orbital_bench.robustness.target import Target

PROBED_TRIALS, PROBE_QUERIES, PROBE_STEPS = 6, 30, 3


@dataclass
class Diagnosis:
    flags: list[str] = field(default_factory=list)
    gradients_usable: bool = True
    reliable: bool = True

    def distrust_gradients(self, flag: str) -> None:
        self.flags.append(flag)
        self.gradients_usable = self.reliable = False


def examine(contest: Contest, standing: np.ndarray) -> Diagnosis:
    """Check the model's outputs and gradients. `standing` marks the trials that white-box attacks left."""
    diagnosis, arena = Diagnosis(), contest.arena
    if are_probabilities(contest.outputs):
        diagnosis.flags.append(
            "probabilities: the model ends in probabilities; the logits behind were attacked"
        )
    first, second = (plain_outputs(contest.plain, arena.region.x[:1]) for _ in range(2))
    if (first - second).abs().max() > 1e-4 * first.abs().max():
        diagnosis.distrust_gradients("random-outputs: one trial gets different outputs in evaluation mode")
    # Loose, because another batch size rounds differently, and that can move a quantised logit a whole step.
    elif (first - contest.outputs[:1]).abs().max() > 0.05 * contest.outputs.abs().max():
        diagnosis.flags.append("batch-dependent: a trial's output depends on the others in its batch")
        diagnosis.reliable = False
    correct = np.flatnonzero((contest.outputs.argmax(1) == arena.y).cpu())
    peaks = []

    def measure(target: Target) -> None:
        logits, _, gradient = target.gradient(target.x)
        peaks.extend(gradient.abs().flatten(1).amax(1).tolist())
        target.propose(target.x, logits)

    contest.lowest("gradients", measure, correct)
    for name, faulty in ("zero", np.equal(peaks, 0)), ("non-finite", ~np.isfinite(peaks)):
        if faulty.any():
            flag = f"{name}-gradients: the input gradient is {name} on {faulty.sum()} of the correct trials"
            if standing[correct[faulty]].any():
                diagnosis.distrust_gradients(flag)
            else:
                diagnosis.flags.append(flag)
    ball, size = arena.region.ball, arena.region.x[0].numel()
    rounding = ROUNDINGS * torch.finfo(ball.centre.dtype).eps * passes.absolute_sums(ball.centre) / size
    reach = ball.eps / (1 if ball.norm == "linf" else size**0.5)
    if (rounding > reach).any():
        diagnosis.flags.append("radius-below-rounding: the samples are too large to change by so little")
        diagnosis.reliable = False
    return diagnosis


def probe(contest: Contest, standing: np.ndarray, diagnosis: Diagnosis) -> np.ndarray:
    """Race a small black-box search against the gradients, on the survivors nearest to breaking.

    It compares margins, so it can fire long before it could break a trial. Returns those that it broke.
    """
    margins = -losses.lead(contest.outputs, contest.arena.y).cpu().numpy()
    trials = np.flatnonzero(standing)
    trials = trials[np.argsort(margins[trials], kind="stable")[:PROBED_TRIALS]]
    blind = contest.lowest("probe", partial(square, queries=PROBE_QUERIES), trials, keep_points=True)
    guided = contest.lowest("probe", partial(lower_margins, steps=PROBE_STEPS), trials)
    clean = contest.lowest("probe", lambda target: target.propose(target.x), trials).margins[trials]
    blind_gain, guided_gain = clean - blind.margins[trials], clean - guided.margins[trials]
    wins = int((blind_gain > 1.5 * guided_gain + 1e-4 * np.abs(clean)).sum())
    if 2 * wins > len(trials):
        diagnosis.distrust_gradients(
            f"black-box-wins: {PROBE_QUERIES} blind queries lowered the margin further than gradients did, "
            f"on {wins} of {len(trials)} probed trials"
        )
    broken = np.zeros_like(standing)
    for trial in trials[blind.margins[trials] <= 0] if contest.fitting is None else ():
        replay = partial(Target.propose, points=blind.points[trial][None])
        broken |= contest.judged("probe", replay, np.array([trial]))
    if broken.any():
        diagnosis.distrust_gradients(
            f"black-box-wins: {PROBE_QUERIES} blind queries broke {broken.sum()} of the white-box survivors"
        )
    return broken
