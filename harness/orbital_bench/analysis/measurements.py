"""What was measured of an exported decoder on one device, and which figures the efficiency point uses."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any, Literal, Self

from pydantic import AwareDatetime

from orbital_bench.analysis.scores import FULL, Sized
from orbital_bench.analysis.statistics import half_width
from orbital_bench.deploy.board.engine import Precision
from orbital_bench.deploy.counts import Counts
from orbital_bench.options import Options


class Spread(Options):
    """Over the timed runs."""

    mean: float
    sd: float | None
    """None for a single run."""

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        return cls(mean=fmean(values), sd=stdev(values) if len(values) > 1 else None)


@dataclass(frozen=True)
class Cost:
    """A latency or an energy, and how far timing noise may have moved it."""

    mean: float
    noise: float

    @classmethod
    def of(cls, spread: Spread, runs: int) -> Self:
        if spread.sd is None:
            return cls(spread.mean, math.inf)
        # A variant's runs follow one another and drift together, so more of them never beat their deviation.
        return cls(spread.mean, max(spread.sd, half_width(spread.sd, runs)))

    def exceeds(self, other: Self) -> bool:
        """By more than the noise of both."""
        return self.mean - other.mean > self.noise + other.noise

    def ties(self, other: Self) -> bool:
        return not self.exceeds(other) and not other.exceeds(self)


class Shipped(Options):
    """One export of one decoder."""

    model: str
    name: str
    subject: str
    seed: int
    folded: bool
    precision: Precision
    nominal_macs: int
    executed_macs: int
    source_clean: float
    source_replay: float
    """The two accuracies of the torch model that was exported."""

    @property
    def form(self) -> str:
        return "folded" if self.folded else "unfolded"


class Measurement(Shipped):
    backend: dict[str, Any]
    device: str
    runtime: str
    imported: bool
    """It was measured from a bundle, on another machine."""
    recorded: AwareDatetime
    """When it joined the run. A board's own clock is often unset."""
    runs: int
    seconds: float
    latency_ms: Spread
    p50_ms: float
    p99_ms: float
    throughput: float
    """Inferences a second, one at a time."""
    power_w: Spread | None
    energy_mj: Spread | None
    """Power times latency, with nothing taken off for idling."""
    power_source: str | None
    unmetered: str | None
    """Why there is no power."""
    sensor: dict[str, str]
    jetson: dict[str, Any] | None
    """The power mode and the clocks, as the measurement began."""
    departures: tuple[str, ...]
    """How those differed from what the suite asks for."""
    trials: int
    agreement: float
    clean: float
    replay: float
    """Right on the trial and on the worst input found for the source model: only an upper bound."""
    engine: dict[str, Any]

    @property
    def latency(self) -> Cost:
        return Cost.of(self.latency_ms, self.runs)

    @property
    def energy(self) -> Cost | None:
        return Cost.of(self.energy_mj, self.runs) if self.energy_mj else None

    @property
    def place(self) -> str:
        """Figures are comparable where this is the same."""
        state = self.jetson or {}
        clocks = {True: "clocks fixed", False: "clocks not fixed", None: None}[state.get("fixed_clocks")]
        return ", ".join(filter(None, [self.device, state.get("power_mode"), clocks, self.runtime]))

    @property
    def row(self) -> tuple[str, ...]:
        """A later measurement of the same row takes an earlier one's place."""
        return self.place, self.model, self.name, self.form, self.precision


class Emulation(Counts):
    """One whole decoder on an emulated microcontroller, which gives no time, power or energy."""

    emulated: Literal[True] = True
    model: str
    name: str
    subject: str
    seed: int
    backend: dict[str, Any]
    device: str
    runtime: str
    recorded: AwareDatetime
    trials: int
    agreement: float
    logit_error: float
    """The largest difference from the source decoder's logits, as a share of the largest of those."""
    clean: float
    source_clean: float
    replay: float | None
    """None unless the threat is at the electrodes: a whole decoder takes nothing but their signal."""
    source_replay: float | None

    @property
    def place(self) -> str:
        """Counts are comparable where this is the same."""
        hop = self.backend.get("hop")
        return f"an emulated {self.device}, {self.runtime}" + (f", hop {hop}" if hop else "")

    @property
    def row(self) -> tuple[str, ...]:
        return self.place, self.model, self.name


def emulated(rows: Sequence[Emulation], variant: Sized, others: Iterable[Sized] = ()) -> Emulation | None:
    """A variant's counts, or those of another with the same layers.

    Only the first place is read, which is the suite's own if it names one, so that any two are comparable.
    """
    here = {(one.model, one.name): one for one in rows if one.place == rows[0].place}
    alike = [(one.model, one.name) for one in (variant, *others) if one.layers == variant.layers]
    return next((here[name] for name in alike if name in here), None)


@dataclass(frozen=True)
class Costs:
    where: str
    rows: dict[str, Measurement]
    """By variant."""
    energy: dict[str, float]
    """The means, by variant. Empty unless every one was metered."""


def costs(measurements: Iterable[Measurement], model: str, names: Iterable[str]) -> Costs | None:
    """The costs of these variants on one device, graph and precision, or None if none covers them all.

    A board's rows come before this machine's, unmarked before marked, and metered before unmetered.
    Among equals, the suite's first graph and precision are taken.
    """
    wanted = set(names)
    groups: dict[str, list[Measurement]] = {}
    for one in measurements:
        if one.model == model and one.name in wanted:
            groups.setdefault(f"{one.form} {one.precision.upper()} on {one.place}", []).append(one)
    whole = {where: rows for where, rows in groups.items() if {one.name for one in rows} == wanted}
    if not whole:
        return None

    where = min(whole, key=lambda where: _drawbacks(whole[where]))
    energy = {one.name: one.energy_mj.mean for one in whole[where] if one.energy_mj}
    return Costs(where, {one.name: one for one in whole[where]}, energy if energy.keys() == wanted else {})


def against_full(
    measurements: Iterable[Measurement], variant: Sized, others: Iterable[Sized]
) -> tuple[Measurement, Measurement] | None:
    """A variant's row, or that of another with the same layers, and Full's on the same device and graph.

    The precision is the same too, except that INT8 stands against Full's first.
    """
    rows = [one for one in measurements if one.model == variant.model]
    names = dict.fromkeys(one.name for one in (variant, *others) if one.layers == variant.layers)
    pairs = [
        (mine, full)
        for name in names
        for mine in rows
        for full in rows
        if (mine.name, full.name) == (name, FULL)
        and (mine.place, mine.form) == (full.place, full.form)
        and mine.precision in (full.precision, "int8")
    ]
    return min(pairs, key=_drawbacks, default=None)


def _drawbacks(rows: Iterable[Measurement]) -> list[bool]:
    each = [(not one.imported, bool(one.departures), not one.energy_mj) for one in rows]
    return [any(column) for column in zip(*each, strict=True)]
