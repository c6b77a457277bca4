"""From a run's screening results to its recommendation."""

from collections.abc import Sequence
from operator import attrgetter

from orbital_bench.analysis.budget import Budget, Excess
from orbital_bench.analysis.measurements import Emulation, Measurement, against_full, emulated
from orbital_bench.analysis.recommendation import UNFINISHED, Recommendation, Screened, recommend
from orbital_bench.analysis.scores import Finished, Variant
from orbital_bench.analysis.selection import Tolerances
from orbital_bench.analysis.tables import counted
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.measuring.hardware import not_emulated


def screening_sees_test_trials(run: RunFolder) -> bool:
    """When subjects are left out in turn, one fold's validation subjects are another's test subjects."""
    suite = run.manifest.suite
    return suite["screen_on"] == "test" or (
        run.manifest.setting.shares_training and not suite["split"]["test"]
    )


def excesses(
    run: RunFolder, finished: Sequence[Finished], counts: Sequence[Emulation]
) -> dict[Variant, Excess]:
    """Of the screened variants outside the budget. Another's counts would not prove that one fits."""
    budget, notes = Budget.of(run.manifest.suite), not_emulated(run, counts)
    sizes = {one.variant: one.sized for one in finished if one.screen}
    return {
        variant: excess
        for variant, one in sizes.items()
        if (excess := budget.excess(one.electrodes, emulated(counts, one), notes.get((one.model, one.name))))
    }


def instructions(one: Finished, finished: Sequence[Finished], counts: Sequence[Emulation]) -> int | None:
    row = emulated(counts, one.sized, (other.sized for other in finished))
    return row.per_second if row else None


def recommendation(
    run: RunFolder,
    finished: Sequence[Finished],
    measured: Sequence[Measurement],
    counts: Sequence[Emulation],
) -> Recommendation:
    """Among the variants that the run screened. An earlier release screened only Full and its candidates."""
    suite, screens = run.manifest.suite, {one.variant: one.screen for one in finished if one.screen}
    if any(run.planned_seeds("screen", one) and one not in screens for one in run.manifest.variants):
        return UNFINISHED
    outside = excesses(run, finished, counts)
    candidates = [
        Screened(
            one.variant.model,
            one.variant.name,
            clean=one.screen.score(attrgetter("clean")),
            robust=one.screen.score(attrgetter("union")),
            parameters=one.sized.parameters,
            macs=one.sized.macs,
            electrodes=one.sized.electrodes,
            quantised=one.variant.role == "quantised",
            baseline=one.variant.role == "baseline",
            resized=one.variant.resized,
            flagged=not one.screen.eligible(),
            dearer=_dearer(one, finished, measured),
            instructions=instructions(one, finished, counts),
            excess=outside.get(one.variant),
        )
        for one in finished
        if one.screen
    ]
    first = next(iter(screens.values()))
    tolerances, constant = Tolerances(**suite["tolerances"]), first.constant_score()
    found = recommend(candidates, tolerances, constant, suite["screen_on"], first.balanced, Budget.of(suite))
    if found.name is None:
        return found
    why = found.why
    if (seeds := len(run.variant(found.name, found.model).seeds)) < len(suite["seeds"]):
        why += f" It has {counted(seeds, 'seed')} of {len(suite['seeds'])}, so its figures are less certain."
    if screening_sees_test_trials(run):
        why += " The trials that chose it also test the run's decoders, so its test figures are optimistic."
    return found.model_copy(update={"why": why})


def _dearer(one: Finished, finished: Sequence[Finished], measured: Sequence[Measurement]) -> str | None:
    if not (pair := against_full(measured, one.sized, (other.sized for other in finished))):
        return None
    what = "energy" if all(row.energy for row in pair) else "latency"
    mine, full = (getattr(row, what) for row in pair)
    if not mine.exceeds(full):
        return None
    who = (
        "measured"
        if pair[0].name == one.variant.name
        else f"has the layers of {pair[0].name}, which measured"
    )
    return f"{who} {mine.mean / full.mean:.2f} times the {what} of Full on {pair[0].place}"
