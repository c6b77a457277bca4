"""The front end in a form that single precision can follow for hours."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from orbital_bench.data import filters
from orbital_bench.data.front_end import FrontEnd


class Section(NamedTuple):
    """A state-variable filter. It equals a biquad, whose coefficients float32 cannot hold at low cut-offs."""

    high_pass: bool
    frequency: float
    """The tangent of half the angle by which its natural frequency turns in one sample."""
    damping: float

    @property
    def feedback(self) -> float:
        return self.frequency + self.damping

    @property
    def loop_gain(self) -> float:
        return 1 / (1 + self.frequency * self.feedback)


@dataclass(frozen=True)
class StreamingFrontEnd:
    up: int
    down: int
    phases: np.ndarray | None
    """The resampler's taps, `(up, earlier samples)`."""
    sections: tuple[Section, ...]
    gain: float
    """Before the sections, so that they pass the band at unit gain."""
    unit: float
    """The filtered signal's unit, in microvolts."""
    factor: float | None
    """Of the moving standardisation."""

    @classmethod
    def of(cls, front_end: FrontEnd, recorded_rate: float, rate: float) -> Self:
        chain = front_end.preprocessing
        taps, up, down = filters.polyphase(recorded_rate, rate)
        phases = np.pad(taps, (0, -len(taps) % up)).reshape(-1, up).T if up != down else None
        sections, gain = _sections(*chain.band or (None, None), rate)
        unit = front_end.microvolts if chain.scale == "stored" else 1.0
        return cls(
            up, down, phases, sections, gain, unit, chain.factor if chain.scale == "standardised" else None
        )

    @property
    def removes_offsets(self) -> bool:
        """If so it filters the steps from sample to sample, in which no offset costs precision."""
        return bool(self.factor) or any(section.high_pass for section in self.sections)


def _sections(low: float | None, high: float | None, rate: float) -> tuple[tuple[Section, ...], float]:
    if not (low or high):
        return (), 1.0
    biquads = filters.butterworth(low, high, rate)
    # Each denominator at 0 Hz and at half the sampling rate gives its analogue prototype.
    at_zero, at_half = biquads[:, 3:] @ [1, 1, 1], biquads[:, 3:] @ [1, -1, 1]
    poles = sorted(
        zip(np.sqrt(at_zero / at_half), 2 * (1 - biquads[:, 5]) / np.sqrt(at_zero * at_half), strict=True)
    )
    high_passes = filters.BUTTERWORTH_ORDER // 2 if low else 0
    sections = tuple(Section(index < high_passes, *pole) for index, pole in enumerate(poles))
    first_output = math.prod(one.loop_gain * (1 if one.high_pass else one.frequency**2) for one in sections)
    return sections, biquads[:, 0].prod() / first_output
