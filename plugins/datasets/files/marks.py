"""Event marks, which every format spells in its own way."""

import re
from pathlib import Path
from unicodedata import normalize

import orbital_bench as ob

Origin = str
"""Where the cues are: `auto`, `annotations`, `trigger`, `both`, or the name of one trigger channel."""


def plain_mark(mark: object) -> str:
    """`7`, `7.0` and BrainVision's `Stimulus/S  7` are all `7`; `Comment/Left` is `left`."""
    text = re.sub(
        r"^(stimulus|comment)/", "", normalize("NFKC", str(mark)).replace("\0", "").strip().casefold()
    )
    number = re.fullmatch(r"(?:s *)?([-+]?\d+)(?:\.0*)?", text)
    return str(int(number[1])) if number else text


def in_order(mark: str) -> tuple[bool, int, str]:
    """A sort key for plain marks: numbers by value, then words."""
    number = re.fullmatch(r"-?\d+", mark)
    return not number, int(mark) if number else 0, mark


def undecodable(path: Path, encoding: str) -> ob.InputError:
    return ob.InputError(
        f"{path}: its text is not {encoding}; set `dataset.encoding` to the one that it was written in, "
        "such as latin1"
    )
