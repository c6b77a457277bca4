"""Asks a model's verifier to prove trials robust, and picks some of those to attack as a check."""

import numpy as np
import torch

from orbital_bench.decoder.model import Model
from orbital_bench.extension import registry
from orbital_bench.robustness.ascent import ascend
from orbital_bench.robustness.problem import Problem
from orbital_bench.robustness.runner import AttackRunner
from orbital_bench.seeds import seed_from

PGD_STEPS = 3
AUDITED_SHARE = 0.05
TRIALS_PER_CALL = 256


def certified_trials(runner: AttackRunner, trials: np.ndarray) -> np.ndarray | None:
    """For every trial, whether it is among `trials` and proved robust. None if the model has no verifier.

    The proof covers a plain ball that holds the threat's whole set, so it is sound under every threat.
    """
    offers = (model.verifier(runner.logits_net) for model in registry.of_kind(Model).values())
    verifier = next((offer for offer in offers if offer is not None), None)
    if verifier is None:
        return None
    # A few steps of PGD spare the verifier the trials that break easily.
    pgd = runner.lowest("scout", lambda target: ascend(target, target.x.clone(), PGD_STEPS, 1), trials)
    trials = trials[pgd.margins[trials] > 0]
    region, y = runner.problem.region, runner.problem.y
    radii = region.enclosing_radii().cpu().numpy()[trials]
    certified = np.zeros(len(y), bool)
    for radius in np.unique(radii):
        group = trials[radii == radius]
        for part in np.split(group, range(TRIALS_PER_CALL, len(group), TRIALS_PER_CALL)):
            index = torch.as_tensor(part, device=y.device)
            bounds = verifier(region.x[index], y[index], region.threat.norm, float(radius))
            certified[part] = (bounds > 0).cpu()
    return certified


def audited_trials(problem: Problem, certified: np.ndarray) -> np.ndarray:
    """A seeded share of the certified trials, rounded up. They are attacked to check the verifier."""
    trials = np.flatnonzero(certified)
    draws = [seed_from(problem.seed, "audit", problem.trial_seeds[trial]) for trial in trials]
    return trials[np.argsort(draws)[: int(np.ceil(AUDITED_SHARE * len(trials)))]]
