"""Which trials train, validate and test a subject's decoder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from orbital_bench.data.layout import Layout
from orbital_bench.data.recording import Subject
from orbital_bench.data.trials import Trials, mismatch
from orbital_bench.errors import InputError
from orbital_bench.options import Options
from orbital_bench.seeds import seed_from

SAME_TRIAL = 0.999
"""The cosine of two signatures above which they are one trial. Unrelated ones scatter by 0.2 around 0."""

Picks = dict[Subject, np.ndarray]
"""Indices into each subject's trials."""


@dataclass(frozen=True, eq=False)
class Fold:
    """The three parts, each copied together only when it is first asked for."""

    layout: Layout
    trials: Mapping[Subject, Trials]
    picks: Mapping[str, Picks]

    @cached_property
    def train(self) -> Trials:
        return self._gather("train")

    @cached_property
    def validation(self) -> Trials:
        return self._gather("validation")

    @cached_property
    def test(self) -> Trials:
        return self._gather("test")

    def _gather(self, part: str) -> Trials:
        picks = self.picks[part].items()
        return Trials.join([self.trials[name].take(rows).matched_to(self.layout) for name, rows in picks])


class Split(Options):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    by: Literal["day", "run", "time", "subject"] = "day"
    """What is held out for testing: days, runs, the subject's last trials, or the whole subject."""
    test: tuple[str, ...] = ()
    """The days or runs to test on. By default, the last."""
    test_fraction: float = Field(default=0.3, gt=0, lt=1)
    """With `by: time`, the share of trials to test on."""
    validation: float = Field(default=0.2, gt=0, lt=1)
    """The share of the training side that validates: trials, or with `by: subject` whole subjects."""

    @model_validator(mode="after")
    def _test_names_something(self) -> Self:
        if self.test and self.by not in ("day", "run"):
            raise ValueError(f"`test` names days or runs, so it has no meaning with `by: {self.by}`")
        return self

    @property
    def shares_training(self) -> bool:
        """Whether different subjects' decoders train on the same trials."""
        return self.by == "subject"

    def sources(self, subject: Subject, subjects: Sequence[Subject]) -> tuple[Subject, ...]:
        """The subjects whose trials this subject's fold needs."""
        return tuple(sorted(subjects, key=str)) if self.shares_training else (subject,)

    def fold(self, trials: Mapping[Subject, Trials], subject: Subject, seed: int) -> Fold:
        """The seed picks the validation part. The test part keeps its order, and its labels are not read."""
        trials = {name: trials[name] for name in self.sources(subject, list(trials))}
        first = next(iter(trials))
        layout = trials[first].layout
        for name, own in trials.items():
            if difference := mismatch(own.layout, layout):
                raise InputError(f"subjects {name} and {first} {difference}")
        random = np.random.default_rng(seed_from("split", str(subject), seed))
        divide = self._across_subjects if self.shares_training else self._within_subject
        fold = Fold(layout, trials, divide(trials, subject, random))
        _require_every_class(fold, subject)
        _refuse_shared_trials(fold, subject)
        return fold

    def _across_subjects(
        self, trials: Mapping[Subject, Trials], subject: Subject, random: np.random.Generator
    ) -> dict[str, Picks]:
        others = [name for name in trials if name != subject]
        if len(others) < 2:
            raise InputError(
                f"split: `by: subject` needs three subjects, to train, validate and test, but has "
                f"{len(trials)}; add subjects, or split by day, run or time"
            )
        held = random.permutation(len(others)) < _share(self.validation, len(others))
        parts = {
            "train": [name for name, out in zip(others, held, strict=True) if not out],
            "validation": [name for name, out in zip(others, held, strict=True) if out],
            "test": [subject],
        }
        return {part: {name: np.arange(len(trials[name])) for name in parts[part]} for part in parts}

    def _within_subject(
        self, trials: Mapping[Subject, Trials], subject: Subject, random: np.random.Generator
    ) -> dict[str, Picks]:
        own = trials[subject]
        tested = self._tested(own, subject)
        rest = np.flatnonzero(~tested & ~_overlapping(own, tested))
        if len(rest) < 2:
            raise InputError(f"subject {subject}: {len(rest)} trials are left to train on; test on fewer")
        held = _stratified(own.y[rest], _share(self.validation, len(rest)), random)
        parts = {"train": rest[~held], "validation": rest[held], "test": np.flatnonzero(tested)}
        return {part: {subject: rows} for part, rows in parts.items()}

    def _tested(self, trials: Trials, subject: Subject) -> np.ndarray:
        if self.by == "time":
            return np.arange(len(trials)) >= len(trials) - _share(self.test_fraction, len(trials))
        groups = getattr(trials, self.by)
        present = list(dict.fromkeys(groups.tolist()))
        if len(present) == 1:
            raise InputError(
                f"subject {subject} has only one {self.by}, so none can be held out; "
                f"set `split.by` to {'run, ' if self.by == 'day' else ''}time or subject"
            )
        # File names pad their numbers, and YAML drops the padding.
        named = {name.lstrip("0") for name in self.test or present[-1:]}
        if missing := [
            name for name in self.test if name.lstrip("0") not in {p.lstrip("0") for p in present}
        ]:
            raise InputError(
                f"subject {subject} has no {self.by} {', '.join(missing)}; "
                f"choose `split.test` from {', '.join(present)}"
            )
        return np.isin(np.char.lstrip(groups, "0"), list(named))


def _share(fraction: float, total: int) -> int:
    """At least one, and never all."""
    return max(1, min(round(fraction * total), total - 1))


def _stratified(y: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """A mask of `count` random trials, with the classes in proportion."""
    position = np.empty(len(y))
    for label in np.unique(y):
        size = np.count_nonzero(y == label)
        position[y == label] = (random.permutation(size) + 0.5) / size
    return np.isin(np.arange(len(y)), np.lexsort((random.random(len(y)), position))[:count])


def _overlapping(trials: Trials, tested: np.ndarray) -> np.ndarray:
    """The trials that share samples with the first test window, as close cues in one run do."""
    first = np.argmax(tested)
    same_run = (trials.day == trials.day[first]) & (trials.run == trials.run[first])
    return same_run & (np.abs(trials.onset - trials.onset[first]) < trials.layout.samples)


def _require_every_class(fold: Fold, subject: Subject) -> None:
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


def _refuse_shared_trials(fold: Fold, subject: Subject) -> None:
    tested, test_rows = fold.trials[subject], fold.picks["test"][subject]
    for name, rows in (*fold.picks["train"].items(), *fold.picks["validation"].items()):
        own = fold.trials[name]
        if len(same := np.argwhere(own.signature[rows] @ tested.signature[test_rows].T > SAME_TRIAL)):
            row, test_row = rows[same[0, 0]], test_rows[same[0, 1]]
            raise InputError(
                f"training and test share trials: trial {test_row} of subject {subject} (day "
                f"{tested.day[test_row]}, run {tested.run[test_row]}) is also trial {row} of subject {name} "
                f"(day {own.day[row]}, run {own.run[row]}); remove the copy"
            )
