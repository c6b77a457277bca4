"""The run's recommendation in words, with what the test trials then showed."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from orbital_bench.analysis.recommendation import UNFINISHED
from orbital_bench.analysis.scores import FULL
from orbital_bench.analysis.summary import Summary, VariantSummary
from orbital_bench.analysis.tables import counted, percent
from orbital_bench.robustness.balanced import Accuracies
from orbital_bench.robustness.outcomes import NOT_ABOVE_CONSTANT, NOT_ABOVE_MAJORITY

Line = tuple[str, str]
NOTHING_BEATS = "Nothing beats a constant answer under the threat. "


@dataclass(frozen=True)
class Answer:
    verdict: str
    lines: tuple[Line, ...]
    """Each a heading and its sentences."""
    export: str | None = None
    """The command, for a decoder that may ship and that C or ONNX can express."""


def answer(summary: Summary, folder: str, plugins: Sequence[Path] = ()) -> Answer:
    """Test results can warn against the recommended variant, but never put another in its place.

    `plugins` are the files that the run was given, which an export needs too.
    """
    why, chosen = ("Why", summary.recommendation.why), summary.recommended
    if summary.recommendation == UNFINISHED:
        return Answer(
            "No recommendation: the run failed" if summary.failed else "No recommendation yet", (why,)
        )
    hopeless = _none_beats_constant(summary)
    if chosen is None:
        verdict = (
            "No recommendation" if summary.unscreened and summary.unscreened.one_class else "Nothing to ship"
        )
        return Answer(NOTHING_BEATS * hopeless + verdict + _unscreened(summary), (why,))
    full, name = summary.variant(chosen.model, FULL), f"{chosen.model} {chosen.name}"
    threat, own = list(_against_constant(summary, chosen)), summary.deciding(chosen)
    if not chosen.sound:
        verdict = f"Do not ship {name}: screening chose it, but it is flagged on test trials"
    elif overdrawn(summary, chosen):
        verdict = f"{name} passes screening, but loses more on test trials"
    elif hopeless:
        verdict = f"The best choice is {name}"
    elif own.union <= own.constant:
        verdict = f"{name} is the choice, but does not beat a constant answer under the threat"
    elif threat:
        verdict = (
            f"{name} is the choice, but its lead over a constant answer under the threat is within chance"
        )
    else:
        verdict = f"Ship {name}"
    flagged = [("Flagged", f"{one.name}: {'; '.join(one.flags)}.") for one in (chosen, full) if one.flags]
    warnings = (*threat, *dict.fromkeys(flagged), *_losses(summary, chosen), *_left_behind(summary, chosen))
    if unmirrored := [note for note in chosen.notes if "`mirror`" in note]:
        warnings += (("Recipe", f"{'; '.join(unmirrored)}."),)
    lines = (*warnings, why, ("On test trials", _confirmed(summary, chosen)))
    command = _export_command(summary, chosen, folder, plugins)
    if not command:
        lines += (("Export", "ONNX cannot express it; `ob.load` gives it in Python."),)
    elif chosen.sound:
        lines += tuple(_exported(summary, chosen))
    return Answer(
        NOTHING_BEATS * hopeless + verdict + _unscreened(summary), lines, command if chosen.sound else None
    )


def _unscreened(summary: Summary) -> str:
    return f". The {summary.unscreened.phrase}" if summary.unscreened else ""


def overdrawn(summary: Summary, chosen: VariantSummary) -> dict[str, float]:
    """By metric, the loss against its model's Full that screening allowed, if test trials show more."""
    tolerances, baseline = summary.provenance["suite"]["tolerances"], summary.variant(chosen.model, FULL)
    allowed = {"clean": tolerances["clean"], "union": tolerances["robust"]}
    assert summary.confirmed and chosen.screening and baseline.screening
    if baseline.outside_budget:
        # The loss that screening saw is the budget's price, and was accepted.
        allowed["clean"] += max(0, baseline.screening.clean - chosen.screening.clean)
        allowed["union"] += max(0, baseline.screening.robust - chosen.screening.robust)
    mine, full = summary.deciding(chosen), summary.confirmed.full
    return {
        metric: tolerance
        for metric, tolerance in allowed.items()
        if round(getattr(full, metric) - getattr(mine, metric), 12) > round(tolerance, 12)
    }


def _losses(summary: Summary, chosen: VariantSummary) -> Iterator[Line]:
    assert summary.confirmed
    mine, full = summary.deciding(chosen), summary.confirmed.full
    losses = [
        f"{percent(getattr(full, metric) - getattr(mine, metric))} points of {metric} accuracy, where "
        f"{100 * allowed:.3g} are allowed"
        for metric, allowed in overdrawn(summary, chosen).items()
    ]
    if losses:
        yield f"Against {FULL}", f"On test trials it loses {', and '.join(losses)}."


def _left_behind(summary: Summary, chosen: VariantSummary) -> Iterator[Line]:
    """A decoder serves one person, so a good mean is no help to the others."""
    assert summary.confirmed
    own, subjects = summary.deciding(chosen), summary.confirmed.behind_constant
    if subjects and own.union > own.constant:
        who = f"{len(subjects)} of {len(summary.subjects)} subjects ({', '.join(subjects)})"
        yield "By subject", f"Under attack it is no better than a constant answer for {who}."


def _none_beats_constant(summary: Summary) -> bool:
    """A variant that does not beat one even when clean has no union worth counting."""
    able = (one for one in summary.variants if not {NOT_ABOVE_MAJORITY, NOT_ABOVE_CONSTANT} & set(one.flags))
    return all(figures.union <= figures.constant for figures in map(summary.deciding, able))


def _against_constant(summary: Summary, chosen: VariantSummary) -> Iterator[Line]:
    assert summary.confirmed
    figures = summary.deciding(chosen)
    if (behind := figures.union <= figures.constant) or not summary.confirmed.above_constant:
        yield (
            "Under attack",
            f"It keeps {percent(figures.union)}% {summary.kind}accuracy on test trials, and always giving "
            f"one answer keeps {percent(figures.constant)}%."
            + " That lead is not significant."
            * (not behind),
        )


def _confirmed(summary: Summary, chosen: VariantSummary) -> str:
    counts = {"seed": len(chosen.seeds), "subject": len(summary.subjects)}
    over = " and ".join(counted(count, noun) for noun, count in counts.items() if count > 1)
    means = f" These are means over {over}." * bool(over)
    own, plain = summary.deciding(chosen), _listed(chosen)
    constant = f"a constant answer scores {percent(own.constant)}%"
    if not summary.unequal_classes:
        return f"{plain}; {constant}.{means}"
    return (
        f"The classes are unequal, so balanced accuracy decides: "
        f"{_listed(own)}; {constant}. Plain accuracy: {plain}.{means}"
    )


def _exported(summary: Summary, chosen: VariantSummary) -> Iterator[Line]:
    """The command writes one decoder, which can be far from the mean."""
    assert summary.confirmed
    which = [f"subject {summary.subjects[0]}"] * (len(summary.subjects) > 1)
    which += [f"the first seed ({chosen.seeds[0]})"] * (len(chosen.seeds) > 1)
    if which:
        own = summary.confirmed.first_decoder
        yield (
            "Exported decoder",
            f"That of {' and '.join(which)}. Its own {summary.kind}accuracy on test trials is "
            f"{_listed(own)}; a constant answer scores {percent(own.constant)}%.",
        )
    if not summary.counts(chosen):
        causal = summary.provenance["suite"]["preprocessing"].get("causal")
        more = " `--front-end` adds the preprocessing, and `--format c` writes all of it as C."
        yield "ONNX", "The export is the network alone, and takes preprocessed trials." + more * bool(causal)


def _listed(one: Accuracies | VariantSummary) -> str:
    proved = "no certificate" if one.certified is None else f"{percent(one.certified)}% certified"
    return f"{percent(one.clean)}% clean, {percent(one.union)}% under attack (union) and {proved}"


def _export_command(
    summary: Summary, chosen: VariantSummary, folder: str, plugins: Sequence[Path]
) -> str | None:
    """As C, at the hop that was counted, for a decoder whose layers have run as C. Else as ONNX."""
    options = ["--model", chosen.model] * (len(summary.provenance["suite"]["models"]) > 1)
    options += ["--subject", summary.subjects[0]] * (len(summary.subjects) > 1)
    options += [word for path in plugins for word in ("--plugin", str(path))]
    if counts := summary.counts(chosen):
        # Without `--out`, the same command for another subject cannot overwrite this one's files.
        options += ["--format", "c", "--hop", str(counts.hop)]
    elif not chosen.exports:
        return None
    named = [folder, chosen.name]
    words = [*options, "--", *named] if any(one.startswith("-") for one in named) else [*named, *options]
    return shlex.join(["orbital-bench", "export", *words])
