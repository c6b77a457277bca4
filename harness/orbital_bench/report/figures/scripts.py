"""Names in scripts that matplotlib's own font lacks. It would draw each of their characters as one box."""

from functools import cache
from itertools import groupby
from pathlib import Path

from matplotlib import font_manager, get_data_path
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

from orbital_bench.report.formats import code_points

USUAL = "DejaVu Sans"


def legible(text: str) -> str:
    """With code points for the characters that no installed font has."""
    runs = groupby(text, key=lambda character: _family(character) is not None)
    return "".join("".join(run) if known else code_points("".join(run)) for known, run in runs)


def make_legible(figure: Figure) -> None:
    """Give every text the fonts that it needs."""
    # A tick's text is made again at each drawing, from its axis.
    for axis in figure.findobj(Axis):
        labels = [label.get_text() for label in axis.get_majorticklabels()]
        if any(_family(character) != USUAL for label in labels for character in label):
            axis.set_ticklabels(list(map(legible, labels)))
    for text in figure.findobj(Text):
        if others := set(map(_family, text.get_text())) - {USUAL}:
            text.set(text=legible(text.get_text()), fontfamily=[USUAL, *sorted(filter(None, others))])


@cache
def _family(character: str) -> str | None:
    if character.isascii() or _has(font_manager.findfont(USUAL), character):
        return USUAL
    # The rest of matplotlib's fonts are for mathematics, or draw a box for everything.
    installed = (
        font
        for font in font_manager.fontManager.ttflist
        if not Path(font.fname).is_relative_to(get_data_path())
    )
    regular = sorted(
        (font.name, font.fname) for font in installed if (font.style, font.weight) == ("normal", 400)
    )
    return next((name for name, path in regular if _has(path, character)), None)


def _has(path: str, character: str) -> bool:
    try:
        return bool(font_manager.get_font(path).get_char_index(ord(character)))
    except (OSError, RuntimeError):  # It was removed after matplotlib listed it.
        return False
