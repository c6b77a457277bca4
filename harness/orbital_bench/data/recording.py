"""What a dataset reads: one run of EEG, before any preprocessing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Subject = int | str


@dataclass(frozen=True, kw_only=True)
class Recording:
    source: str
    """The file, for messages."""
    signal: np.ndarray
    """A continuous run, `(channels, samples)`, or ready epochs, `(trials, channels, samples)`."""
    channels: tuple[str, ...]
    rate: float
    labels: Sequence[str]
    """Each trial's class name."""
    cues: np.ndarray | None = None
    """Each trial's cue, as a zero-based sample of the run or of its epoch. None takes epochs whole."""
    microvolts: float | None = 1.0
    """Microvolts per unit of `signal`. None leaves it to be told from the amplitude."""
    day: str = "1"
    run: str = "1"
