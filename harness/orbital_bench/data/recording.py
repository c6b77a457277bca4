"""What a dataset reads: one run of EEG, before any preprocessing."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np

from orbital_bench.errors import InputError

Subject = int | str

MOST_VALUES = 100_000_000
"""Channels times samples in one recording: 800 MB as MNE holds them."""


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
    gaps: Sequence[tuple[int, int]] = ()
    """Breaks in a run: the samples `[start, stop)` hold no signal. At a join, both are equal."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The file's other channels, each with the reason in a word or two."""
    ignored: Mapping[str, int] = field(default_factory=dict)
    """How often each mark occurs that names no class."""
    unordered: frozenset[Literal["day", "run"]] = frozenset()
    """Set where the dataset cannot tell in which order the subject's days, or a day's runs, were recorded."""

    def classified(self, classes: Mapping[str, str]) -> Self:
        """Only the trials whose label `classes` maps to a class, under that class's name."""
        kept = [trial for trial, label in enumerate(self.labels) if label in classes]
        drops_epochs = self.signal.ndim == 3 and len(kept) < len(self.labels)
        return replace(
            self,
            signal=self.signal[kept] if drops_epochs else self.signal,
            labels=[classes[self.labels[trial]] for trial in kept],
            cues=None if self.cues is None else self.cues[kept],
            ignored=Counter(self.ignored) + Counter(label for label in self.labels if label not in classes),
        )


def refuse_oversize(values: int, source: str) -> None:
    if values > MOST_VALUES:
        raise InputError(
            f"{source}: {values:,} values are more than the {MOST_VALUES:,} that one recording may hold; "
            "keep fewer `dataset.channels`, or save it as several runs"
        )


@contextmanager
def reading(source: str | Path) -> Iterator[None]:
    """Blame the file for whatever a library raises on it, which for a damaged one can be anything."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error) or type(error).__name__
        raise InputError(f"{source} cannot be read ({cause}); copy or export it again") from error
