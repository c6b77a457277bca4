"""When each stored sample was taken, and where it lies in a run that has room for the lost ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

import orbital_bench as ob
from orbital_bench.plugins.datasets.files.losses import RESTART_SECONDS, lost_by_counter, lost_by_stamps

LONGEST_SECONDS = 60
"""A longer gap is shortened to this, so that a night between two stretches takes no memory."""
USUAL_RATES = (
    *(50, 60, 64, 100, 120, 125, 128, 160, 200, 220, 240, 250, 256, 300, 400, 500, 512, 600, 800),
    *(1000, 1024, 1200, 1600, 2000, 2048, 2400, 2500, 4000, 4096, 4800, 5000, 8000, 8192, 10000, 16000),
)
USUAL_DRIFT, MOST_DRIFT = 0.005, 0.02
"""How far timestamps may be from a rate that is taken from them, and from one that is stated."""
COUNTED_JITTER_SECONDS = 0.05
"""Where a headset's own counter misses no sample, a shorter delay is the computer's."""
UNIX_SECONDS = 1e9
"""No clock has been below this since 2001."""


@dataclass(frozen=True)
class Clock:
    rate: float
    places: np.ndarray
    """Each stored sample's place in the run."""
    seconds: np.ndarray
    """Its time after the first, at the nominal rate."""
    stamps: np.ndarray | None = None
    """Its time in seconds on the recorder's own clock, without jitter."""
    stamp_unit: float = 1
    """How many of the units in which the file writes that clock make a second."""
    stamp_step: float = 0
    """The usual seconds from one written timestamp to the next that differs."""
    first_repeat: int | None = None
    """The first row that was dropped for repeating an earlier one."""
    began: float | None = None
    """The Unix time of the first sample, by the file's header."""
    first_sample: int = 0
    """MNE's number for the first sample, which in a FIF counts from the start of the acquisition."""

    @classmethod
    def of(cls, rate: float, lost: np.ndarray) -> Self:
        """`lost` is how many samples are missing before each one."""
        stored = np.arange(len(lost))
        room = np.minimum(lost, round(LONGEST_SECONDS * rate))
        return cls(rate, stored + np.cumsum(room), (stored + np.cumsum(lost)) / rate)

    @classmethod
    def unbroken(cls, rate: float, count: int) -> Self:
        return cls.of(rate, np.zeros(count, dtype=np.int64))

    def spread(self, signal: np.ndarray, source: str) -> np.ndarray:
        """The signal with NaN for each lost sample."""
        if (length := int(self.places[-1]) + 1) == signal.shape[1]:
            return signal
        ob.refuse_oversize(len(signal) * length, source)
        run = np.full((len(signal), length), np.nan)
        run[:, self.places] = signal
        return run

    def place(self, moments: np.ndarray, times: np.ndarray, source: str) -> np.ndarray:
        """The samples at these moments, where `times` are `seconds` or `stamps`. Some may lie in a gap."""
        if len(moments) and (np.diff(times) < -RESTART_SECONDS).any():
            raise ob.InputError(
                f"{source}: its clock restarts after {self.seconds[np.diff(times).argmin()]:g} s, so events "
                "cannot be placed by their time; save each part as a file of its own"
            )
        rows = np.rint(np.interp(moments, np.maximum.accumulate(times), np.arange(len(times)))).astype(int)
        reach = np.where((moments < times[0]) | (moments > times[-1]), np.inf, LONGEST_SECONDS / 2)
        away = np.clip(moments - times[rows], -reach, reach)
        return self.places[rows] + np.rint(away * self.rate)


def clock_of(
    count: int, stamps: np.ndarray | None, counter: np.ndarray | None, stated: list[float], source: str
) -> Clock:
    """For `count` rows. `stated` are the rates that the file and the user give, in that order."""
    counted = None if counter is None else lost_by_counter(counter)
    lost = np.zeros(count, dtype=np.int64) if counted is None else counted
    if stamps is None or len(known := np.flatnonzero(np.isfinite(stamps))) < 3 or not np.ptp(stamps[known]):
        if not stated:
            raise ob.InputError(f"{source} has no timestamps; set `dataset.rate` to its samples per second")
        return Clock.of(stated[0], lost)
    numbers = np.arange(count) + np.cumsum(lost)
    # A count that never wraps may be the program's own, which knows nothing of losses.
    wraps = counter is not None and counted is not None and (np.diff(counter) < 0).any()
    delayed, smooth, period = lost_by_stamps(
        stamps[known], numbers[known], lost[known] > 0, COUNTED_JITTER_SECONDS if wraps else 0
    )
    lost[known] += delayed
    smooth = np.interp(numbers, numbers[known], smooth - numbers[known] * period) + numbers * period
    steps = np.abs(np.diff(stamps[known]))
    step = float(np.median(steps[steps > 0]))
    return replace(Clock.of(_rate(1 / period, stated, source), lost), stamps=smooth, stamp_step=step)


def _rate(measured: float, stated: list[float], source: str) -> float:
    """A nominal rate, since no two of a headset's files would give the same measured one."""
    if stated:
        if fitting := [rate for rate in stated if abs(measured / rate - 1) < MOST_DRIFT]:
            return fitting[0]
        raise ob.InputError(
            f"{source}: its timestamps give {measured:.1f} samples a second, not the {stated[-1]:g} stated; "
            "unless samples are missing throughout, set `dataset.rate` to the true rate"
        )
    usual = min(USUAL_RATES, key=lambda rate: abs(measured / rate - 1))
    for rate, drift in ((usual, USUAL_DRIFT), (round(measured), 1e-5)):
        if abs(measured - rate) < drift * rate:
            return float(rate)
    raise ob.InputError(
        f"{source}: its timestamps give {measured:.1f} samples a second, which is no usual rate; "
        "unless samples are missing throughout, set `dataset.rate` to the headset's"
    )
