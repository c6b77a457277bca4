"""A test trial as a device meets it: recorded signal from a reset, up to the end of the trial's window."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from orbital_bench.data.recorded import Origin
from orbital_bench.robustness.electrodes.filtering import Place
from orbital_bench.robustness.electrodes.span import Span

TIME_CONSTANTS = 5
"""Of the moving standardisation. Anything earlier holds under 1% of its weight."""


@dataclass(frozen=True, eq=False)
class Clip:
    """Decisions come a whole number of hops after the first window, so each trial needs its own reset."""

    origin: Origin
    signal: np.ndarray
    """`(channels, samples)`, in the recording's unit."""
    lead: int
    """The samples before the window."""
    in_span: np.ndarray
    """Each sample's position in the span that a threat at the electrodes changes."""

    @classmethod
    def of(cls, origin: Origin, span: Span, samples: int, hop: int) -> Self:
        """`samples` and `hop` count recorded samples. The front end gets time to forget the reset."""
        recorded, place = origin.recorded, Place.of(origin, span)
        chain, onset = recorded.preprocessing, place.start + span.before
        standardised = chain.scale == "standardised"
        memory = standardised * TIME_CONSTANTS / chain.factor * recorded.recorded_rate / recorded.rate
        # Filters take the first sample to have always been there, so repeating it changes nothing.
        # Standardising would count the repeats, so there the clip starts within the recording.
        hops = onset // hop if standardised else math.ceil(onset / hop)
        lead = hop * min(hops, math.ceil((2 * span.before + memory) / hop))
        whole = recorded.signal[place.epoch] if recorded.signal.ndim == 3 else recorded.signal
        taken = np.arange(onset - lead, onset + samples).clip(0, whole.shape[1] - 1)
        return cls(
            origin,
            whole.take(taken, 1).take(origin.channels, 0).astype(np.float64),
            lead,
            taken - place.start,
        )

    def changed(self, change: np.ndarray) -> Self:
        """`change` is `(channels, span.samples)`, in microvolts."""
        signal, inside = self.signal.copy(), (self.in_span >= 0) & (self.in_span < change.shape[1])
        signal[:, inside] += change[:, self.in_span[inside]] / self.origin.recorded.microvolts
        return replace(self, signal=signal)

    def trial(self, samples: int) -> np.ndarray:
        """What the run's own preprocessing makes of it: the network's input, of this many samples."""
        recorded, mixing = self.origin.recorded, self.origin.mixing
        # Resampling rounds its length, which may cost the last sample. A causal chain ignores what is added.
        longer = np.pad(self.signal, [(0, 0), (0, math.ceil(recorded.recorded_rate / recorded.rate))], "edge")
        start = round(self.lead * recorded.rate / recorded.recorded_rate)
        window = recorded.scaled(recorded.filtering(longer))[0][:, start : start + samples]
        return (window if mixing is None else mixing @ window).astype(np.float32)
