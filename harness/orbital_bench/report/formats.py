"""A table as CSV, Markdown and HTML. In each, what a user named stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping

from markupsafe import Markup

from orbital_bench.analysis.table import Compound, Table, spreadsheet_text
from orbital_bench.analysis.tables import ABSENT

NUMBER = re.compile(r"[+-]?(\d+|\d{1,3}(,\d{3})+)(\.\d+)?(e[+-]\d+)?")


def as_csv(table: Table) -> str:
    """The header and the rows alone, so that any reader of CSV opens it. A cell holds one value."""
    text = io.StringIO()
    rows = zip(*_single_columns(table), strict=True)
    csv.writer(text).writerows(map(spreadsheet_text, row) for row in rows)
    return text.getvalue()


def _single_columns(table: Table) -> Iterator[list[str]]:
    """Each with its heading first."""
    for column, heading in enumerate(table.header):
        cells = [row[column] for row in table.rows]
        parts = [
            cell.parts if isinstance(cell, Compound) else {} if column and cell == ABSENT else {"": cell}
            for cell in cells
        ]
        for key in dict.fromkeys(key for one in parts for key in one) or [""]:
            values = [one.get(key, "") for one in parts]
            if column and all(NUMBER.fullmatch(value) or value in ("", ABSENT) for value in values):
                values = [value.replace(",", "").replace(ABSENT, "").removeprefix("+") for value in values]
            yield [f"{heading} {key}" if key else heading, *values]


def as_markdown(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = line("---:" if numeric else ":---" for numeric in _numeric(table))
    header, *rows = (line(map(markdown_text, row)) for row in (table.header, *table.rows))
    grid = "\n".join([header, rule, *rows])
    return "\n\n".join([f"**{markdown_text(table.title)}**", grid, *map(markdown_text, table.notes)]) + "\n"


def as_html(table: Table, links: Mapping[str, str] | None = None) -> Markup:
    """Styled by `base.css`. On a narrow screen the table scrolls, and the page does not."""

    def line(tag: str, cells: Iterable[str]) -> Markup:
        cell = Markup('<{0} class="{1}">{2}</{0}>')
        row = Markup().join(cell.format(tag, kind, text) for kind, text in zip(kinds, cells, strict=True))
        return Markup("<tr>{}</tr>\n").format(row)

    kinds = ["number" if numeric else "text" for numeric in _numeric(table)]
    repeats = len({row[0] for row in table.rows}) < len(table.rows)
    return Markup(
        '<figure class="table" id="{name}">\n<figcaption>{title}</figcaption>\n'
        '<div class="scroll" tabindex="0"><table{kind}>\n<thead>{header}</thead>\n<tbody>\n{rows}</tbody>\n'
        "</table></div>\n{notes}{links}</figure>"
    ).format(
        name=table.name,
        kind=Markup(' class="two-names"' * (repeats and kinds[1:2] == ["text"])),
        title=table.title,
        header=line("th", table.header),
        rows=Markup().join(line("td", row) for row in table.rows),
        notes=Markup().join(Markup('<p class="note">{}</p>\n').format(note) for note in table.notes),
        links=as_links(links or {}),
    )


def as_links(links: Mapping[str, str]) -> Markup:
    """`links` are addresses, by their labels."""
    anchors = Markup(" ").join(Markup('<a href="{}">{}</a>').format(links[label], label) for label in links)
    return Markup('<p class="note files">{}</p>\n').format(anchors) if links else Markup()


def markdown_text(text: str) -> str:
    inline = re.sub(r"[\\`*_\[\]<>|&~$#]|:(?=//)", r"\\\g<0>", one_line(text))
    # What would start a list, were the text a paragraph.
    return re.sub(r"^(\d*)([-+.)]) ", r"\1\\\2 ", inline)


def code_points(text: str) -> str:
    """What stands for characters that cannot be set."""
    return "U+" + ".".join(f"{ord(character):04X}" for character in text)


def one_line(text: str) -> str:
    return " ".join(text.split())


def _numeric(table: Table) -> list[bool]:
    return [table.is_numeric(column) for column in range(len(table.header))]
