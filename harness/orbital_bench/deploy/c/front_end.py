"""The front end in a form that single precision can follow for hours."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from orbital_bench.data import filters
from orbital_bench.data.front_end import FrontEnd


class Section(NamedTuple):
    """A biquad as Chamberlin's state-variable filter. At low cut-offs float32 cannot hold the direct form."""

    high_pass: bool
    stiffness: float
    damping: float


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
    def high_pass(self) -> bool:
        return any(section.high_pass for section in self.sections)

    @property
    def removes_offsets(self) -> bool:
        """If so it filters the steps from sample to sample, in which no offset costs precision."""
        return bool(self.factor) or self.high_pass


def _sections(low: float | None, high: float | None, rate: float) -> tuple[tuple[Section, ...], float]:
    if not (low or high):
        return (), 1.0
    biquads = filters.butterworth(low, high, rate)
    stiffness, loss = biquads[:, 3:].sum(axis=1), 1 - biquads[:, 5]
    # The lowest poles take the zeros at 0 Hz, and the others those at half the sampling rate.
    poles = sorted(zip(stiffness, loss / stiffness, strict=True))
    high_passes = filters.BUTTERWORTH_ORDER // 2 if low else 0
    return tuple(Section(index < high_passes, *pole) for index, pole in enumerate(poles)), biquads[
        :, 0
    ].prod()
