"""One perturbation for every trial, fitted on training trials and arriving at an unknown time.

The training set poses as a single trial of two classes, whose margin is the decoder's mean confidence in the
right answers. So any attack can do the fitting.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from orbital_bench.robustness.arena import Arena, Classifier, Pace, Search
from orbital_bench.robustness.judge import Record
from orbital_bench.robustness.region import Region
from orbital_bench.robustness.target import Target
from orbital_bench.robustness.threat import Threat
from orbital_bench.seeds import seed_from

# Pairs of a training trial and an offset. Gradients get fresh ones, or the attack would learn the offsets;
# every other query gets the same ones, so that proposals can be compared.
FRESH_PAIRS, FIXED_PAIRS = 32, 128


def _rolled(change: Tensor, offsets: np.ndarray) -> Tensor:
    """A circular shift of one `(channels, samples)` perturbation for each offset: it plays in a loop."""
    return torch.stack([change.roll(offset, 1) for offset in offsets.tolist()])


def broadcast(change: Tensor) -> Search:
    """The attack that adds `change` to each trial, at that trial's own random offset."""

    def search(target: Target) -> None:
        offsets = np.array([generator.integers(change.shape[1]) for generator in target.generators])
        target.propose(target.x + _rolled(change, offsets))

    return search


@dataclass(frozen=True)
class Fitting:
    training: Arena

    def fit(self, name: str, search: Search, runs: int) -> Tensor:
        """The best perturbation that the attack proposes."""
        training = self.training
        threat, seed = training.region.threat, seed_from(training.seed, name)
        fresh = np.random.default_rng(seed)
        model = partial(self._posed, training.model, fresh)
        arena = replace(
            training,
            model=model,
            sources={key: partial(self._posed, source, fresh) for key, source in training.sources.items()},
            region=Region.around(
                torch.zeros_like(training.region.x[:1]), Threat(norm=threat.norm, eps=threat.eps)
            ),
            y=training.y.new_zeros(1),
            classes=2,
            identities=[0],
            pace=Pace(samples=1, proposals=1),
            repeatable=False,
        )
        record = _Rescored(model)
        arena.run(name, search, np.arange(1), record, runs)
        return record.points[0]

    def _posed(self, model: Classifier, fresh: np.random.Generator, changes: Tensor) -> Tensor:
        if changes.requires_grad and torch.is_grad_enabled():
            generator, pairs = fresh, FRESH_PAIRS
        else:
            generator, pairs = np.random.default_rng(self.training.seed), FIXED_PAIRS
        y = self.training.y
        trials = torch.as_tensor(generator.integers(len(y), size=pairs), device=y.device)
        offsets = generator.integers(changes.shape[2], size=pairs)
        confidence = changes.new_zeros(len(changes))
        for row, change in enumerate(changes):
            for part in range(0, pairs, FRESH_PAIRS):
                rows = trials[part : part + FRESH_PAIRS]
                region = self.training.region[rows]
                points = region.ball.centre + _rolled(change, offsets[part : part + FRESH_PAIRS])
                confidence[row] += (
                    model(region.realise(points)).softmax(1).gather(1, y[rows, None]).sum() / pairs
                )
        chance = torch.full_like(confidence, 1 / self.training.classes)
        return torch.stack([confidence, chance], 1)


class _Rescored(Record):
    """Ranks proposals on the fixed pairs, whichever pairs the attack saw."""

    def __init__(self, model: Classifier) -> None:
        super().__init__(1, keep_points=True)
        self.model = model

    def hear(self, trials: np.ndarray, points: Tensor, margins: np.ndarray) -> None:
        if margins[0] < np.inf:
            super().hear(trials, points, self.model(points)[:, 0].nan_to_num(0).cpu().numpy())
