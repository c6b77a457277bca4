"""Simulated motor imagery, by default in the shape of BCI Competition IV-2a."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

import orbital_bench as ob

# Places on the scalp, in electrode spacings to the right of Cz and in front of it.
# A smaller montage takes the first electrodes, so the motor strip comes first.
ELECTRODES = {
    "C3": (-2, 0), "C4": (2, 0), "Cz": (0, 0), "FCz": (0, 1), "CP3": (-2, -1), "CP4": (2, -1),
    "FC3": (-2, 1), "FC4": (2, 1), "CPz": (0, -1), "C5": (-3, 0), "C6": (3, 0), "C1": (-1, 0),
    "C2": (1, 0), "FC1": (-1, 1), "FC2": (1, 1), "CP1": (-1, -1), "CP2": (1, -1), "Fz": (0, 2),
    "Pz": (0, -2), "P1": (-1, -2), "P2": (1, -2), "POz": (0, -3),
}  # fmt: skip
AREAS = {"left_hand": (2, 0), "right_hand": (-2, 0), "feet": (0, 0), "tongue": (0, 1.5)}
"""The source whose rhythm each imagined movement suppresses."""
OCCIPUT = np.array([[0, -4]])
"""The source of the alpha rhythm, which reaches every electrode and ignores the task."""

MOST_SUBJECT_VALUES = 2_000_000_000
"""Over a hundred times IV-2a's."""

BACKGROUND_SOURCES = 24
TRIAL_SECONDS = 5.0
MARGIN_SECONDS = 4.0
IMAGERY_SECONDS = (0.3, 4.0)

MOTOR_MICROVOLTS = 6.0
BACKGROUND_MICROVOLTS = 6.0
ALPHA_MICROVOLTS = 14.0
SENSOR_MICROVOLTS = 1.0
EVOKED_HERTZ = 6.0
EVOKED_GAIN = 2.7
"""From band power alone, EEGNet often learns nothing on 230 trials before early stopping ends it."""


class Simulated(ob.Dataset):
    """Simulated motor imagery: mu and beta rhythms that each class suppresses, in alpha and 1/f noise."""

    name = "simulated"
    simulated = True
    simulator_version = 1

    subjects: tuple[ob.Subject, ...] = Field(tuple(range(1, 10)), min_length=1)
    """Any names: each gives a different head."""
    days: PositiveInt = 2
    """Recording days. The cap sits a little differently on each."""
    runs: PositiveInt = 6
    """Runs on each day."""
    trials: int = Field(48, ge=2, le=2000)
    """Trials in each run, shared evenly among the classes."""
    channels: int = Field(22, ge=2, le=len(ELECTRODES))
    """How many of IV-2a's electrodes to keep, from the motor strip outwards."""
    classes: int = Field(4, ge=2, le=len(AREAS))
    """How many of left hand, right hand, feet and tongue."""
    rate: float = Field(250.0, ge=32, le=2048)
    """Samples per second. `preprocessing.duration` sets how many a trial has."""
    suppression: float = Field(0.6, ge=0, le=1)
    """The share of a rhythm's amplitude that imagery removes. More is easier; 0 leaves nothing to learn."""
    lapses: float = Field(0.35, ge=0, le=1)
    """The share of trials in which the subject imagines nothing, which caps any decoder's accuracy."""
    seed: int = 0
    """Another seed gives other subjects."""

    @model_validator(mode="after")
    def _no_range_as_a_name(self) -> Self:
        for subject in self.subjects:
            if re.fullmatch(r"\d+([-–:;,. ]+\d+)+", str(subject)):
                raise ValueError(f"'{subject}' would be one subject; list them in full, as in [1, 2, 3]")
        return self

    @model_validator(mode="after")
    def _every_class_occurs(self) -> Self:
        if self.trials < self.classes:
            raise ValueError(f"{self.trials} trials in a run cannot hold {self.classes} classes")
        return self

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        seconds = self.days * self.runs * self.trials * round(TRIAL_SECONDS)
        if seconds > MOST_SUBJECT_VALUES / (self.channels * self.rate):
            raise ValueError(f"a subject may have {MOST_SUBJECT_VALUES:,} values; simulate fewer trials")
        return self

    def class_names(self) -> tuple[str, ...]:
        return tuple(sorted(list(AREAS)[: self.classes]))

    def read(self, subject: ob.Subject, root: Path | None) -> Iterator[ob.Recording]:
        head = self._random(subject)
        areas = np.array(list(AREAS.values())) + head.normal(0, 0.25, (len(AREAS), 2))
        background = head.uniform(-4, 4, (BACKGROUND_SOURCES, 2))
        mu = head.uniform(9.5, 12)
        skill = head.uniform(0.85, 1.15)
        electrodes = np.array(list(ELECTRODES.values()))[: self.channels]
        cues = np.rint((MARGIN_SECONDS + TRIAL_SECONDS * np.arange(self.trials)) * self.rate).astype(int)
        length = cues[-1] + round((TRIAL_SECONDS + MARGIN_SECONDS) * self.rate)
        for day in range(1, self.days + 1):
            cap = electrodes + self._random(subject, day).normal(0, 0.05, 2)
            for run in range(1, self.runs + 1):
                random = self._random(subject, day, run)
                labels = random.permutation(np.arange(self.trials) % self.classes)
                motor = self._rhythms(random, len(AREAS), length, mu)
                for cue, label in zip(cues, labels, strict=True):
                    if random.random() >= self.lapses:
                        self._imagine(motor[label, cue:], effort=skill * random.normal(1, 0.25))
                signal = MOTOR_MICROVOLTS * _spread(areas, cap, 1.2) @ motor
                signal += BACKGROUND_MICROVOLTS * _spread(background, cap, 2.0) @ self._pink(random, length)
                signal += (
                    ALPHA_MICROVOLTS * _spread(OCCIPUT, cap, 10.0) @ self._rhythms(random, 1, length, mu)
                )
                signal += SENSOR_MICROVOLTS * random.standard_normal(signal.shape, dtype=np.float32)
                yield ob.Recording(
                    source=f"simulated subject {subject}, day {day}, run {run}",
                    signal=signal,
                    channels=tuple(ELECTRODES)[: self.channels],
                    rate=self.rate,
                    labels=[list(AREAS)[label] for label in labels],
                    cues=cues,
                    day=str(day),
                    run=str(run),
                )

    def _random(self, subject: ob.Subject, *place: int) -> np.random.Generator:
        return np.random.default_rng(ob.seed_from("simulated", self.seed, str(subject), *place))

    def _pink(self, random: np.random.Generator, length: int) -> np.ndarray:
        hertz = _frequencies(length, self.rate)
        return _noise(random, BACKGROUND_SOURCES, length, 1 / np.maximum(hertz, 1))

    def _rhythms(self, random: np.random.Generator, count: int, length: int, mu: float) -> np.ndarray:
        hertz = _frequencies(length, self.rate)
        power = np.exp(-0.5 * (hertz - mu) ** 2) + 0.2 * np.exp(-0.5 * ((hertz - 2 * mu) / 2.5) ** 2)
        return _noise(random, count, length, power)

    def _imagine(self, source: np.ndarray, effort: float) -> None:
        """Change a source that starts at the cue: its rhythms fade, and it gives a brief theta wave."""
        depth = np.clip(self.suppression * effort, 0, 1)
        begin, end = (round(seconds * self.rate) for seconds in IMAGERY_SECONDS)
        source[begin:end] *= 1 - depth * np.minimum(1, 3 * np.sin(np.linspace(0, np.pi, end - begin)))
        seconds = np.arange(round(self.rate)) / self.rate
        wave = np.sin(2 * np.pi * EVOKED_HERTZ * seconds) * np.hanning(len(seconds))
        source[: len(wave)] += EVOKED_GAIN * depth * wave


def _spread(sources: np.ndarray, electrodes: np.ndarray, width: float) -> np.ndarray:
    """Volume conduction: how strongly each electrode sees each source."""
    distances = np.linalg.norm(electrodes[:, None] - sources, axis=-1)
    return ((1 + (distances / width) ** 2) ** -1.5).astype(np.float32)


def _frequencies(length: int, rate: float) -> np.ndarray:
    from scipy.fft import next_fast_len

    return np.fft.rfftfreq(2 * next_fast_len(length // 2 + 1, real=True), 1 / rate)


def _noise(random: np.random.Generator, count: int, length: int, power: np.ndarray) -> np.ndarray:
    """Gaussian signals of unit variance with this power spectrum."""
    from scipy.fft import irfft

    spectrum = random.standard_normal((count, 2 * len(power)), dtype=np.float32).view(np.complex64)
    spectrum *= np.sqrt(power / (4 * power.sum())).astype(np.float32)
    return irfft(spectrum, norm="forward")[:, :length]
