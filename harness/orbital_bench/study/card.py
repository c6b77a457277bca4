"""What a run knows of one of its decoders, as lines for the card of its C export."""

from orbital_bench.analysis.scores import Scores, Variant
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.measuring.hardware import emulations


def card_notes(run: RunFolder, variant: Variant, subject: str, seed: int, hop: int) -> dict[str, str]:
    setting = run.manifest.setting
    notes = {"Decoder": f"{variant.model} {variant.name}, seed {seed}, as tested on subject {subject}"}
    if setting.simulated:
        notes["Simulated"] = "It was trained and scored on simulated data, and says nothing about real EEG"
    notes["Threat"] = setting.threat
    if not (scores := run.scores(variant)):
        return notes | {"Scores": "None: its run has not finished testing this variant"}
    own = Scores({subject: {seed: scores.outcomes[subject][seed]}}, scores.balanced)
    notes["Scores"] = f"{_accuracies(own)}, on {len(own.all()[0].labels)} test trials"
    if len(scores.all()) > 1:
        notes["Its variant"] = f"{_accuracies(scores)}, as the mean over all subjects and seeds"
    if flags := own.flags():
        notes["Flags"] = "; ".join(flags)
    for one in emulations(run):
        if (one.model, one.name, one.subject, one.seed, one.hop) == (
            variant.model,
            variant.name,
            subject,
            seed,
            hop,
        ):
            notes["Emulated"] = (
                f"{one.per_decision:,} instructions a decision, {one.per_call:,} at most in one call, "
                f"{one.ram:,} bytes of RAM with the stack and {one.flash:,} of flash, on {one.place}"
            )
    return notes


def _accuracies(scores: Scores) -> str:
    found = scores.accuracies(scores.balanced)
    certified = "" if found.certified is None else f", {found.certified:.1%} proved safe"
    return (
        f"{'Balanced accuracy' if scores.balanced else 'Accuracy'} {found.clean:.1%}, {found.union:.1%} "
        f"under attack{certified} (a constant answer scores {found.constant:.1%})"
    )
