import csv
import io
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from orbital_bench.analysis.table import Table
from orbital_bench.report.formats import as_csv, as_html, as_latex, as_markdown

NAMES = ("<script>alert(1)</script>", "=1+1", "a_b & 5%", "[x](y) | *z* `c`", r"\input{x} ^~$#", "- 1. é")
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
    assert [name for name, _ in rows] == [NAMES[0], "'=1+1", *NAMES[2:5], "'- 1. é"]
    assert {number for _, number in rows} == {"-1.50"}


def test_latex_keeps_names_as_text():
    latex = as_latex(TABLE)
    assert r"a\_b \& 5\% & \ensuremath{-}1.50 \\" in latex
    assert r"\textbackslash{}input\{x\} \textasciicircum{}\textasciitilde{}\$\#" in latex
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
