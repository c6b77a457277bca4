"""The report's sections, and their tables and figures as a page and as files."""

import base64
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined

from orbital_bench.analysis.findings import threat_in_words
from orbital_bench.analysis.hardware import hardware_tables
from orbital_bench.analysis.recordings import by_day
from orbital_bench.analysis.scores import FULL
from orbital_bench.analysis.shortlist import shortlist_table
from orbital_bench.analysis.table import Table, stem
from orbital_bench.analysis.tables import counted, result_tables
from orbital_bench.report import tables
from orbital_bench.report.answer import answer_of, in_plain_words
from orbital_bench.report.evidence import Evidence, Examination, ModelEvidence
from orbital_bench.report.figures import compression, curves, pairs, precision, robustness
from orbital_bench.report.figures.canvas import Plot, house_style
from orbital_bench.report.figures.faults import fault_losses
from orbital_bench.report.figures.sensitivity import listening
from orbital_bench.report.formats import as_csv, as_html, as_links, as_markdown
from orbital_bench.report.latex import as_latex
from orbital_bench.report.methods import methods
from orbital_bench.report.published import published_tables
from orbital_bench.report.terms import Glossary
from orbital_bench.study.folder import REPORT_FILES

Drawing = Callable[[Evidence, ModelEvidence], Iterator[Plot]]
QUESTIONS = {
    "Answer": "What should ship?",
    "Trade-off": "What does a smaller decoder lose?",
    "All variants": "How did each do against each attack?",
    "Comparisons": "Are the differences more than chance?",
    "Trial by trial": "Which trials changed?",
    "Robustness": "What is proved, and how small a change flips a decision?",
    "Everyday faults": "What do loose electrodes and noise cost?",
    "What it listens to": "Which bands, times and electrodes matter?",
    "Hardware": "What does it cost on a device?",
    "Recordings": "What was read, and what was left out?",
    "Published figures": "How do these compare with the paper's?",
}


@dataclass(frozen=True)
class Section:
    title: str
    question: str
    """What it answers, which shows while it is folded."""
    plots: list[Plot]
    tables: list[Table]
    remarks: list[str]
    """What the section lacks, and why."""


Named = TypeVar("Named", Plot, Table)
FIGURE_FORMATS, TABLE_FORMATS = {"PDF": "pdf", "SVG": "svg"}, {"LaTeX": "tex", "CSV": "csv", "Markdown": "md"}


def render(evidence: Evidence) -> tuple[str, dict[str, bytes]]:
    """The page, and the content of each figure's and table's files by their relative paths."""
    summary, files = evidence.summary, dict[str, bytes]()
    with house_style():
        first, *parts = every = sections(evidence)
        for plot in (plot for section in every for plot in section.plots):
            files |= {f"figures/{plot.name}.{suffix}": content for suffix, content in plot.rendered().items()}
    # A CSV has no title to say so.
    labels = {"Data": "simulated" * summary.simulated, "Run": (evidence.state or "").removesuffix(" run")}
    for table in (table for section in every for table in section.tables):
        texts = {
            "csv": as_csv(_with_columns(table, labels)),
            "md": as_markdown(table),
            "tex": as_latex(table),
        }
        files |= {f"tables/{table.name}.{suffix}": text.encode() for suffix, text in texts.items()}

    def links(folder: str, name: str | None, formats: dict[str, str]) -> dict[str, str]:
        paths = {label: f"{folder}/{name}.{suffix}" for label, suffix in formats.items()}
        return {label: REPORT_FILES + path for label, path in paths.items() if path in files}

    environment = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    page = environment.get_template("page.html.jinja").render(
        evidence=evidence,
        summary=summary,
        threat=threat_in_words(summary),
        answer=answer_of(evidence),
        plain=in_plain_words(summary),
        plugins=sorted({one for one in summary.provenance["plugins"].values() if one.endswith(".py")}),
        first=first,
        sections=parts,
        methods=methods(evidence),
        provenance=tables.provenance(evidence),
        suite=json.dumps(evidence.suite, indent=1, ensure_ascii=False),
        glossary=Glossary(),
        as_html=lambda table: as_html(table, links("tables", table.name, TABLE_FORMATS)),
        files_of=lambda plot: as_links(
            links("figures", plot.name, FIGURE_FORMATS)
            | links("tables", plot.table, {"LaTeX table": "tex", "CSV": "csv"})
        ),
        counted=counted,
        image=lambda plot: base64.b64encode(files[f"figures/{plot.name}.svg"]).decode(),
    )
    return page, files


def sections(evidence: Evidence) -> list[Section]:
    """The first is the answer's own. In each, the recommended model comes first."""
    summary, results = evidence.summary, result_tables(evidence.summary)
    models = sorted(evidence.models, key=lambda model: model.name != summary.recommendation.model)
    taken: set[tuple[type, str]] = set()

    def named(*names: str) -> list[Table]:
        return [table for name in names for table in results if table.name == name]

    def each(*makers: Callable[[Evidence, ModelEvidence], Table]) -> list[Table]:
        return [make(evidence, model) for model in models for make in makers]

    def distinct(one: Named) -> Named:
        """Users' names can meet in one stem, and some file systems ignore case."""
        if (type(one), one.name.lower()) in taken:
            one = replace(one, name=stem(one.name, one.title if isinstance(one, Table) else one.caption))
        taken.add((type(one), one.name.lower()))
        return one

    def section(title: str, drawings: list[Drawing], found: list[Table], *remarks: str | None) -> Section:
        plots = [distinct(plot) for model in models for draw in drawings for plot in draw(evidence, model)]
        mark = f" ({evidence.state})" * bool(evidence.state)
        kept = [distinct(replace(table, title=table.title + mark)) for table in found if table.rows]
        return Section(title, QUESTIONS[title], plots, kept, list(filter(None, remarks)) if models else [])

    undiagnosed = _undiagnosed(evidence)
    uncertified = ", ".join(
        model.name for model in evidence.models if all(v.certified is None for v in model.contenders)
    )
    recordings = [by_day(summary.recordings, summary.simulated)] if summary.recordings else []
    unmeasured = "Latency and energy were not measured. Fewer MACs need not lower either."
    parts = [
        section("Trade-off", [compression.trade_off], named("points")),
        section(
            "All variants",
            [],
            named(*(stem(kind, one.name) for one in models for kind in ("confirmation", "screening"))),
        ),
        section(
            "Comparisons",
            [compression.recovery_gain, pairs.paired_subjects],
            named("comparisons") + each(tables.subjects),
        ),
        section(
            "Trial by trial",
            [pairs.margin_shifts, compression.gradients],
            [tables.outcome_groups(evidence), tables.margins(evidence), *each(tables.gradients)],
            undiagnosed and f"No margins or gradients {undiagnosed}.",
        ),
        section(
            "Robustness",
            [robustness.bracket, curves.radius_curves, curves.stored_curves, robustness.example_trial],
            each(tables.radii, tables.attack_shares),
            uncertified and f"Nothing of {uncertified} is certified, so its union is only an upper bound.",
            _unexamined(evidence, "radii", "radius curves"),
        ),
        section(
            "Everyday faults",
            [lambda evidence, model: fault_losses(evidence, model, model.examined("faults"))],
            [table for model in models for table in tables.faults(evidence, model)],
            _unexamined(evidence, "faults", "faults"),
        ),
        section(
            "What it listens to",
            [lambda evidence, model: listening(evidence, model, model.examined("sensitivity"))],
            [table for model in models for table in tables.listening(evidence, model)],
            _unexamined(evidence, "sensitivity", "sensitivities"),
        ),
        section(
            "Hardware",
            [precision.precision_costs],
            hardware_tables(summary),
            None if summary.hardware else unmeasured,
        ),
        section("Recordings", [], recordings),
        section("Published figures", [], published_tables(evidence)),
    ]
    first = section("Answer", [], [shortlist_table(summary)])
    first.plots.extend(filter(None, [robustness.overview(evidence)]))
    return [first, *(part for part in parts if part.plots or part.tables or part.remarks)]


def _undiagnosed(evidence: Evidence) -> str | None:
    """The end of a sentence, if some diagnostics are missing."""
    if evidence.threat.universal:
        return "are shown: they come from attacking each trial alone, which a universal threat does not allow"
    if not evidence.settings.diagnostics:
        return "were measured, since the suite turns report.diagnostics off"
    lacking = []
    for model in evidence.models:
        shown = dict.fromkeys(chain([variant.name for variant in model.contenders], *model.pairs))
        lacking += [f"{model.name} {name}" for name in shown if name not in model.diagnoses]
    add_pair = "list the pair under report.pairs, and run the suite again"
    remedy = "resume the run" if evidence.unfinished else add_pair
    return f"are there for {', '.join(lacking)}; {remedy}" if lacking else None


def _unexamined(evidence: Evidence, part: Examination, what: str) -> str | None:
    """Why some are missing. A run of an earlier release was never asked for them."""
    settings = evidence.settings
    if part == "radii" and evidence.threat.universal:
        return f"No {what} are shown: under a universal threat, no trial has a radius of its own."
    asked = "examine" in evidence.suite["report"]
    if (asked or part == "radii") and not settings.asks_for(part):
        key = "diagnostics" if getattr(settings.examine, part) is None else f"examine.{part}"
        return f"No {what} were measured, since the suite turns report.{key} off."
    if asked and part == "faults" and not evidence.suite["faults"]:
        return "The suite lists no faults."
    lacking = [
        f"{model.name} {name}"
        for model in evidence.models
        for name in dict.fromkeys([FULL, *(point.name for point in model.points.values() if point.name)])
        if asked and name not in model.examined(part)
    ]
    return f"No {what} are there for {', '.join(lacking)}; run the suite again." if lacking else None


def _with_columns(table: Table, cells: dict[str, str]) -> Table:
    """A further column for each cell that is not empty, by its heading."""
    more = {heading: cell for heading, cell in cells.items() if cell}
    return replace(table, header=(*table.header, *more), rows=[(*row, *more.values()) for row in table.rows])
