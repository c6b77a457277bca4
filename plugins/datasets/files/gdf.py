"""What is particular to GDF files from Graz: hidden classes, and several runs in one file."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import orbital_bench as ob

HIDDEN_CUE = "783"
NEW_RUN = "32766"
CUE_OF_CLASS_ZERO = 768


def revealed(recording: ob.Recording, labels_file: Path) -> ob.Recording:
    """Each hidden cue of an evaluation file, replaced by the cue of its class."""
    hidden = [trial for trial, mark in enumerate(recording.labels) if mark == HIDDEN_CUE]
    if not hidden:
        return recording
    if not labels_file.is_file():
        raise ob.InputError(
            f"{recording.source}: the labels of {len(hidden)} cues (code {HIDDEN_CUE}) are missing, as in "
            f"the competition's evaluation files; put them at {labels_file}, or set `dataset.labels`"
        )
    from scipy.io import loadmat

    with ob.reading(labels_file):
        classes = np.ravel(loadmat(labels_file, variable_names=["classlabel"]).get("classlabel", []))
    if len(classes) != len(hidden):
        raise ob.InputError(
            f"{labels_file} has {len(classes)} values of `classlabel`, but {recording.source} has "
            f"{len(hidden)} cues without a label; use the true labels of that recording"
        )
    if not np.isin(classes, range(1, 13)).all():
        raise ob.InputError(
            f"{labels_file}: `classlabel` must number the classes from 1; use the true labels"
        )
    marks = list(recording.labels)
    for trial, number in zip(hidden, classes, strict=True):
        marks[trial] = str(CUE_OF_CLASS_ZERO + int(number))
    return replace(recording, labels=marks)


def runs(recording: ob.Recording) -> Iterator[ob.Recording]:
    """The file's runs, without the gaps between them, so that no filter reaches across one."""
    assert recording.cues is not None
    marks, cues, signal = np.array(recording.labels, dtype=str), recording.cues, recording.signal
    edges = np.unique([0, *cues[marks == NEW_RUN], signal.shape[1]]).astype(int)
    if len(edges) == 2:
        yield recording
        return
    # A gap is stored as NaN, or as the lowest value of every channel.
    recorded = np.flatnonzero((signal > np.fmin.reduce(signal, axis=1, keepdims=True)).any(axis=0))
    parts = [part for part in np.split(recorded, np.searchsorted(recorded, edges[1:-1])) if len(part)]
    # A cue in a gap stays with a run, outside its samples, so that it counts as incomplete.
    owners = np.searchsorted([part[0] for part in parts[1:]], cues, side="right")
    for number, samples in enumerate(parts):
        begin, end, own = int(samples[0]), int(samples[-1]) + 1, (owners == number) & (marks != NEW_RUN)
        gaps = [(start, stop) for start, stop in recording.gaps if stop > begin and start < end]
        yield replace(
            recording,
            signal=signal[:, begin:end],
            labels=marks[own].tolist(),
            cues=cues[own] - begin,
            gaps=[(max(start, begin) - begin, min(stop, end) - begin) for start, stop in gaps],
        )
