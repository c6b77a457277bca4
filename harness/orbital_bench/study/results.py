"""From a run's store alone to its summary and its per-trial outcomes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from statistics import median
from typing import Any, Self

from orbital_bench.analysis.comparisons import Comparison, comparison_family, tested_family
from orbital_bench.analysis.measurements import Emulation, Measurement, costs
from orbital_bench.analysis.recommendation import Recommendation
from orbital_bench.analysis.scores import FULL, Finished, Scores, Sized, Variant, named_from
from orbital_bench.analysis.screening import Unscreened, barring_flags, on_matched_seeds
from orbital_bench.analysis.selection import (
    COUNTS_TIE,
    INSTRUCTIONS,
    Candidate,
    Selection,
    Tolerances,
    select,
)
from orbital_bench.analysis.summary import (
    ComparisonSummary,
    Confirmed,
    Point,
    Screening,
    Summary,
    VariantSummary,
)
from orbital_bench.analysis.tables import notes_of
from orbital_bench.analysis.trial_table import write_outcomes
from orbital_bench.data.inventory import Inventory
from orbital_bench.data.look_ahead import LookAhead
from orbital_bench.files import write_text
from orbital_bench.study import recordings
from orbital_bench.study.examinations import Examinations
from orbital_bench.study.folder import OUTCOMES, SUMMARY, RunFolder
from orbital_bench.study.measuring.hardware import emulations, measurements, not_emulated
from orbital_bench.study.planning.profiling import profiled
from orbital_bench.study.recommending import (
    excesses,
    instructions,
    recommendation,
    screening_sees_test_trials,
)

CLEAN, UNION, CERTIFIED = attrgetter("clean"), attrgetter("union"), attrgetter("certified")


def finished_variants(run: RunFolder, variants: Iterable[Variant]) -> list[Finished]:
    found = []
    for variant in variants:
        test, screen = run.scores(variant), run.scores(variant, "screen")
        if test and (screen or not run.planned_seeds("screen", variant)):
            facts = [
                run.read("decoder", variant.model, variant.name, subject, seed).facts
                for subject in test.outcomes
                for seed in variant.seeds
            ]
            size = {key: max(one["size"][key] for one in facts) for key in ("parameters", "macs")}
            kept = [one["layout"]["channels"] for one in facts]
            size |= {"electrodes": max(map(len, kept)), "channels": tuple(dict.fromkeys(chain(*kept)))}
            # The widths of a user's own network are known only once it is built.
            sized = Sized(**dict(variant) | size | {"widths": facts[0].get("widths", variant.widths)})
            found.append(Finished(variant, sized, test, screen))
    return found


@dataclass(frozen=True)
class Results:
    """What a run found. It is made once, for its files and for its report."""

    finished: list[Finished]
    examinations: Examinations
    summary: Summary

    @classmethod
    def of(cls, run: RunFolder) -> Self:
        finished = finished_variants(run, run.manifest.variants)
        examinations = Examinations.of(run, {one.variant: one.test for one in finished})
        return cls(finished, examinations, summarise(run, finished, examinations))

    def write(self, run: RunFolder) -> None:
        places = {name: recordings.test_places(run, name) for name in self.summary.subjects if self.finished}
        scores = {one.variant: one.test for one in self.finished}
        write_outcomes(run.path / OUTCOMES, scores, places, self.examinations.columns)
        write_text(run.path / SUMMARY, self.summary.model_dump_json(indent=1) + "\n")


def summarise(run: RunFolder, finished: list[Finished], examinations: Examinations) -> Summary:
    manifest = run.manifest
    done = [one.variant for one in finished]
    missing = [variant for variant in manifest.variants if variant not in done]
    measured, counts = measurements(run), emulations(run)
    outside = excesses(run, finished, counts)
    variants: list[VariantSummary] = []
    comparisons: list[ComparisonSummary] = []
    points: list[Point] = []
    for model, study in manifest.suite["models"].items():
        selection = None
        # A choice among some of the candidates would pass for a choice among all.
        if not any(v.model == model and v.contends for v in missing):
            selection, where = _select(run, model, finished, measured, counts)
            points += _points(run, model, selection, where)
        for one in (one for one in finished if one.variant.model == model):
            over = outside.get(one.variant)
            more = examinations.records[one.variant] | {"outside_budget": over and str(over)}
            variants.append(_variant_summary(one, selection, more))
        family = comparison_family(study, run.variants_of(model))
        comparisons += _comparisons(model, family, scores_for(model, finished))
    spans = [cell.span for one in finished for cell in one.test.all() if cell.span]
    read, (unit, microvolts) = recordings.of_run(run), _radius_unit(run)
    recommended = _recommendation(run, finished, measured, counts)
    return Summary(
        **dict(manifest.setting),
        recommendation=recommended,
        confirmed=_confirmed(recommended, finished),
        unscreened=_unscreened(run, finished),
        unequal_classes=run.unequal_classes,
        radius_unit=unit,
        radius_microvolts=microvolts,
        # Subjects recorded at different rates differ by a few samples.
        span=(max(before for before, _ in spans), max(after for _, after in spans)) if spans else None,
        look_ahead=Inventory.total(read).look_ahead or _look_ahead(run),
        recordings=read,
        variants=tuple(variants),
        comparisons=tuple(comparisons),
        points=tuple(points),
        hardware=measured,
        emulated=counts,
        not_emulated=tuple(not_emulated(run, counts).values()),
        notes=tuple(notes_of(variants)),
        incomplete=tuple(f"{variant.model} {variant.name}" for variant in missing),
        failed=tuple(failure.task for failure in run.failures()),
        provenance={**manifest.provenance, "suite": manifest.suite},
    )


def _recommendation(
    run: RunFolder, finished: list[Finished], measured: Sequence[Measurement], counts: Sequence[Emulation]
) -> Recommendation:
    found = recommendation(run, list(on_matched_seeds(finished, run.manifest.variants)), measured, counts)
    return unscreened.qualify(found) if (unscreened := _unscreened(run, finished)) else found


def _unscreened(run: RunFolder, finished: list[Finished]) -> Unscreened | None:
    """All variants are screened on the same trials, and Full on every seed's."""
    for one in finished:
        if one.screen and one.variant.name == FULL:
            first = run.manifest.setting.subjects[0], one.variant.seeds[0]
            layout = run.read("decoder", one.variant.model, FULL, *first).facts["layout"]
            return Unscreened.of(one.screen, layout["classes"])
    return None


def _confirmed(recommended: Recommendation, finished: list[Finished]) -> Confirmed | None:
    if not (recommended.model and recommended.name):
        return None
    scores = scores_for(recommended.model, finished)
    return Confirmed.of(scores[recommended.name], scores[FULL])


def _radius_unit(run: RunFolder) -> tuple[str, float | None]:
    if run.threat.at_electrodes:
        return "µV", 1.0
    if run.threat.relative:
        return "channel deviations", None
    scales = [split["microvolts"] for split in recordings.splits_of(run)]
    return run.preprocessing.unit, median(scales) if scales and None not in scales else None


def _look_ahead(run: RunFolder) -> LookAhead:
    """For a run that has not recorded it."""
    splits = recordings.splits_of(run)
    return LookAhead.of(run.preprocessing, splits[0]["layout"]["rate"] if splits else None)


def scores_for(model: str, finished: list[Finished]) -> dict[str, Scores]:
    """By the names that this model's comparisons use."""
    scores = {one.variant: one.test for one in finished}
    return {name: scores[variant] for name, variant in named_from(model, list(scores)).items()}


def chosen_variants(run: RunFolder) -> Iterator[Variant]:
    """The recommendation and the operating points of a run whose tasks have all finished."""
    finished, rows = finished_variants(run, run.manifest.variants), (measurements(run), emulations(run))
    if (recommended := _recommendation(run, finished, *rows)).name:
        yield run.variant(recommended.name, recommended.model)
    for model in run.manifest.suite["models"]:
        selection, _ = _select(run, model, finished, *rows)
        for name in filter(None, (selection.constraint, selection.robustness, selection.efficiency)):
            yield run.variant(name, model)


def _select(
    run: RunFolder,
    model: str,
    finished: list[Finished],
    measured: Sequence[Measurement],
    counts: Sequence[Emulation],
) -> tuple[Selection, str | None]:
    """And where the costs that it used were measured."""
    own = {one.variant.name: one for one in finished if one.variant.model == model and one.variant.contends}
    cost = costs(measured, model, [name for name, one in own.items() if profiled(one.variant)])
    rows = cost.rows if cost else {}
    candidates = {
        name: Candidate(
            name,
            one.sized.parameters,
            one.sized.macs,
            screened_clean=one.screen.score(CLEAN),
            screened_robust=one.screen.score(UNION),
            union=one.test.score(UNION),
            eligible_on_screen=one.screen.eligible(),
            eligible_on_test=one.test.eligible(),
            energy=rows[name].energy if name in rows else None,
            latency=rows[name].latency if name in rows else None,
            instructions=instructions(one, finished, counts),
        )
        for name, one in own.items()
        if one.screen
    }
    full = candidates.pop(FULL)
    selection = select(full, list(candidates.values()), Tolerances(**run.manifest.suite["tolerances"]))
    if selection.cost == INSTRUCTIONS:
        return selection, f"on {counts[0].place}"
    return selection, cost.where if cost else None


def _points(run: RunFolder, model: str, selection: Selection, where: str | None) -> Iterator[Point]:
    suite = run.manifest.suite
    clean, robust, union = (f"{100 * suite['tolerances'][key]:g}" for key in ("clean", "robust", "union"))
    yield Point(
        model=model,
        point="constraint",
        name=selection.constraint,
        rule=f"fewest parameters within {clean} (clean) and {robust} (robust) points of Full "
        f"on {suite['screen_on']} trials",
        observed=screening_sees_test_trials(run),
    )
    yield Point(
        model=model, point="robustness", name=selection.robustness, rule="highest mean union", observed=True
    )
    cost = selection.cost + f" ({where})" * bool(where)
    rule = f"cheapest by {cost} with a union within {union} points of Full"
    if selection.tied:
        noise = f"{COUNTS_TIE:.0%}" if selection.cost == INSTRUCTIONS else "timing noise"
        rule += f"; it ties with {', '.join(selection.tied)} within {noise}, and has the fewest MACs"
    yield Point(model=model, point="efficiency", name=selection.efficiency, rule=rule, observed=True)


def _variant_summary(one: Finished, selection: Selection | None, more: dict[str, Any]) -> VariantSummary:
    name, test, cells = one.variant.name, one.test, one.test.all()
    screening = None
    if one.screen:
        judged = selection if one.variant.role == "candidate" else None
        screening = Screening(
            clean=float(one.screen.score(CLEAN)),
            robust=float(one.screen.score(UNION)),
            feasible=name in judged.feasible if judged else None,
            pareto=name in judged.pareto if judged else None,
        )
    return VariantSummary(
        **dict(one.sized),
        clean=float(test.mean(CLEAN)),
        attacks={attack: float(test.survival(attack)) for attack in test.attacks()},
        union=float(test.mean(UNION)),
        certified=float(test.mean(CERTIFIED)) if all(cell.certified is not None for cell in cells) else None,
        majority=float(test.majority_rate()),
        balanced=test.balanced_accuracies(),
        screening=screening,
        barred_by_screening=barring_flags(one.screen) if one.screen else (),
        flags=test.flags(),
        reliable=test.reliable(),
        sound=test.eligible(),
        notes=tuple(dict.fromkeys(note for cell in cells for note in cell.notes)),
        **more,
    )


def _comparisons(
    model: str, declared: list[Comparison], scores: Mapping[str, Scores]
) -> Iterator[ComparisonSummary]:
    for comparison, test, p_holm in tested_family(declared, scores):
        yield ComparisonSummary(
            model=model,
            name=comparison.title,
            variants=comparison.of + comparison.against,
            metric=comparison.metric,
            difference=test.difference,
            interval=test.interval,
            bootstrap_interval=test.bootstrap_interval,
            p=test.p,
            p_holm=p_holm,
        )
