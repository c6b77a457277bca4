"""Runs an attack over trials, in batches that suit the device."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from orbital_bench.errors import InputError, RunError
from orbital_bench.robustness.judge import Referee
from orbital_bench.robustness.region import Region
from orbital_bench.robustness.target import Target
from orbital_bench.seeds import seed_from

Classifier = Callable[[Tensor], Tensor]
Search = Callable[[Target], None]

# Bounds the memory of visited points.
TRIALS_PER_BOUT = 512


@dataclass(frozen=True)
class Pace:
    samples: int
    """How many samples a batch holds, over all its rows."""
    proposals: int
    """How many proposals pass before the host looks at them."""
    activations: int = 0
    """How many numbers the model may keep for a batch's backward pass."""

    @staticmethod
    def of(model: Classifier, x: Tensor) -> Pace:
        pace = CPU if x.is_cpu else DEVICE
        # The difference leaves out the weights.
        per_trial = _kept_for_backward(model, x[[0, 0]]) - _kept_for_backward(model, x[[0]])
        rows = pace.activations // max(1, per_trial)
        return replace(pace, samples=min(pace.samples, rows * x[0].numel()))


# Kernels work a trial at a time, so a large batch only spreads the cost of each call. A CPU drops broken
# trials at once. A GPU is full only with trials and restarts together, and each look at results stalls it.
CPU = Pace(samples=2**22, proposals=1, activations=2**24)
DEVICE = Pace(samples=2**25, proposals=25, activations=2**29)


def _kept_for_backward(model: Classifier, x: Tensor) -> int:
    sizes = []

    def count(kept: Tensor) -> Tensor:
        sizes.append(kept.numel())
        return kept.detach()

    with torch.enable_grad(), saved_tensors_hooks(count, lambda kept: kept):
        model(x.requires_grad_())
    return sum(sizes)


@dataclass(frozen=True)
class Arena:
    model: Classifier
    region: Region
    y: Tensor
    classes: int
    identities: list[int]
    """What each trial's randomness comes from."""
    seed: int
    pace: Pace
    repeatable: bool = False
    """Whether attacks may stop at a point that they have seen before."""
    sources: Mapping[str, Classifier] = field(default_factory=dict)

    @torch.no_grad()
    def run(self, name: str, search: Search, trials: np.ndarray, referee: Referee, runs: int = 1) -> None:
        """Every run of the attack on every trial that the referee has not settled by then."""
        rows = max(1, self.pace.samples // self.region.x[0].numel())
        try:
            for start in range(0, len(trials), TRIALS_PER_BOUT):
                bout, group = (
                    Bout(self, referee, seed_from(self.seed, name)),
                    trials[start:][:TRIALS_PER_BOUT],
                )
                waiting = (
                    (trial, run) for run in range(runs) for trial in group if not referee.settled[trial]
                )
                while batch := list(islice(waiting, rows)):
                    Target(bout, *np.array(batch).T).face(search)
        except InputError:
            raise
        except RunError as error:
            raise RunError(f"attack '{name}' failed: {error}") from error
        except Exception as error:
            raise RunError(f"attack '{name}' crashed: {error!r}") from error


@dataclass(frozen=True)
class Bout:
    """What the batches of one attack on a group of trials share."""

    arena: Arena
    referee: Referee
    seed: int
    visited: dict[tuple[int, int], int] = field(default_factory=dict)
    """From a trial and a point's fingerprint, the earliest step at which a run was there."""
