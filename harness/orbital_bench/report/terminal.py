"""A run's answer, and tables, on a terminal."""

import sys
import textwrap
from collections.abc import Iterable, Sequence
from functools import partial

from rich import box
from rich import table as rich_table
from rich.console import Console
from rich.measure import Measurement
from rich.text import Text

from orbital_bench.analysis.findings import threat_in_words
from orbital_bench.analysis.shortlist import shortlist_table
from orbital_bench.analysis.summary import Summary
from orbital_bench.analysis.table import Table
from orbital_bench.analysis.verdict import Answer

SCREEN_LINES, SCREEN_COLUMNS = 40, 80
CUT_SHORT = " … (more in the report)"
_wrap = partial(textwrap.wrap, width=SCREEN_COLUMNS, break_on_hyphens=False)


def show_answer(summary: Summary, answer: Answer, after: Sequence[str] = ()) -> None:
    """So that it fits a screen together with the lines that come `after` it."""
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    table, verdict = shortlist_table(summary), f"{answer.verdict}."
    unknown = " Its size in microvolts is not known." * (summary.radius_microvolts is None)
    closing = [
        f"Threat: {threat_in_words(summary)}.{unknown}",
        *[f"Export: {answer.export}"] * bool(answer.export),
    ]
    with console.capture() as grid:
        show([table], console)
    drawn = Text.from_ansi(grid.get()).plain.splitlines()
    room = SCREEN_LINES - sum(map(_height, [verdict, "", *drawn, *closing, *after]))
    console.print(verdict, style="bold")
    for paragraph in _fitted([f"{heading}: {text}" for heading, text in answer.lines], room):
        # A terminal would break lines within words. A log keeps each paragraph on one line.
        console.print(paragraph, soft_wrap=not console.is_terminal)
    console.print()
    show([table], console)
    for line in closing:
        console.print(line)


def _fitted(paragraphs: Sequence[str], room: int) -> list[str]:
    """The longest lose their ends until all fit, but each keeps two lines."""
    for most in range(max(map(_height, paragraphs)), 1, -1):
        if sum(min(_height(one), most) for one in paragraphs) <= room:
            break
    else:
        most = 2
    return [
        one if _height(one) <= most else " ".join(_wrap(one, max_lines=most, placeholder=CUT_SHORT))
        for one in paragraphs
    ]


def _height(line: str) -> int:
    return max(1, len(_wrap(line)))


def show(tables: Iterable[Table], console: Console | None = None) -> None:
    console = console or Console(markup=False, highlight=False, emoji=False)
    for table in tables:
        grid = rich_table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for column, heading in enumerate(table.header):
            grid.add_column(heading, justify="right" if table.is_numeric(column) else "left", no_wrap=True)
        for row in table.rows:
            grid.add_row(*row)
        # A narrow terminal wraps the lines, where rich would cut digits off.
        grid.width = Measurement.get(console, console.options.update_width(sys.maxsize), grid).maximum
        console.print(table.title, style="bold", soft_wrap=True)
        console.print(grid, crop=False)
        for note in table.notes:
            console.print(note, style="dim", soft_wrap=True)
        console.print()
