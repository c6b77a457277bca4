import re
import shutil
import subprocess
import sys
from itertools import combinations
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from orbital_bench.analysis.table import stem
from orbital_bench.cli.report import command
from orbital_bench.errors import InputError
from orbital_bench.report.build import write_report
from orbital_bench.report.evidence import Evidence
from orbital_bench.report.figures.canvas import house_style
from orbital_bench.report.figures.compression import trade_off
from orbital_bench.report.figures.pairs import paired_subjects
from orbital_bench.report.page import render, sections
from orbital_bench.report.tables import subjects
from orbital_bench.study.folder import log_name
from orbital_bench.suite.reporting import Pair
from tests.browser import DESKTOP, PHONE
from tests.report.runs import add_measurements, invent_run, one_model, steady
from tests.report.test_verdict import put

MODEL = "<script>a_b & 5% $x^$ 脑"
TITLE = "<script>alert(1)</script>"
LINKS = "one => [...one.querySelectorAll('a')].map(link => link.getAttribute('href'))"
STEM = stem(MODEL)
FIGURES = {
    f"{kind}-{STEM}" for kind in ("trade-off", "recovery-gain", "gradients", "bracket", "radius", "example")
}
FIGURES |= {f"{kind}-{STEM}-S40-TRADES-vs-Full" for kind in ("paired", "margins")}
FIGURES |= {"overview", f"precision-{STEM}-invented-folded"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Reported by a process of its own, which must not load torch."""
    comparisons = [{"name": "=1+1", "of": "S25-TRADES", "against": "Full"}]
    study = one_model(MODEL, widths=[10, 25, 40, 50, 60], comparisons=comparisons)
    run = invent_run(tmp_path_factory.mktemp("run"), study | {"title": TITLE}, _best_at_40, radii=True)
    latencies = {(name, "fp16"): 0.17 for name in ("Full", "S25-TRADES", "S50-TRADES")}
    add_measurements(run, MODEL, latencies | {("S25-TRADES", "int8"): 0.34}, watts=14)
    script = (
        "import sys; from orbital_bench.cli.main import main; main(standalone_mode=False); "
        "assert not {'torch', 'mne', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", script, "report", run.path], check=True)
    return run


def _best_at_40(variant, stage, subject):
    correct, robust = steady(variant, stage, subject)
    return correct, robust + (variant.name == "S40-TRADES")


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_the_page_opens_with_the_answer_offline(run, visit, tmp_path, width):
    page = visit(shutil.copy(run.path / "report.html", tmp_path / "alone.html"), width)
    assert page.locator("h1").inner_text() == TITLE
    assert page.locator("h2").first.inner_text().endswith(f"The best choice is {MODEL} S40-TRADES")
    assert page.locator("script").count() == 0
    assert page.locator(".banner").all_inner_texts()[0].startswith("Simulated data.")
    assert "Partial" not in page.locator("header").inner_text()
    assert "about 0.05 µV" in page.locator("header").inner_text()
    assert page.eval_on_selector_all("img", "all => all.filter(img => img.naturalWidth).length") == len(
        FIGURES
    )
    assert all("simulated data" in title for title in page.locator(".table figcaption").all_text_contents())
    assert "pgd (steps 100, restarts 10" in page.locator("#methods").text_content()
    assert run.manifest.provenance["data_sha256"] in page.locator("#provenance").text_content()
    for part in ".answer h2", ".answer .command", ".answer img":
        box = page.locator(part).bounding_box()
        assert box["y"] + box["height"] / 2 < 800, f"{part} is not on the first screen"
    assert page.locator(".command").inner_text() == "orbital-bench export . S40-TRADES --subject 1"


def test_the_page_explains_links_and_suits_a_phone_the_dark_and_paper(run, visit):
    page = visit(run.path / "report.html", PHONE)
    text = page.locator("main").text_content()
    for term in "Union", "Screening", "Holm":
        first, explained = text.lower().index(term.lower()), text.index(f"{term}: ")
        assert explained - first < 700, term
    for figure in page.eval_on_selector_all("figure", f"all => all.map({LINKS})"):
        suffixes = {Path(link).suffix for link in figure}
        assert {".pdf", ".svg"} <= suffixes or {".tex", ".csv"} <= suffixes
        assert all((run.path / link).is_file() for link in figure)

    page.get_by_text("All variants").click()
    table = page.locator(f"#confirmation-{STEM} .scroll")
    before = table.locator("td").first.bounding_box()["x"]
    assert table.evaluate("one => (one.scrollLeft = 999, one.scrollLeft)") > 100
    assert table.locator("td").first.bounding_box()["x"] == pytest.approx(before, abs=1)

    paper = "getComputedStyle(document.body).backgroundColor"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(paper) == "rgb(20, 20, 20)"
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 800})  # A4 within its margins
    assert page.evaluate(paper) == "rgb(255, 255, 255)"
    assert page.eval_on_selector_all("table", "all => all.every(one => one.checkVisibility())")
    assert max(page.eval_on_selector_all("table", "all => all.map(one => one.offsetWidth)")) <= 680


def test_no_hardware_column_is_hidden_on_a_desktop(run, visit):
    page = visit(run.path / "report.html")
    page.locator("summary", has_text="Hardware").click()
    tables = page.locator(".scroll", has_text="Graph")
    assert tables.evaluate_all("all => all.map(one => one.scrollWidth - one.clientWidth)") == [0, 0, 0]


def test_every_figure_and_table_is_saved(run):
    figures, tables = run.path / "report" / "figures", run.path / "report" / "tables"
    assert {path.name for path in figures.iterdir()} == {f"{n}.{s}" for n in FIGURES for s in ("pdf", "svg")}
    assert not any(b"/Type3" in path.read_bytes() for path in figures.glob("*.pdf"))
    for path in tables.glob("*.csv"):
        assert set(pd.read_csv(path)["Data"]) == {"simulated"}
        assert all("simulated data" in path.with_suffix(s).read_text("utf-8") for s in (".md", ".tex"))
    assert pd.read_csv(tables / "comparisons.csv").iloc[0].tolist()[:4] == [MODEL, "'=1+1", "union", 2.5]
    groups = pd.read_csv(tables / "outcome-groups.csv").set_index("Pair")
    assert groups.loc["S25-TRADES vs. Full"].tolist()[1:6] == [44, 2.5, 0, 53.5, 2.5]
    assert pd.read_csv(tables / f"attack-shares-{STEM}.csv").iloc[0].tolist()[:4] == ["Full", 38, 0, 2]
    assert pd.read_csv(tables / f"radii-{STEM}.csv").iloc[0][["At 0.005", "At 0.005 proved"]].tolist() == [
        44,
        39,
    ]
    for path in tables.glob("*.csv"):
        words = pd.read_csv(path).select_dtypes(exclude="number").drop(columns="Widths", errors="ignore")
        assert not [cell for cell in words.to_numpy().flat if re.match(r"[\[+-]*\d|–", str(cell))], path.name


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex on PATH")
def test_the_tables_and_figures_compile_in_a_paper(run, tmp_path):
    shutil.copytree(run.path / "report", tmp_path, dirs_exist_ok=True)
    parts = [rf"\input{{tables/{path.name}}}\clearpage" for path in tmp_path.glob("tables/*.tex")]
    parts += [rf"\includegraphics{{figures/{name}}}\par" for name in FIGURES]
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n".join([preamble, *parts, r"\end{document}"]))
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")
    assert b"Overfull" not in done.stdout


def checked_sections(run):
    """The sections, once every figure proves labelled and free of overlaps."""
    with house_style():
        parts = {section.title: section for section in sections(Evidence.of(run))}
        for plot in (plot for section in parts.values() for plot in section.plots):
            assert "simulated data" in plot.figure.get_suptitle()
            assert_nothing_overlaps(plot)
    return parts


def assert_nothing_overlaps(plot):
    canvas = FigureCanvasAgg(plot.figure)
    renderer, drawn = canvas.get_renderer(), {}
    renderer.draw_text = lambda *_, mtext=None, **__: drawn.setdefault(mtext)
    canvas.draw()
    # The lines of a longer text are drawn without their owner.
    texts = {
        *drawn,
        *plot.figure.texts,
        *(t for axes in plot.figure.axes for t in axes.get_xticklabels() if "\n" in t.get_text()),
    }
    boxes = [
        (text.get_text(), Text.get_window_extent(text))
        for text in texts
        if text and text.get_rotation() != 45
    ]
    assert len(boxes) > 5
    for text, box in boxes:
        assert all(plot.figure.bbox.contains(*corner) for corner in box.corners()), (plot.name, text)
    for (text, box), (other, other_box) in combinations(boxes, 2):
        assert not box.fully_overlaps(other_box), (plot.name, text, other)


def test_no_text_in_a_figure_overlaps(run):
    assert {plot.name for part in checked_sections(run).values() for plot in part.plots} == FIGURES


def test_a_bare_run_says_what_it_lacks(tmp_path):
    bare = {"dataset.subjects": [1], "recovery.objectives": ["trades"], "report.diagnostics": False}
    parts = checked_sections(invent_run(tmp_path, one_model(widths=[50]) | bare, certified=False, radii=None))
    gain, beyond, _ = parts["Comparisons"].plots
    assert "over re-estimated batch norm" in beyond.caption
    assert "over no recovery" in gain.caption
    assert gain.caption.endswith("One subject gives no interval.")
    assert parts["Robustness"].plots == []
    assert "Nothing of eegnet is certified" in parts["Robustness"].remarks[0]
    assert "report.diagnostics" in parts["Robustness"].remarks[1]
    assert parts["Hardware"].remarks[0].startswith("Latency and energy were not measured.")


def test_a_constant_decoder_is_marked_wherever_it_looks_robust(tmp_path):
    def counts(variant, stage, subject):
        return (100, 100) if variant.target == 50 else steady(variant, stage, subject)

    parts = checked_sections(
        invent_run(tmp_path, one_model() | {"dataset.subjects": [1, 2]}, counts, radii=True)
    )
    figures = {plot.name: plot.figure for part in parts.values() for plot in part.plots}
    for kind in ("trade-off", "recovery-gain", "gradients", "bracket", "radius"):
        assert any("flagged" in text.get_text() for text in figures[f"{kind}-eegnet"].findobj(Text)), kind
    name, *_, at_the_threat, _, _ = parts["Robustness"].tables[0].rows[-1]
    assert (name, at_the_threat) == ("S50-TRADES (flagged)", "50.00 (45.00)")
    assert parts["Comparisons"].plots[0].caption.endswith("Student's t over subjects.")


def test_a_break_that_the_union_missed_is_reported(tmp_path):
    run = invent_run(tmp_path, one_model(widths=[0]) | {"dataset.subjects": [1]})
    key = run.manifest.tasks["diagnose/eegnet/Full/1/1"]
    diagnosis = run.store.read(key)
    diagnosis.arrays["margins"][:3] = -1
    run.store.write(key, diagnosis)
    trials = next(section for section in sections(Evidence.of(run)) if section.title == "Trial by trial")
    assert trials.tables[1].notes[-1].startswith("eegnet Full has a negative margin on 3 of 200 trials")


@pytest.mark.parametrize(
    "done", [(), ("trials", "split", "decoder", "screen/eegnet/S25-raw", "confirm/eegnet/S25-raw")]
)
def test_an_unfinished_run_is_marked_partial(tmp_path, visit, done):
    run = invent_run(tmp_path, one_model(), unfinished=lambda task: not task.startswith(done))
    page = visit(write_report(run), PHONE)
    assert "Partial run." in page.locator("header").inner_text()
    assert page.locator("h2").first.inner_text() == "No recommendation yet"
    titles = page.locator(".table figcaption").all_text_contents()
    assert len(titles) == 3 * bool(done)
    assert all(title.endswith("(partial run)") for title in titles)
    assert all(set(pd.read_csv(path)["Run"]) == {"partial"} for path in tmp_path.glob("report/tables/*.csv"))


def test_a_failed_run_is_not_passed_off_as_unfinished(tmp_path):
    run, task = invent_run(tmp_path, one_model(), unfinished=lambda task: True), "decoder/eegnet/Full/1/1"
    assert "failed" not in write_report(run).read_text("utf-8")
    log = log_name(task, run.manifest.tasks[task])
    (tmp_path / "logs").mkdir()
    (tmp_path / log).write_text("Traceback")
    page = write_report(run).read_text("utf-8")
    assert "No recommendation: the run failed" in page
    assert f'<a href="{log}">{task}</a>' in page


def test_a_pair_of_unequal_seeds_has_the_same_numbers_in_its_table_and_its_figure(tmp_path):
    overrides = one_model(widths=[25]) | {"dataset.subjects": [1], "seeds": [1, 2]}
    overrides["models"]["eegnet"]["qat"] = {"widths": [25]}
    run = invent_run(tmp_path, overrides, lambda *_: (160, 120))
    put(run, "confirm/eegnet/S25-TRADES/1/2", 100, 100)
    evidence = Evidence.of(run, [Pair(of="S25-TRADES-QAT", against="S25-TRADES")])
    table = subjects(evidence, evidence.models[0])
    cells = dict(zip(table.header, table.rows[0], strict=True))
    assert (cells["S25-TRADES clean"], cells["S25-TRADES clean (1 seed)"]) == ("65.00", "80.00")
    *_, plot = paired_subjects(evidence, evidence.models[0])
    assert plot.figure.axes[0].lines[0].get_ydata().tolist() == [80, 80]


def test_declared_variants_of_one_size_and_score_keep_their_names_apart(tmp_path):
    sweep = {"from": "Full", "steps": [{"compress": "magnitude", "by": 50}, {"train": "trades"}]}
    variants = {"Half-of-a-long-name": sweep | {"sweep": {"beta": list(range(1, 8))}}}
    evidence = Evidence.of(
        invent_run(tmp_path, one_model(widths=None, variants=variants) | {"dataset.subjects": [1]})
    )
    with house_style():
        assert_nothing_overlaps(*trade_off(evidence, evidence.models[0]))


def test_a_report_is_redrawn_only_when_something_changed(tmp_path):
    run = invent_run(tmp_path, one_model(), unfinished=lambda task: "S25-raw" not in task)
    write_report(run)

    def redrawn():
        with mock.patch("orbital_bench.report.page.render", wraps=render) as drawing:
            write_report(run)
        return drawing.called

    assert not redrawn()
    (tmp_path / "report" / "tables" / "confirmation-eegnet.md").unlink()
    assert redrawn()
    add_measurements(run, "eegnet", {})
    assert redrawn()
    run.store.path(run.manifest.tasks["confirm/eegnet/S25-raw/1/1"]).unlink()
    assert redrawn()
    assert not (tmp_path / "report" / "tables").exists()


def test_any_pair_can_be_asked_for_while_the_run_goes_on(tmp_path):
    run = invent_run(tmp_path, one_model(), unfinished=lambda task: "-raw" not in task)
    with run.locked():
        result = CliRunner().invoke(
            command, [str(tmp_path), "--pair", "S50-raw", "S25-raw"], catch_exceptions=False
        )
    assert result.output.strip() == str(tmp_path / "report.html")
    (row,) = pd.read_csv(tmp_path / "report" / "tables" / "outcome-groups.csv").to_dict("records")
    assert (row["Pair"], row["Lost"], row["Δ union"]) == ("S50-raw vs. S25-raw", 15, -15)


def test_a_folder_that_is_no_run_is_refused_and_left_alone(tmp_path):
    (tmp_path / "report").mkdir()
    with pytest.raises(InputError, match="not a run's folder"):
        CliRunner().invoke(command, [str(tmp_path)], catch_exceptions=False)
    assert [path.name for path in tmp_path.iterdir()] == ["report"]
