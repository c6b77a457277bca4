"""A table as LaTeX that stays readable in one column of a journal."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from orbital_bench.analysis.table import Table
from orbital_bench.report.formats import code_points, one_line

# At \footnotesize, in a column of 3.5 inches by 9.
LINE_CHARACTERS, FLOAT_LINES = 60, 54
GAP, TEXT_CHARACTERS, MOST_KEYS = 1.4, 16, 3
"""In characters, the space between columns and the width at which text wraps; the columns that name a row."""

ESCAPES = str.maketrans(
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
        "→": r"\ensuremath{\rightarrow}",
        "Δ": r"\ensuremath{\Delta}",
        "β": r"\ensuremath{\beta}",
    }
)
BEYOND_PDFLATEX = re.compile(
    r"[^ -~À-ÏÑ-Ýß-ïñ-ýÿĆćČčĚěĞğİıŁłŃńŐőŒœŘřŚśŞşŠšŰűŹźŻżŽžµ±×°²³·–—\u2018\u2019“”…†]+"
)
"""All but what pdfLaTeX sets with no package."""

Cell = list[str]
"""Its lines."""


def as_latex(table: Table) -> str:
    """A wide table is set in parts, which repeat the columns that name a row. A long one is continued."""
    caption = latex_text(re.sub(r"^Table [IVX]+\. ", "", table.title))  # LaTeX numbers it
    blocks = [*_tabulars(table)]
    for note in table.notes:
        blocks.append((rf"{{\raggedright {latex_text(note)}\par}}", len(note) // LINE_CHARACTERS + 1))
    lines = [r"% \usepackage{booktabs,graphicx}"]
    for number, own in enumerate(_packed([height for _, height in blocks], FLOAT_LINES)):
        first = rf"\caption{{{caption}}}\label{{tab:{table.name}}}"
        lines += [
            r"\begin{table}",
            r"\centering",
            rf"\addtocounter{{table}}{{-1}}\caption[]{{{caption} (continued)}}" if number else first,
            r"\footnotesize\setlength{\tabcolsep}{3pt}",
            *(blocks[index][0] for index in own),
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def latex_text(text: str) -> str:
    """XeLaTeX and LuaLaTeX get other scripts as they are, and pdfLaTeX their code points."""
    escaped = one_line(text).translate(ESCAPES).replace("--", "-{}-")
    escaped = re.sub(r"(?<![\w}-])-(?=\d)", r"\\ensuremath{-}", escaped)
    return BEYOND_PDFLATEX.sub(
        lambda run: rf"\ifdefined\Umathcode{{}}{run[0]}\else{{}}{code_points(run[0])}\fi{{}}", escaped
    )


def _tabulars(table: Table) -> Iterator[tuple[str, int]]:
    """Each with its height in lines."""
    columns = [_wrapped(table, column) for column in range(len(table.header))]
    widths = [GAP + max(_width(line) for cell in column for line in cell) for column in columns]
    naming = (
        n for n in range(1, MOST_KEYS) if len({tuple(row[:n]) for row in table.rows}) == len(table.rows)
    )
    keys = min(next(naming, MOST_KEYS), len(columns))
    for part in _packed(widths[keys:], LINE_CHARACTERS + GAP - sum(widths[:keys])):
        shown = [*range(keys), *(keys + index for index in part)]
        sides = ["r" if table.is_numeric(column) else "l" for column in shown]
        header, *rows = zip(*(columns[column] for column in shown), strict=True)
        heights, above = [max(map(len, row)) for row in rows], max(map(len, header)) + 2
        for own in _packed(heights, FLOAT_LINES - above):
            lines = [
                # Only a part that cannot be divided further has to shrink.
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{@{{}}{''.join(sides)}@{{}}}}",
                r"\toprule",
                _row(header, sides, "b"),
                r"\midrule",
                *(_row(rows[index], sides, "t") for index in own),
                r"\bottomrule",
                r"\end{tabular}}\par\medskip",
            ]
            yield "\n".join(lines), above + sum(heights[index] for index in own)


def _wrapped(table: Table, column: int) -> list[Cell]:
    """The heading and the cells. A heading wraps to the width of its cells, and a figure never wraps."""

    def lines(text: str, width: int, in_words: bool) -> Cell:
        return textwrap.wrap(one_line(text), width, break_long_words=not in_words) or [""]

    numeric = table.is_numeric(column)
    cells = [lines(row[column], TEXT_CHARACTERS + 4 * numeric, numeric) for row in table.rows]
    longest = max((len(line) for cell in cells for line in cell), default=0)
    return [lines(table.header[column], max(longest, 8), True), *cells]


def _width(line: str) -> float:
    """In the widths of a digit."""
    shown = BEYOND_PDFLATEX.sub(lambda run: code_points(run[0]), line.translate(dict.fromkeys(ESCAPES, "x")))
    return sum(1.4 if one.isupper() else 0.6 if one in " .,il[]()-" else 1 for one in shown)


def _packed(sizes: Iterable[float], room: float) -> list[list[int]]:
    """Consecutive indices, in groups that fit the room."""
    groups: list[list[int]] = [[]]
    used = 0.0
    for index, size in enumerate(sizes):
        if groups[-1] and used + size > room:
            groups.append([])
            used = 0
        groups[-1].append(index)
        used += size
    return groups


def _row(cells: Sequence[Cell], sides: Sequence[str], anchor: str) -> str:
    def cell(lines: Cell, side: str) -> str:
        text = r"\\".join(map(latex_text, lines))
        return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}" if lines[1:] else text

    return " & ".join(map(cell, cells, sides)) + r" \\"
