"""The trials that train, validate and test one decoder, and what they must not have in common."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from orbital_bench.data.fitting import Mixing, fit
from orbital_bench.data.inventory import Share, SubjectRead
from orbital_bench.data.layout import Layout
from orbital_bench.data.recording import Subject
from orbital_bench.data.signals import SIGNATURE_LENGTH, shared_rows, unit_rows
from orbital_bench.data.trials import Trials
from orbital_bench.errors import InputError

Picks = dict[Subject, np.ndarray]
"""Indices into each subject's trials."""


@dataclass(frozen=True, eq=False)
class Fold:
    """The three parts, each copied together only when it is first asked for."""

    layout: Layout
    trials: Mapping[Subject, Trials]
    picks: Mapping[str, Picks]
    stored: Mixing | None = None
    """A decoder's own, which is never fitted again."""

    @cached_property
    def mixing(self) -> Mixing | None:
        """What all three parts are mixed by, where that is fitted on training trials."""
        chain = next(iter(self.trials.values())).preprocessing
        if chain is None or chain.fitted_on != "training":
            return None
        if self.stored:
            return self.stored
        train = self._unmixed("train")
        return Mixing.of(fit(train), f"{len(train)} training trials")

    def calibration(self, subject: Subject) -> Mixing:
        """That of the last day on which a subject is tested."""
        own = self._last_tested(subject)
        assert own.preprocessing
        first = f"the first {own.preprocessing.calibration_trials} trials"
        return Mixing.of(own.calibrations[own.day[0]], f"{first} of subject {subject}, day {own.day[0]}")

    def calibration_signatures(self, subject: Subject) -> np.ndarray:
        """Of the trials that calibrated a subject's days. Older runs kept none."""
        parts = self._last_tested(subject).calibration_signatures
        return np.empty((0, SIGNATURE_LENGTH)) if parts is None else unit_rows(parts.sum(1))

    def _last_tested(self, subject: Subject) -> Trials:
        return self.trials[subject].take(self.picks["test"][subject][-1:]).matched_to(self.layout)

    @cached_property
    def train(self) -> Trials:
        return self._gather("train")

    @cached_property
    def validation(self) -> Trials:
        return self._gather("validation")

    @cached_property
    def test(self) -> Trials:
        return self._gather("test")

    def training_classes(self) -> list[int]:
        """How many training trials each class has."""
        picks = [(self.trials[name], rows) for name, rows in self.picks["train"].items()]
        counts = Counter(own.layout.classes[label] for own, rows in picks for label in own.y[rows])
        return [counts[name] for name in self.layout.classes]

    def read_of(self, subject: Subject) -> SubjectRead:
        """What was read of a subject, and on which side it lies."""
        own = self.trials[subject]
        tested, shares = np.isin(np.arange(len(own)), self.picks["test"].get(subject, [])), []
        for day, is_test in dict.fromkeys(zip(own.day.tolist(), tested.tolist(), strict=True)):
            rows = (own.day == day) & (tested == is_test)
            counts = np.bincount(own.y[rows], minlength=len(own.layout.classes)).tolist()
            runs = tuple(dict.fromkeys(own.run[rows].tolist()))
            by_class = dict(zip(own.layout.classes, counts, strict=True))
            shares.append(Share(day=day, side="test" if is_test else "train", runs=runs, trials=by_class))
        return SubjectRead(
            **dict(own.inventory),
            **self.layout.model_dump(exclude={"classes"}),
            subject=str(subject),
            start=own.preprocessing.start if own.preprocessing else None,
            shares=tuple(shares),
        )

    def test_places(self, subject: Subject, start: float | None = None) -> list[tuple[str, str, float]]:
        """Each test trial's day, run and cue in seconds. `start` serves trials that do not know their own."""
        own, rows = self.trials[subject], self.picks["test"][subject]
        start = own.preprocessing.start if own.preprocessing else start
        cues = (own.onset[rows] - round((start or 0) * own.layout.rate)) / own.layout.rate
        return list(zip(own.day[rows].tolist(), own.run[rows].tolist(), cues.round(4).tolist(), strict=True))

    def _gather(self, part: str) -> Trials:
        return self._unmixed(part).mixed(np.array(self.mixing.matrix)) if self.mixing else self._unmixed(part)

    def _unmixed(self, part: str) -> Trials:
        picks = self.picks[part].items()
        return Trials.join([self.trials[name].take(rows).matched_to(self.layout) for name, rows in picks])


def refuse_copied_runs(trials: Trials, subject: Subject) -> None:
    """A file that was saved twice would count twice, and could both train and validate."""
    starts = 1 + np.flatnonzero((trials.day[1:] != trials.day[:-1]) | (trials.run[1:] != trials.run[:-1]))
    for start, stop in pairwise([*starts, len(trials)]):
        if len(same := shared_rows(trials.signature[start:stop], trials.signature[:start])):
            first, copy = (f"day {trials.day[row]}, run {trials.run[row]}" for row in (same[0, 1], start))
            raise InputError(f"subject {subject}: {copy} repeats trials of {first}; leave the copy out")


def require_every_class(fold: Fold, subject: Subject) -> None:
    seen = {
        fold.trials[name].layout.classes[label]
        for name, rows in fold.picks["train"].items()
        for label in np.unique(fold.trials[name].y[rows])
    }
    if missing := [name for name in fold.layout.classes if name not in seen]:
        raise InputError(
            f"subject {subject}: no training trial has the class {', '.join(missing)}; "
            "train on recordings that hold it, or take it out of the dataset's classes"
        )


def refuse_untrained_channels(fold: Fold, subject: Subject) -> None:
    """A network learns nothing of a channel that is always flat, and would answer to it at random."""
    always = set(fold.layout.channels)
    for name, rows in fold.picks["train"].items():
        own = fold.trials[name]
        if own.preprocessing and own.preprocessing.changes_nothing:
            return
        for run in set(zip(own.day[rows].tolist(), own.run[rows].tolist(), strict=True)):
            always &= {channel for channel, *place in own.inventory.flat if tuple(place) == run}
    if always:
        raise InputError(
            f"subject {subject}: channel {', '.join(sorted(always))} is flat in every run that trains; "
            "leave it out of `dataset.channels`"
        )


def refuse_shared_trials(fold: Fold, subject: Subject) -> None:
    tested, test_rows = fold.trials[subject], fold.picks["test"][subject]
    for name, rows in (*fold.picks["train"].items(), *fold.picks["validation"].items()):
        own = fold.trials[name]
        if len(same := shared_rows(own.signature[rows], tested.signature[test_rows])):
            row, test_row = rows[same[0, 0]], test_rows[same[0, 1]]
            raise InputError(
                f"training and test share trials: trial {test_row} of subject {subject} (day "
                f"{tested.day[test_row]}, run {tested.run[test_row]}) is also trial {row} of subject {name} "
                f"(day {own.day[row]}, run {own.run[row]}); remove the copy"
            )
