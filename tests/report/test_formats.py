import csv
import io
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from orbital_bench.analysis.table import Compound, Table, stem
from orbital_bench.report.formats import as_csv, as_html, as_markdown
from orbital_bench.report.latex import as_latex

NAMES = ("<script>alert(1)</script>", "=1+1", "a_b & 5%", "[x](y) | *z* `c`", r"\input{x} ^~$#", "- 1. é")
NAMES += ("模型 Ж-β þ ą",)
TABLE = Table(
    "names",
    "Table I. <b>a_b</b> & 5%",
    ("Name", "Δ ↓"),
    tuple((name, "-1.50") for name in NAMES),
    (*NAMES, "ℓ∞ ≤ 0.005 ≈ 0.1 µV ± 2 × 3"),
)
TEXTS = [TABLE.title, *TABLE.header, *(cell for row in TABLE.rows for cell in row), *TABLE.notes]


def texts_of(html):
    texts, parser = [], HTMLParser()
    parser.handle_data = texts.append
    parser.feed(html)
    return [text for text in texts if text.strip()]


def test_html_keeps_names_as_text():
    assert texts_of(as_html(TABLE)) == TEXTS


def test_markdown_keeps_names_as_text():
    renderer = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    assert texts_of(renderer.render(as_markdown(TABLE))) == TEXTS


def test_csv_holds_no_formula_and_keeps_numbers():
    header, *rows = csv.reader(io.StringIO(as_csv(TABLE)))
    assert tuple(header) == TABLE.header
    assert [name for name, _ in rows] == [NAMES[0], "'=1+1", *NAMES[2:5], "'- 1. é", NAMES[6]]
    assert {number for _, number in rows} == {"-1.50"}


def test_a_csv_cell_holds_one_number():
    between = Compound("[-1.5, +2]", {"low": "-1.5", "high": "+2"})
    rows = [("1,000", "12,345", between, "1,000"), ("b", "–", "–", "c")]
    assert as_csv(Table("t", "T", ("Name", "Size", "Range", "Other"), rows)).splitlines() == [
        "Name,Size,Range low,Range high,Other",
        '"1,000",12345,-1.5,2,"1,000"',
        "b,,,,c",
    ]


def test_a_stem_keeps_a_plain_name_and_tells_the_others_apart():
    assert stem("paired", "eegnet_2", "S25-TRADES") == "paired-eegnet_2-S25-TRADES"
    stems = {stem(name) for name in (*NAMES, "模型", "模", "a b", "a-b", "../a/b", "x" * 300, "x" * 301)}
    assert len(stems) == len(NAMES) + 7
    assert all(re.fullmatch(r"\w[\w-]{0,50}", one, re.ASCII) for one in stems)


def test_a_wide_long_table_is_divided_in_latex_and_loses_no_cell():
    rows = [(f"S{row}", *(f"{row}.{column:02}" for column in range(14))) for row in range(70)]
    latex = as_latex(Table("t", "T", ("Variant", *["Certified"] * 14), rows))
    lines = [line.removesuffix(r" \\").split(" & ") for line in latex.splitlines() if line.startswith("S")]
    found = [(name, cell) for name, *cells in lines for cell in cells]
    assert sorted(found) == sorted((name, cell) for name, *cells in rows for cell in cells)
    assert max(map(len, lines)) <= 6
    assert max(part.count("\nS") for part in latex.split(r"\begin{table}")) < 54
    assert latex.count(r"\label") == 1


def test_latex_keeps_names_as_text():
    latex = as_latex(TABLE)
    assert r"a\_b \& 5\% & \ensuremath{-}1.50 \\" in latex
    assert r"\textbackslash{}input\{x\} \textasciicircum{}\textasciitilde{}\$\#" in latex
    assert r"\ifdefined\Umathcode{}模型\else{}U+6A21.578B\fi{}" in latex
    assert "\n{[}x{]}(y)" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex on PATH")
def test_latex_compiles(tmp_path):
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{as_latex(TABLE)}\\end{{document}}", encoding="utf-8")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")


def test_the_table_shows_in_a_browser(tmp_path, visit):
    (tmp_path / "page.html").write_text(f'<meta charset="utf-8">{as_html(TABLE)}', encoding="utf-8")
    assert visit(tmp_path / "page.html").locator("td.text").all_inner_texts() == list(NAMES)
