"""Which electrode, and which class, is the mirror image of each."""

import re
from collections.abc import Sequence

from orbital_bench.data.channels import plain
from orbital_bench.data.eeg import ROWS
from orbital_bench.data.layout import Layout

# The 10-05 system's rows. Other numbered names, such as CH1 or E2, say nothing of sides.
_ROWS = "|".join(row for row in ROWS.split("|") if row not in ("C", "CB"))
_MIDLINE = re.compile(rf"(?:{_ROWS}|C)Z")
_LATERAL = re.compile(rf"(?:(?:{_ROWS})(?:[1-9]|10)|C[1-6]|[AM][12])H?")


def mirror_image(channel: str) -> str | None:
    """Odd numbers are on the left, and the next even ones on the right. `C3-A2` gives `C4-A1`."""
    sites = plain(channel).split("-")
    if not all(_MIDLINE.fullmatch(site) or _LATERAL.fullmatch(site) for site in sites):
        return None
    return re.sub(r"\d+", lambda found: str(int(found[0]) + (1 if int(found[0]) % 2 else -1)), plain(channel))


def partners(layout: Layout, pairs: Sequence[tuple[str, str]]) -> tuple[list[int], dict[int, int], list[str]]:
    """For each channel, and for each class that may be mirrored, the index of its partner; and notes.

    What cannot be mirrored faithfully is not mirrored, so a suite stays right on other recordings.
    """
    channels = list(map(plain, layout.channels))
    labels: dict[int, int] = {}
    notes = []
    for pair in pairs:
        if absent := [name for name in pair if name not in layout.classes]:
            notes.append(
                _note(
                    f"{' and '.join(pair)}: there is no class {absent[0]}, only {', '.join(layout.classes)}"
                )
            )
        else:
            one, other = map(layout.classes.index, pair)
            labels |= {one: other, other: one}
    images = [mirror_image(channel) or "" for channel in channels]
    lone = [channel for channel, image in zip(channels, images, strict=True) if image not in channels]
    if labels and lone:
        notes.append(
            _note(f"any trial: by their 10-20 names, the channels {', '.join(lone)} have no partner opposite")
        )
    elif labels and images == channels:
        notes.append(_note("any trial: every channel is on the midline"))
    elif labels:
        return list(map(channels.index, images)), labels, notes
    return list(range(len(channels))), {}, notes


def notes_on(layout: Layout, pairs: Sequence[tuple[str, str]], symmetric: bool) -> list[str]:
    """What a recipe asked for, and these trials do not allow."""
    _, labels, notes = partners(layout, pairs)
    if symmetric and len(labels) < len(layout.classes):
        notes.append("the network is not `symmetric`, since training could not `mirror` every class")
    return notes


def _note(what: str) -> str:
    return f"training did not mirror {what}. Correct `mirror`, or set it to []"
