"""From a run's store alone to its summary and its per-trial outcomes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter

from orbital_bench.analysis.comparisons import Comparison, comparison_family, tested_family
from orbital_bench.analysis.measurements import Costs, costs
from orbital_bench.analysis.scores import FULL, Scores, Variant
from orbital_bench.analysis.selection import Candidate, Selection, Tolerances, select
from orbital_bench.analysis.summary import ComparisonSummary, Point, Screening, Summary, VariantSummary
from orbital_bench.analysis.trial_table import write_outcomes
from orbital_bench.files import write_text
from orbital_bench.study import recordings
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.measuring.hardware import measurements

CLEAN, UNION, CERTIFIED = attrgetter("clean"), attrgetter("union"), attrgetter("certified")


@dataclass(frozen=True)
class Finished:
    """A variant with every subject and seed."""

    variant: Variant
    size: dict[str, int]
    test: Scores
    screen: Scores | None


def finished_variants(run: RunFolder) -> list[Finished]:
    found = []
    for variant in run.manifest.variants:
        test, screen = run.scores(variant), run.scores(variant, "screen") if variant.contends else None
        if test and (screen or not variant.contends):
            sizes = [
                run.read("decoder", variant.model, variant.name, subject, seed).facts["size"]
                for subject in test.outcomes
                for seed in variant.seeds
            ]
            # A compressor may leave each decoder another size, and the largest flatters least.
            size = {key: max(one[key] for one in sizes) for key in ("parameters", "macs")}
            found.append(Finished(variant, size, test, screen))
    return found


def write_results(run: RunFolder) -> Summary:
    finished = finished_variants(run)
    summary = summarise(run, finished)
    places = {name: recordings.test_places(run, name) for name in summary.subjects if finished}
    write_outcomes(run.path / "outcomes.csv", {one.variant: one.test for one in finished}, places)
    write_text(run.path / "summary.json", summary.model_dump_json(indent=1) + "\n")
    return summary


def summarise(run: RunFolder, finished: list[Finished]) -> Summary:
    manifest = run.manifest
    done = [one.variant for one in finished]
    missing = [variant for variant in manifest.variants if variant not in done]
    measured = measurements(run)
    variants: list[VariantSummary] = []
    comparisons: list[ComparisonSummary] = []
    points: list[Point] = []
    for model, study in manifest.suite["models"].items():
        own = {one.variant.name: one for one in finished if one.variant.model == model}
        selection = None
        # A choice among some of the candidates would pass for a choice among all.
        if not any(v.model == model and v.contends for v in missing):
            shipped = [
                FULL,
                *(n for n, one in own.items() if one.variant.role == "candidate" and one.variant.target),
            ]
            cost = costs(measured, model, shipped)
            selection = _select(run, own, cost)
            points += _points(run, model, selection, cost)
        variants += [_variant_summary(one, selection) for one in own.values()]
        family = comparison_family(study, [one.name for one in manifest.variants if one.model == model])
        comparisons += _comparisons(model, family, own)
    return Summary(
        **dict(manifest.setting),
        recordings=recordings.of_run(run),
        variants=tuple(variants),
        comparisons=tuple(comparisons),
        points=tuple(points),
        hardware=measured,
        notes=tuple(
            dict.fromkeys(note for one in finished for cell in one.test.all() for note in cell.notes)
        ),
        incomplete=tuple(f"{variant.model} {variant.name}" for variant in missing),
        provenance={**manifest.provenance, "suite": manifest.suite},
    )


def _select(run: RunFolder, own: Mapping[str, Finished], cost: Costs | None) -> Selection:
    rows = cost.rows if cost else {}
    candidates = {
        name: Candidate(
            name,
            one.size["parameters"],
            one.size["macs"],
            screened_clean=one.screen.mean(CLEAN),
            screened_robust=one.screen.mean(UNION),
            union=one.test.mean(UNION),
            sound_on_screen=one.screen.sound(),
            sound_on_test=one.test.sound(),
            energy=rows[name].energy if name in rows else None,
            latency=rows[name].latency if name in rows else None,
        )
        for name, one in own.items()
        if one.screen
    }
    full = candidates.pop(FULL)
    return select(full, list(candidates.values()), Tolerances(**run.manifest.suite["tolerances"]))


def _points(run: RunFolder, model: str, selection: Selection, cost: Costs | None) -> Iterator[Point]:
    suite = run.manifest.suite
    clean, robust, union = (f"{100 * suite['tolerances'][key]:g}" for key in ("clean", "robust", "union"))
    yield Point(
        model=model,
        point="constraint",
        name=selection.constraint,
        rule=f"fewest parameters within {clean} (clean) and {robust} (robust) points of Full "
        f"on {suite['screen_on']} trials",
        observed=suite["screen_on"] == "test" or run.manifest.setting.shares_training,
    )
    yield Point(
        model=model, point="robustness", name=selection.robustness, rule="highest mean union", observed=True
    )
    where = f" ({cost.where})" if cost else ""
    rule = f"cheapest by {selection.cost}{where} with a union within {union} points of Full"
    if selection.tied:
        rule += f"; it ties with {', '.join(selection.tied)} within timing noise, and has the fewest MACs"
    yield Point(model=model, point="efficiency", name=selection.efficiency, rule=rule, observed=True)


def _variant_summary(one: Finished, selection: Selection | None) -> VariantSummary:
    name, test, cells = one.variant.name, one.test, one.test.all()
    screening = None
    if one.screen:
        judged = selection if one.variant.role == "candidate" else None
        screening = Screening(
            clean=float(one.screen.mean(CLEAN)),
            robust=float(one.screen.mean(UNION)),
            feasible=name in judged.feasible if judged else None,
            pareto=name in judged.pareto if judged else None,
        )
    return VariantSummary(
        **dict(one.variant),
        parameters=one.size["parameters"],
        macs=one.size["macs"],
        clean=float(test.mean(CLEAN)),
        attacks={attack: float(test.survival(attack)) for attack in test.attacks()},
        union=float(test.mean(UNION)),
        certified=float(test.mean(CERTIFIED)) if all(cell.certified is not None for cell in cells) else None,
        majority=float(test.majority_rate()),
        screening=screening,
        flags=test.flags(),
        reliable=test.reliable(),
        sound=test.sound(),
    )


def _comparisons(
    model: str, declared: list[Comparison], own: Mapping[str, Finished]
) -> Iterator[ComparisonSummary]:
    scores = {name: one.test for name, one in own.items()}
    for comparison, test, p_holm in tested_family(declared, scores):
        yield ComparisonSummary(
            model=model,
            name=comparison.title,
            metric=comparison.metric,
            difference=test.difference,
            interval=test.interval,
            bootstrap_interval=test.bootstrap_interval,
            p=test.p,
            p_holm=p_holm,
        )
