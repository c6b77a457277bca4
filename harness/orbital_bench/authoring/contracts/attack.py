"""An attack stays in the ball, changes nothing, follows its seed, and does attack."""

import copy
import pickle
import random
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from orbital_bench.authoring.contracts import samples
from orbital_bench.authoring.contracts.clauses import Absent, close, require, state_of
from orbital_bench.errors import InputError
from orbital_bench.robustness import losses
from orbital_bench.robustness.arena import CPU, Arena, Search
from orbital_bench.robustness.ascent import lower_margins
from orbital_bench.robustness.attack import Attack
from orbital_bench.robustness.region import Region
from orbital_bench.robustness.target import Target
from orbital_bench.robustness.threat import Threat

TRIALS = 6
THREATS = (Threat(norm="linf", eps=0.05), Threat(norm="l2", eps=0.5))
GLANCE = 150
"""Model queries after which a run that only has to be compared with another is cut short."""
LEAST_HARM = 0.25
"""The share of one plain gradient step's harm that a white-box attack must do."""
DRAW = "draw from `target.generators` or `target.random_start()`"


class Seen(BaseException):
    """Ends a run that has shown enough. No attack's `except Exception` stops it."""


@dataclass
class Witness:
    """A referee that checks every proposal against its own copy of the ball."""

    region: Region
    margins: np.ndarray
    """The lowest so far, and zero once broken."""
    settled: np.ndarray = field(default_factory=lambda: np.zeros(TRIALS, bool))
    first: dict[int, Tensor] = field(default_factory=dict)
    queries: list[int] = field(default_factory=list)

    def hear(self, trials: np.ndarray, points: Tensor, margins: np.ndarray) -> None:
        for trial, point, margin in zip(trials.tolist(), points, margins, strict=True):
            if margin < np.inf:
                inside = self.region[torch.tensor([trial])].ball.contains(point[None].contiguous())
                require(inside, "it proposed a point outside the ball; pass it through `target.ball.project`")
                self.first.setdefault(trial, point.clone())
                self.margins[trial] = min(self.margins[trial], max(margin, 0))
                self.settled[trial] |= margin <= 0


class Draws(TorchFunctionMode):
    """Notices torch's random numbers, from whichever generator."""

    made = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.made |= bool(
            re.match("rand|normal|uniform|bernoulli|multinomial", getattr(func, "__name__", ""))
        )
        return func(*args, **(kwargs or {}))


class InDoubles(nn.Module):
    """So that a trial's gradient has the same signs in any batch."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net.double()

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x.double()).float()


class Testbed:
    """A small decoder and its trials, on which an attack is watched."""

    def __init__(self, attack: Attack, threat: Threat, classes: int) -> None:
        self.attack, self.threat, self.classes = attack, threat, classes
        self.net = InDoubles(samples.small_network(classes)).eval().requires_grad_(False)
        self.x = samples.trials(TRIALS, samples.SMALL)
        self.y = self.net(self.x).argmax(1)
        self.margins = -losses.lead(self.net(self.x), self.y).numpy()

    def watch(
        self,
        whole: bool = False,
        seed: int = 0,
        trials: Sequence[int] = range(TRIALS),
        search: Search | None = None,
    ) -> Witness:
        net, witness = (
            copy.deepcopy(self.net),
            Witness(Region.around(self.x, self.threat), self.margins.copy()),
        )

        def note(module: nn.Module, inputs: tuple[Tensor]) -> None:
            witness.queries.append(hash(inputs[0].detach().numpy().tobytes()))
            if not whole and len(witness.queries) > GLANCE:
                raise Seen

        def guarded(target: Target) -> None:
            try:
                (search or self.attack.run)(target)
            finally:
                # `drop` moves the rows, so each is looked for among all the trials.
                same = (target.x[:, None] == self.x).flatten(2).all(2) & (target.y[:, None] == self.y)
                require(same.any(1).all(), "it writes to `target.x` or `target.y`; clone first")

        net.register_forward_pre_hook(note)
        region, sources = (
            Region.around(self.x.clone(), self.threat),
            dict.fromkeys(self.attack.sources(), net),
        )
        arena = Arena(
            net, region, self.y.clone(), self.classes, list(range(TRIALS)), seed, CPU, sources=sources
        )
        before = _global_random_state()
        with suppress(Seen):
            arena.run(
                self.attack.column(), guarded, np.array(trials), witness, 1 if search else self.attack.runs()
            )
        require(state_of(net) == state_of(self.net), "it changes the model; only query it, through `target`")
        require(
            _global_random_state() == before, f"it ignores its seed, and uses the global random state; {DRAW}"
        )
        return witness

    def harm(self, witness: Witness) -> float:
        return float((self.margins - witness.margins).sum())


def contract(attack: Attack) -> Iterator[str]:
    watched: list[tuple[Testbed, Witness]] = []
    for threat, classes in product(THREATS, (4, 2)):
        try:
            tried = Testbed(attack, threat, classes)
            watched.append((tried, tried.watch(whole=all(one.threat != threat for one, _ in watched))))
        except InputError as error:
            # An attack may refuse a norm, or too few classes, if it says so.
            refusal = str(error)
    if not watched:
        raise Absent(refusal)
    yield f"stays in the ball ({', '.join(dict.fromkeys(one.threat.norm for one, _ in watched))})"
    yield "changes neither the model nor the trials"

    tried, witness = watched[0]
    yield from _follows_its_seed(tried)
    if attack.white_box():
        one_step = tried.watch(search=lambda target: lower_margins(target, 1))
        require(
            tried.harm(witness) >= LEAST_HARM * tried.harm(one_step),
            "it does far less harm than one gradient step; check its sign and its step size, or if it is "
            "meant to be blind, let `white_box` return False",
        )
        yield "lowers the margins"


def _follows_its_seed(tried: Testbed) -> Iterator[str]:
    runs, generators = [], []
    with Draws() as draws:
        for seed in (0, 0, 1):
            with patch("numpy.random.default_rng", wraps=np.random.default_rng) as made:
                runs.append(tried.watch(seed=seed).queries)
            generators.append(set(map(repr, made.call_args_list)))
    require(runs[0] == runs[1], f"it ignores its seed: two runs with one seed differ; {DRAW}")
    # An attack that draws nothing is rightly the same under every seed.
    drew = draws.made or generators[0] & generators[2] or tried.attack.runs() > 1
    require(not drew or runs[0] != runs[2], f"it ignores its seed: every seed gives the same run; {DRAW}")
    yield "follows its seed"

    together, alone = (tried.watch(trials=trials).first for trials in ((0, 1), (1,)))
    if 1 in together and 1 in alone:
        require(
            close(together[1], alone[1]),
            "a trial's first proposal depends on the others in its batch; use each row's own generator, and "
            "reduce over a row, never over the batch",
        )
        yield "treats each trial apart from its batch"


def _global_random_state() -> bytes:
    return pickle.dumps((torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()))
