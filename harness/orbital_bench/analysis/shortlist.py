"""The few variants that a first look needs."""

from orbital_bench.analysis.budget import KB
from orbital_bench.analysis.scores import FULL
from orbital_bench.analysis.summary import Summary, VariantSummary
from orbital_bench.analysis.table import Compound, Table
from orbital_bench.analysis.tables import ABSENT, accuracy_cells, percent, titled

ROWS = 5


def shortlist(summary: Summary) -> list[VariantSummary]:
    """The recommended variant, its Full, the most robust other on screening, and the other Fulls.

    No test result decides who is on it.
    """
    screened = {one: one.screening for one in summary.variants if one.screening}
    ranked = sorted(screened, key=lambda one: (bool(one.barred_by_screening), -screened[one].robust))
    fulls = sorted((one for one in screened if one.name == FULL), key=lambda one: -screened[one].clean)
    chosen = summary.recommended
    first = [chosen, summary.variant(chosen.model, FULL)] if chosen else fulls[:1]
    others = [one for one in ranked if one not in first]
    return list(dict.fromkeys([*first, *others[:1], *fulls, *others]))[:ROWS]


def label(summary: Summary, one: VariantSummary) -> str:
    marks = ["flagged"] * (not one.sound) + ["outside budget"] * bool(one.outside_budget)
    name = f"{one.model} {one.name}" if len(summary.models) > 1 else one.name
    return Compound(f"{name} ({', '.join(marks)})", {"": name, "marks": ", ".join(marks)}) if marks else name


def shortlist_table(summary: Summary) -> Table:
    variants = shortlist(summary)
    counts = list(map(summary.counts, variants))
    sizes = ("M instr./s", "RAM, KB") if any(counts) else ("Parameters",)

    def of_kind(*cells: str) -> list[str]:
        """A CSV has no title to say that they are balanced."""
        return [Compound(cell, {summary.kind.strip(): cell}) for cell in cells]

    rows = []
    for one, own in zip(variants, counts, strict=True):
        cost = (f"{own.per_second / 1e6:.2f}", f"{own.ram / KB:.1f}") if own else (ABSENT, ABSENT)
        size = cost if any(counts) else (f"{one.parameters:,}",)
        rows.append((label(summary, one), *of_kind(*accuracy_cells(summary.deciding(one))), *size))
    if variants:
        # No attack moves it, which is as good as a proof.
        constant = percent(summary.deciding(variants[0]).constant)
        rows.append(("A constant answer", *of_kind(constant, constant, constant), *[ABSENT] * len(sizes)))
    title = f"{len(variants)} of {len(summary.variants)} variants, in % {summary.kind}accuracy on test trials"
    notes = ["Clean: with no attack. Union: after every attack. Certified: proved safe."]
    notes += [f"Instructions and RAM are counted on {one.place}." for one in counts if one][:1]
    header = ("Decoder", "Clean", "Union", "Certified", *sizes)
    return Table("shortlist", titled(title, summary.simulated), header, rows, notes)
