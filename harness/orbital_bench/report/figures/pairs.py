"""Two variants side by side: subject by subject, and trial by trial."""

from collections.abc import Iterator
from operator import attrgetter

import numpy as np

from orbital_bench.analysis.per_trial import transitions
from orbital_bench.analysis.table import stem
from orbital_bench.analysis.tables import counted
from orbital_bench.report.evidence import Evidence, ModelEvidence
from orbital_bench.report.figures.canvas import (
    BLUE,
    GREY,
    VERMILION,
    Plot,
    canvas,
    legend,
    name_ticks,
    strips,
)

DIRECTIONS = {1: ("Rises", BLUE, "-"), -1: ("Falls", VERMILION, "--"), 0: ("Same", GREY, ":")}


def paired_subjects(evidence: Evidence, model: ModelEvidence) -> Iterator[Plot]:
    for of, against in model.pairs:
        seeds = model.shared_seeds(of, against)
        title = f"{model.label(of)} against {model.label(against)}: {model.name}"
        figure, panels = canvas(evidence, title, 2.6, ncols=2)
        entries, rises = {}, []
        for axes, metric in zip(panels, ("clean", "union"), strict=True):
            before = model.scores[against].of_seeds(seeds).subject_scores(attrgetter(metric))
            after = model.scores[of].of_seeds(seeds).subject_scores(attrgetter(metric))
            for old, new in zip(before, after, strict=True):
                label, colour, line = DIRECTIONS[(new > old) - (new < old)]
                ends = [100 * float(old), 100 * float(new)]
                (entries[label],) = axes.plot(ends, line, color=colour, lw=0.8, marker=".")
            (mean,) = axes.plot(100 * np.array([before, after], float).mean(1), "D-", color="black", lw=1.6)
            name_ticks(axes, [name.replace("-", "-\n") for name in (against, of)], room=18)
            axes.set_ylabel(evidence.axis_label(metric))
            rises.append(sum(new > old for old, new in zip(before, after, strict=True)))
        legend(figure, {**dict(sorted(entries.items())), "Mean": mean}, columns=4)
        caption = (
            f"Each line is a subject. From {against} to {of}, clean accuracy rises in {rises[0]} of "
            f"{len(evidence.summary.subjects)} and union accuracy in {rises[1]}."
        )
        if model.variants[of].seeds != model.variants[against].seeds:
            caption += f" It is of the {counted(len(seeds), 'seed')} that both have."
        name = stem("paired", model.name, of, "vs", against)
        yield Plot(name, figure, caption, stem("subjects", model.name))


def margin_shifts(evidence: Evidence, model: ModelEvidence) -> Iterator[Plot]:
    for of, against in model.pairs:
        if not (shifts := model.margin_shifts(of, against)):
            continue
        shares = transitions(model.scores[of], model.scores[against])
        title = f"{model.label(of)} minus {model.label(against)}: {model.name}"
        figure, (axes,) = canvas(evidence, title, 2.6)
        axes.axhline(0, color=GREY, lw=0.6)
        groups = {f"{group}\n{float(share):.1%}": shifts.get(group) for group, share in shares.items()}
        strips(figure, axes, groups)
        axes.set(xlabel="Outcome group (share of trials)", ylabel="Δ worst-case margin (logits)")
        caption = (
            "The change in the lowest logit margin that an attack reached "
            f"({model.diagnosis_facts()['steps']} steps for each rival class). Rescued trials are robust "
            f"only in {of} and lost ones only in {against}, so their signs follow from the grouping. "
            f"{evidence.interval_caveat}"
        )
        yield Plot(stem("margins", model.name, of, "vs", against), figure, caption, "margins")
