"""Finds black-box attacks that beat the white-box ones, which is a sign of masked gradients."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# Any attack may break a few trials that the others narrowly missed. Up to this share, that is no masking.
STRAY_SHARE = 0.01
BLACK_BOX = ("square", "noise", "transfer")
BLACK_BOX_IN_LIBRARY = {
    "autoattack": ("square",),
    "torchattacks": ("GN", "OnePixel", "Pixle", "SPSA", "Square", "VANILA"),
}


@dataclass(frozen=True)
class Win:
    flag: str
    stray: bool
    """Whether it added too few trials to make the union unreliable."""


def is_black_box(spec: Mapping[str, Any]) -> bool:
    """For a built-in attack, from its name and options alone: the leaderboard loads no plugin."""
    name = str(spec.get("name"))
    return name in BLACK_BOX or spec.get("attack") in BLACK_BOX_IN_LIBRARY.get(name, ())


def wins(
    white: Sequence[np.ndarray], black: Sequence[tuple[str, np.ndarray]], universal: bool
) -> Iterator[Win]:
    """Each array marks the trials of one decoder that one attack broke."""
    for name, broken in black:
        if universal:
            # Two universal perturbations of equal strength break different trials, so only the totals tell.
            strongest = max(white, key=np.count_nonzero, default=np.zeros_like(broken))
            extra, chance = broken.sum() - strongest.sum(), 2 * np.sqrt((broken ^ strongest).sum())
        else:
            extra, chance = (broken & ~np.any(white, axis=0)).sum(), 0
        if extra > chance:
            flag = f"black-box-wins: '{name}' added {extra} to the trials that the white-box attacks broke"
            yield Win(flag, stray=extra <= STRAY_SHARE * len(broken))
