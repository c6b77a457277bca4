"""Where a run is not continuous."""

import re
from collections.abc import Iterable

import numpy as np

JOIN = re.compile(r"(?i)(comment/)?((bad[ _]|edge[ _])?boundary|edge|new segment(/.*)?|-99(\.0)?)")
"""What MNE, EEGLAB (-99, where events are numbers) and BrainVision write where two stretches meet."""
SKIP = re.compile(r"(?i)(comment/)?bad_acq_skip")
"""MNE's mark for samples that were never acquired."""


def marks_a_gap(mark: str) -> bool:
    return bool(JOIN.fullmatch(mark.strip()) or SKIP.fullmatch(mark.strip()))


def find_gaps(signal: np.ndarray, marks: Iterable[tuple[str, float, float]] = ()) -> list[tuple[int, int]]:
    """The spans in which every channel is NaN, and those of `marks`: text, onset and length in samples.

    They come in order, and merged where they touch.
    """
    empty = np.isnan(signal[0])
    empty[empty] = np.isnan(signal[:, empty]).all(axis=0)
    # A signal that is NaN throughout is broken, and is refused as such.
    edges = np.flatnonzero(np.diff(empty & ~empty.all(), prepend=False, append=False))
    spans = edges.reshape(-1, 2).tolist()
    for text, onset, length in marks:
        if JOIN.fullmatch(text.strip()):
            spans.append([int(onset + 0.75)] * 2)  # EEGLAB puts a join half a sample early
        elif SKIP.fullmatch(text.strip()):
            spans.append([round(onset), round(onset + length)])
    merged: list[tuple[int, int]] = []
    for start, stop in sorted(spans):
        if stop > 0 and start < len(empty):
            if merged and start <= merged[-1][1]:
                start, stop = merged[-1][0], max(stop, merged.pop()[1])
            merged.append((max(start, 0), min(stop, len(empty))))
    return merged
