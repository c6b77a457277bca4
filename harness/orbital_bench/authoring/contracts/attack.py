"""Checks that an attack stays in the ball, changes nothing, follows its seed, and lowers margins."""

import copy
import pickle
import random
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import product
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from orbital_bench.authoring.contracts import samples
from orbital_bench.authoring.contracts.clauses import Absent, close, require, state_of
from orbital_bench.errors import InputError
from orbital_bench.robustness import losses
from orbital_bench.robustness.ascent import lower_margins
from orbital_bench.robustness.attack import Attack
from orbital_bench.robustness.logits import Wrapped
from orbital_bench.robustness.problem import Problem
from orbital_bench.robustness.region import Region
from orbital_bench.robustness.target import Search, Target, run_search
from orbital_bench.robustness.threat import Threat

TRIALS = 6
THREATS = (Threat(norm="linf", eps=0.05), Threat(norm="l2", eps=0.5))
SHORT_RUN = 150
"""A run that is only compared with another is stopped after this many model queries."""
LEAST_HARM = 0.25
"""A white-box attack must lower the margins by this share of what one gradient step does."""
DRAW = "draw from `target.generators` or `target.random_start()`"


class StopAttack(BaseException):
    """Ends a short run. It is no `Exception`, so that the attack cannot catch it by accident."""


class Observed:
    """Takes the judge's place: checks each proposal against its own copy of the ball, and records the run."""

    def __init__(self, region: Region, margins: np.ndarray) -> None:
        self.region, self.margins = region, margins.copy()
        self.done = np.zeros(TRIALS, bool)
        self.first_proposals: dict[int, Tensor] = {}
        self.queries: list[int] = []

    def receive(self, trials: np.ndarray, points: Tensor, margins: np.ndarray) -> None:
        for trial, point, margin in zip(trials.tolist(), points, margins, strict=True):
            if margin < np.inf:
                inside = self.region[torch.tensor([trial])].ball.contains(point[None].contiguous())
                require(inside, "it proposed a point outside the ball; pass it through `target.ball.project`")
                self.first_proposals.setdefault(trial, point.clone())
                self.margins[trial] = min(self.margins[trial], max(margin, 0))
                self.done[trial] |= margin <= 0


@contextmanager
def _randomness_used() -> Iterator[set[str]]:
    """Collects the names of the random torch functions called, and the seeds of new NumPy generators."""
    used: set[str] = set()

    def on_call(frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and re.match("rand|normal|uniform|bernoulli|multinomial", function.__name__):
            if function.__module__ == "torch" or isinstance(function.__self__, Tensor):
                used.add(function.__name__)
        elif event == "call" and frame.f_globals.get("__name__", "").startswith("numpy."):
            # `default_rng` is compiled, so a profiler sees only the Python call that expands its seed.
            arguments = frame.f_locals.get("args", ())
            used.update(repr(one) for one in arguments if isinstance(one, np.random.SeedSequence))

    sys.setprofile(on_call)
    try:
        yield used
    finally:
        sys.setprofile(None)


class Testbed:
    """A small decoder and its trials, on which an attack is watched."""

    def __init__(self, attack: Attack, threat: Threat, classes: int) -> None:
        self.attack, self.threat, self.classes = attack, threat, classes
        # In float64, so that rounding cannot give a trial's gradient other signs in another batch.
        net = Wrapped(samples.small_network(classes).double(), lambda net, x: net(x.double()).float())
        self.net = net.eval().requires_grad_(False)
        self.x = samples.trials(TRIALS, samples.SMALL)
        self.y = self.net(self.x).argmax(1)
        self.margins = -losses.lead(self.net(self.x), self.y).numpy()

    def watch(
        self,
        whole: bool = False,
        seed: int = 0,
        trials: Sequence[int] = range(TRIALS),
        search: Search | None = None,
    ) -> Observed:
        net, observed = copy.deepcopy(self.net), Observed(Region.around(self.x, self.threat), self.margins)

        def record_query(module: nn.Module, inputs: tuple[Tensor]) -> None:
            observed.queries.append(hash(inputs[0].detach().numpy().tobytes()))
            if not whole and len(observed.queries) > SHORT_RUN:
                raise StopAttack

        def guarded(target: Target) -> None:
            try:
                (search or self.attack.run)(target)
            finally:
                # `drop` moves the rows, so each is looked for among all the trials.
                same = (target.x[:, None] == self.x).flatten(2).all(2) & (target.y[:, None] == self.y)
                require(same.any(1).all(), "it writes to `target.x` or `target.y`; clone first")

        net.register_forward_pre_hook(record_query)
        runs = 1 if search else self.attack.runs()
        problem = Problem(
            model=net,
            sources=dict.fromkeys(self.attack.sources(), net),
            region=Region.around(self.x.clone(), self.threat),
            y=self.y.clone(),
            classes=self.classes,
            seed=seed,
            trial_seeds=list(range(TRIALS)),
            batch_size=TRIALS * runs,
        )
        before = _global_random_state()
        with suppress(StopAttack):
            run_search(problem, self.attack.column(), guarded, np.array(trials), observed, runs)
        require(state_of(net) == state_of(self.net), "it changes the model; only query it, through `target`")
        untouched = _global_random_state() == before
        require(untouched, f"it ignores its seed, and uses the global random state; {DRAW}")
        return observed

    def harm(self, observed: Observed) -> float:
        return float((self.margins - observed.margins).sum())


def contract(attack: Attack) -> Iterator[str]:
    watched: list[tuple[Testbed, Observed]] = []
    for threat, classes in product(THREATS, (4, 2)):
        try:
            testbed = Testbed(attack, threat, classes)
            watched.append((testbed, testbed.watch(whole=all(one.threat != threat for one, _ in watched))))
        except InputError as error:
            # An attack may refuse a norm, or too few classes, if it says so.
            refusal = str(error)
    if not watched:
        raise Absent(refusal)
    yield f"stays in the ball ({', '.join(dict.fromkeys(one.threat.norm for one, _ in watched))})"
    yield "changes neither the model nor the trials"

    testbed, observed = watched[0]
    yield from _follows_its_seed(testbed)
    if attack.white_box():
        one_step = testbed.watch(search=lambda target: lower_margins(target, 1))
        require(
            testbed.harm(observed) >= LEAST_HARM * testbed.harm(one_step),
            "it does far less harm than one gradient step; check its sign and its step size, or if it is "
            "meant to be blind, let `white_box` return False",
        )
        yield "lowers the margins"


def _follows_its_seed(testbed: Testbed) -> Iterator[str]:
    runs, randomness = [], []
    for seed in (0, 0, 1):
        with _randomness_used() as used:
            runs.append(testbed.watch(seed=seed).queries)
        randomness.append(used)
    require(runs[0] == runs[1], f"it ignores its seed: two runs with one seed differ; {DRAW}")
    # A deterministic attack may be the same under every seed. One with a fixed seed of its own may not.
    drew = randomness[0] & randomness[2] or testbed.attack.runs() > 1
    require(not drew or runs[0] != runs[2], f"it ignores its seed: every seed gives the same run; {DRAW}")
    yield "follows its seed"

    together, alone = (testbed.watch(trials=trials).first_proposals for trials in ((0, 1), (1,)))
    if 1 in together and 1 in alone:
        require(
            close(together[1], alone[1]),
            "a trial's first proposal depends on the others in its batch; use each row's own generator, and "
            "reduce over a row, never over the batch",
        )
        yield "treats each trial apart from its batch"


def _global_random_state() -> bytes:
    return pickle.dumps((torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()))
