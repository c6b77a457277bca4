"""A variant's radii, faults and sensitivity in a sentence each, for the terminal and the report's answer."""

from collections.abc import Iterator

import numpy as np

from orbital_bench.analysis.fault_tables import sentence
from orbital_bench.analysis.scores import FULL
from orbital_bench.analysis.summary import Summary, VariantSummary
from orbital_bench.analysis.tables import counted
from orbital_bench.robustness.threat import Threat


def findings(summary: Summary, variant: VariantSummary) -> Iterator[tuple[str, str]]:
    """Each a heading and its text."""
    if (radii := variant.radii) and radii.median_breaking is not None:
        text = f"Half of its correct decisions flip within {radius_in_words(summary, radii.median_breaking)}"
        if radii.median_safe:
            text += (
                f", and half are proved to hold up to {radii.median_safe / radii.median_breaking:.0%} of that"
            )
        yield "Radius", f"{text}.{' The search is doubtful, so less may do.' * radii.doubtful}"
    if variant.faults:
        yield (
            "Faults",
            sentence(variant.faults) + " That is plain accuracy, not balanced." * summary.unequal_classes,
        )
    if variant.sensitivity and variant.sensitivity.leans:
        yield "Outside the band", variant.sensitivity.statement


def finding_lines(summary: Summary) -> Iterator[str]:
    """Of each model's Full and the recommended variant. The report has the others."""
    for variant in summary.variants:
        shown = variant.name == FULL or variant is summary.recommended
        if shown and (found := [text for _, text in findings(summary, variant)]):
            yield f"{variant.model} {variant.name}{' (flagged)' * (not variant.sound)}: {' '.join(found)}"
    if any(variant.examined for variant in summary.variants):
        yield from seeds_caveat(summary)


def seeds_caveat(summary: Summary) -> list[str]:
    suite = summary.provenance["suite"]
    used, seeds = suite["report"].get("examine", {}).get("seeds"), len(suite["seeds"])
    if used is None or used >= seeds:
        return []
    return [
        f"Radii, faults and sensitivity are of the first {counted(used, 'seed')} of {seeds}, so their clean "
        "and union accuracies can differ from Table I's; `report.examine.seeds` asks for more."
    ]


def threat_in_words(summary: Summary) -> str:
    """With its radius in microvolts, where that is known."""
    if (scale := summary.radius_microvolts) is None or scale == 1:
        return summary.threat
    eps = Threat.model_validate(summary.provenance["suite"]["threat"]).eps
    return f"{summary.threat} (about {two_digits(scale * eps)} µV)"


def radius_in_words(summary: Summary, radius: float) -> str:
    words, scale = f"{radius:.3g} {summary.radius_unit}", summary.radius_microvolts
    return words if scale is None or scale == 1 else f"{words} (about {two_digits(radius * scale)} µV)"


def two_digits(value: float) -> str:
    return np.format_float_positional(value, precision=2, fractional=False, trim="-")
