"""The paper's figures. They are not computed from outcomes, so they stand on no board and have no rank."""

from orbital_bench.analysis.table import Table
from orbital_bench.analysis.tables import ABSENT
from orbital_bench.suite.loader import load_suite, packaged

STATUS = "reported, not reproduced"


def reported() -> Table:
    suite = load_suite(packaged()["orbital"])
    paper = suite.report.published
    assert paper is not None
    rows = tuple(
        (
            f"{model} {variant}",
            *(f"{figures[key]:.2f}" if key in figures else ABSENT for key in ("union", "clean")),
            STATUS,
        )
        for model, variants in paper.accuracies.items()
        for variant, figures in variants.items()
    )
    note = (
        f"Percent, as printed in {paper.source}, at {suite.threat.describe()}. The paper gives no per-trial "
        "outcomes, so these are not ranked, and no board's entries are tested against them."
    )
    return Table("reported", f"{suite.title}: {STATUS}", ("Entry", "Union", "Clean", "Status"), rows, (note,))
