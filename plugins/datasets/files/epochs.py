"""The class of a ready epoch, which may carry several events."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

import orbital_bench as ob
from orbital_bench.plugins.datasets.files.marks import plain_mark

if TYPE_CHECKING:
    from mne import BaseEpochs


def by_name(recording: ob.Recording, epochs: BaseEpochs, classes: Mapping[str, str]) -> ob.Recording:
    """As MNE selects epochs: `cue/left` and the merged `left/press` are both `left`. Else by their codes."""
    found = [
        [plain_mark(name)]
        if plain_mark(name) in classes
        else [mark for mark in classes if _tags(mark) <= _tags(name)]
        for name in recording.labels
    ]
    if not any(found):
        found = [[code] if code in classes else [] for code in epochs.events[:, 2].astype(str).tolist()]
    return _labelled(recording, found, classes)


def by_latency(recording: ob.Recording, epochs: BaseEpochs, classes: Mapping[str, str]) -> ob.Recording:
    """EEGLAB lists all the events within an epoch, a neighbouring trial's too. Its own lie at time zero."""
    from mne import read_annotations

    assert recording.cues is not None
    events = read_annotations(epochs.filename)
    numbers, samples = np.divmod(np.rint(events.onset * recording.rate).astype(int), len(epochs.times))
    marks, distances = (
        np.array(list(map(plain_mark, events.description))),
        np.abs(samples - recording.cues[0]),
    )
    anywhere, at_zero = [], []
    for number in range(len(recording.labels)):
        own = numbers == number
        nearest = own & (distances <= distances[own].min(initial=len(epochs.times)) + 1)
        anywhere.append([mark for mark in marks[own].tolist() if mark in classes])
        at_zero.append([mark for mark in marks[nearest].tolist() if mark in classes])
    # Where the epochs were cut around another event, the class is marked somewhere else in them.
    return _labelled(recording, at_zero if any(at_zero) else anywhere, classes)


def _tags(name: str) -> set[str]:
    return set(map(plain_mark, name.split("/")))


def _labelled(
    recording: ob.Recording, found: Iterable[list[str]], classes: Mapping[str, str]
) -> ob.Recording:
    labels = []
    for number, (marks, label) in enumerate(zip(found, recording.labels, strict=True)):
        if len(names := sorted({classes[mark] for mark in marks})) > 1:
            raise ob.InputError(
                f"{recording.source}: epoch {number} ({label}) has the marks of both {' and '.join(names)}; "
                "delete the wrong event, or correct `dataset.classes`"
            )
        labels.append(marks[0] if marks else label)
    return replace(recording, labels=labels)
