"""Cues in seconds that were taken for samples or milliseconds, and so crowd into the start of a run."""

from collections.abc import Collection

import numpy as np

import orbital_bench as ob

LEAST_CUES = 4
FASTEST_SECONDS, EARLY_SHARE = 0.01, 0.05
"""No design shows its stimuli this fast, and only in this first share of a recording."""
QUICK_SECONDS = 0.25


def refuse_crowded(run: ob.Recording, marks: Collection[str]) -> None:
    """`marks` are those of the classes."""
    if run.cues is None or run.signal.ndim != 2:
        return
    cues = np.asarray(run.cues)[np.array([label in marks for label in run.labels], dtype=bool)]
    if len(cues) < LEAST_CUES or cues.min() < -1 or not np.ptp(cues):
        return
    length = run.signal.shape[1]
    apart, share = np.median(np.diff(np.unique(cues))) / run.rate, cues.max() / length
    # Slow trials shrink to the pace of a rapid presentation, but that would not end almost as it began.
    shrunk = apart < QUICK_SECONDS and cues.min() < run.rate and share <= 1 / min(run.rate, 1000)
    if shrunk or (apart < FASTEST_SECONDS and share < EARLY_SHARE):
        raise ob.InputError(
            f"{run.source}: all {len(cues)} cues lie in the first {cues.max() + 1:.0f} of its {length} "
            "samples, as when seconds are taken for samples or milliseconds; save `cues` as samples, "
            "or call a column of seconds `onset`"
        )
