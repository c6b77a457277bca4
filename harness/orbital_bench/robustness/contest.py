"""A decoder and its trials, made ready for attack."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from orbital_bench.decoder.accelerator import Accelerator
from orbital_bench.decoder.fast_path import fast_path
from orbital_bench.errors import InputError, RunError
from orbital_bench.robustness.arena import Arena, Classifier, Pace, Search
from orbital_bench.robustness.judge import Judge, Record, outputs_of, plain_outputs
from orbital_bench.robustness.logits import are_probabilities, without_softmax
from orbital_bench.robustness.region import Region
from orbital_bench.robustness.target import Target
from orbital_bench.robustness.threat import Threat
from orbital_bench.robustness.universal import Fitting, broadcast
from orbital_bench.seeds import seed_from


@dataclass(frozen=True)
class Contest:
    plain: nn.Module
    """The judge's own copy of the decoder, which no attack ever sees."""
    outputs: Tensor
    """What it gives for the clean trials."""
    logits_net: nn.Module
    """The decoder up to its logits."""
    arena: Arena
    fitting: Fitting | None = None

    @classmethod
    def prepare(
        cls,
        net: nn.Module,
        x: Tensor,
        y: Tensor,
        threat: Threat,
        seed: int,
        training: tuple[Tensor, Tensor] | None = None,
        sources: Mapping[str, nn.Module] | None = None,
    ) -> Self:
        region = Region.around(x, threat)
        plain = Accelerator(net).frozen()
        outputs = plain_outputs(plain, region.x)
        if not outputs.isfinite().all():
            trial = int(outputs.isfinite().all(1).int().argmin())
            raise RunError(f"the model's output for clean trial {trial} is not finite; check its weights")
        logits_net = without_softmax(plain, x[:2]) if are_probabilities(outputs) else plain
        accelerator = fast_path(logits_net, x)
        model = _attackable(accelerator)
        pace = Pace.of(model, region.x)
        arena = Arena(
            model=model,
            region=region,
            y=y,
            classes=outputs.shape[1],
            identities=_identities(region.x),
            seed=seed,
            pace=pace,
            # A kernel is a pure function of its input. An unknown module may not be.
            repeatable=type(accelerator) is not Accelerator and pace.proposals == 1,
            sources={name: _attackable(fast_path(source, x)) for name, source in (sources or {}).items()},
        )
        if not threat.universal:
            return cls(plain, outputs, logits_net, _picking_channels(arena))
        if training is None:
            raise InputError("a universal threat is fitted on training trials; give `training=(x, y)`")
        fitted_on = replace(arena, region=Region.around(training[0], threat), y=training[1])
        if isinstance(threat.channels, int):
            merit = _channel_merit(fitted_on, threat.channels).mean(0, keepdim=True)
            arena, fitted_on = _picking_channels(arena, merit), _picking_channels(fitted_on, merit)
        return cls(plain, outputs, logits_net, arena, Fitting(fitted_on))

    def broken(self, name: str, search: Search, trials: np.ndarray, runs: int = 1) -> np.ndarray:
        """Attack some trials. For every trial, whether the judge found it broken."""
        if self.fitting is not None and len(trials):
            # One name for all attacks, so that a trial's time offset is the same for each.
            return self.judged("offset", broadcast(self.fitting.fit(name, search, runs)), trials)
        return self.judged(name, search, trials, runs)

    def judged(self, name: str, search: Search, trials: np.ndarray, runs: int = 1) -> np.ndarray:
        judge = Judge(self.plain, self.arena.region, self.arena.y)
        self.arena.run(name, search, trials, judge, runs)
        return judge.settled

    def lowest(self, name: str, search: Search, trials: np.ndarray, keep_points: bool = False) -> Record:
        """The lowest margins that a search reaches on the fast model, unjudged."""
        record = Record(len(self.arena.y), keep_points)
        self.arena.run(name, search, trials, record)
        return record


def _attackable(accelerator: Accelerator) -> Classifier:
    model = accelerator.frozen()
    return partial(outputs_of, model) if type(accelerator) is Accelerator else model


def _identities(x: Tensor) -> list[int]:
    """A trial is known by its samples, so neither its position nor its neighbours can change its outcome."""
    return [seed_from(hashlib.sha256(trial).hexdigest()) for trial in x.cpu().numpy()]


def _picking_channels(arena: Arena, merit: Tensor | None = None) -> Arena:
    count = arena.region.threat.channels
    if not isinstance(count, int):
        return arena
    merit = _channel_merit(arena, count) if merit is None else merit.expand(len(arena.y), -1)
    return replace(arena, region=arena.region.picking(merit))


def _channel_merit(arena: Arena, count: int) -> Tensor:
    """How much each channel could close the gap to the nearest rival, were the model linear."""
    merits = []

    def measure(target: Target) -> None:
        leads, gradients = target.rival_gradients(target.x)
        order = 1 if target.ball.norm == "linf" else 2
        merit = torch.stack([gradient.nan_to_num(0, 0, 0).norm(order, dim=2) for gradient in gradients])
        reach = merit.topk(count).values.norm(order, dim=2)
        nearest = (leads + target.ball.eps * reach).argmax(0)
        merits.append(merit[nearest, torch.arange(len(target))])
        target.propose(target.x)

    arena.run("channels", measure, np.arange(len(arena.y)), Record(len(arena.y)))
    return torch.cat(merits)
