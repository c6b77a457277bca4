"""A table as CSV, Markdown, LaTeX and HTML. In each, what a user named stays text."""

import csv
import io
import re
from collections.abc import Iterable

from markupsafe import Markup

from orbital_bench.analysis.table import Table, spreadsheet_text

LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # After a row's end, a bare bracket or star would be read as its argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        # pdfLaTeX has no text glyph for these.
        "ℓ": r"\ensuremath{\ell}",
        "∞": r"\ensuremath{_\infty}",
        "≤": r"\ensuremath{\leq}",
        "≥": r"\ensuremath{\geq}",
        "≈": r"\ensuremath{\approx}",
        "−": r"\ensuremath{-}",
        "↓": r"\ensuremath{\downarrow}",
        "Δ": r"\ensuremath{\Delta}",
        "β": r"\ensuremath{\beta}",
    }
)


def as_csv(table: Table) -> str:
    """The header and the rows alone, so that any reader of CSV opens it."""
    text = io.StringIO()
    csv.writer(text).writerows(map(spreadsheet_text, row) for row in (table.header, *table.rows))
    return text.getvalue()


def as_markdown(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = line("---:" if numeric else ":---" for numeric in _numeric(table))
    header, *rows = (line(map(markdown_text, row)) for row in (table.header, *table.rows))
    grid = "\n".join([header, rule, *rows])
    return "\n\n".join([f"**{markdown_text(table.title)}**", grid, *map(markdown_text, table.notes)]) + "\n"


def as_latex(table: Table) -> str:
    """A float that shrinks to the line if it is wider."""
    header, *rows = (" & ".join(map(latex_text, row)) + r" \\" for row in (table.header, *table.rows))
    caption = re.sub(r"^Table [IVX]+\. ", "", table.title)  # LaTeX numbers it
    notes = r"\par ".join(map(latex_text, table.notes))
    lines = [
        r"% \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{latex_text(caption)}}}\label{{tab:{table.name}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in _numeric(table))}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        *([rf"\par\smallskip{{\footnotesize\raggedright {notes}\par}}"] if notes else []),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def as_html(table: Table) -> Markup:
    """Styled by `base.css`. On a narrow screen the table scrolls, and the page does not."""

    def line(tag: str, cells: Iterable[str]) -> Markup:
        cell = Markup('<{0} class="{1}">{2}</{0}>')
        row = Markup().join(cell.format(tag, kind, text) for kind, text in zip(kinds, cells, strict=True))
        return Markup("<tr>{}</tr>\n").format(row)

    kinds = ["number" if numeric else "text" for numeric in _numeric(table)]
    return Markup(
        '<figure class="table" id="{name}">\n<figcaption>{title}</figcaption>\n'
        '<div class="scroll" tabindex="0"><table>\n<thead>{header}</thead>\n<tbody>\n{rows}</tbody>\n'
        "</table></div>\n{notes}</figure>"
    ).format(
        name=table.name,
        title=table.title,
        header=line("th", table.header),
        rows=Markup().join(line("td", row) for row in table.rows),
        notes=Markup().join(Markup('<p class="note">{}</p>\n').format(note) for note in table.notes),
    )


def markdown_text(text: str) -> str:
    inline = re.sub(r"[\\`*_\[\]<>|&~$#]|:(?=//)", r"\\\g<0>", _one_line(text))
    # What would start a list, were the text a paragraph.
    return re.sub(r"^(\d*)([-+.)]) ", r"\1\\\2 ", inline)


def latex_text(text: str) -> str:
    escaped = _one_line(text).translate(LATEX).replace("--", "-{}-")
    return re.sub(r"(?<![\w}-])-(?=\d)", r"\\ensuremath{-}", escaped)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _numeric(table: Table) -> list[bool]:
    return [table.is_numeric(column) for column in range(len(table.header))]
