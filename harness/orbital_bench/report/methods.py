"""The methods paragraph, made from the suite."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from orbital_bench.analysis.budget import Budget
from orbital_bench.analysis.fault_tables import strengths_of
from orbital_bench.analysis.findings import seeds_caveat, threat_in_words
from orbital_bench.analysis.scores import FULL
from orbital_bench.analysis.tables import counted
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.report.evidence import Evidence

Spec = Mapping[str, Any]


def methods(evidence: Evidence) -> str:
    parts = (_data, _training, _evaluation, _examinations, _statistics, _hardware)
    return " ".join(sentence for part in parts for sentence in part(evidence))


def _data(evidence: Evidence) -> Iterator[str]:
    summary, suite = evidence.summary, evidence.suite
    # A dataset has many options. Those that are text say which data it is.
    names = {key: value for key, value in suite["dataset"].items() if isinstance(value, str)}
    source = "our own recordings" if names["name"] == "files" else f"the {_plugin(names)} data set"
    yield (
        f"We studied {counted(len(summary.recordings or summary.subjects), 'subject')} of {source}"
        + ("; the recordings are simulated, not measured." if summary.simulated else ".")
    )
    yield from summary.caveats
    if evidence.unfinished:
        yield "The run is partial: some of what follows has not been done."
    whole = [one.subject for one in summary.recordings if one.start is None]
    # Release 0.1.0 did not record it, but its windows' length shows when they were not cut as the suite says.
    uncut = evidence.splits and evidence.layout.samples != round(
        suite["preprocessing"]["duration"] * evidence.layout.rate
    )
    chain = Preprocessing.model_validate(suite["preprocessing"])
    yield _preprocessing(chain.model_copy(update={"start": None}) if whole or uncut else chain)
    yield f"The look-ahead was {summary.look_ahead.phrase}."
    split = suite["split"]
    subjects = f"the subjects in {split['folds']} folds" if split.get("folds") else "each subject in turn"
    subjects = f"subject {_listed(summary.subjects)} together" if split["test"] else subjects
    if split["by"] == "subject":
        held_out = f"{subjects}, on decoders trained and validated on the others"
    elif split["by"] == "time":
        held_out = f"the last {100 * split['test_fraction']:g}% of each subject's trials"
    elif split["test"]:
        held_out = f"each subject's {split['by']} {_listed(split['test'])}"
    else:
        held_out = f"each subject's last {split['by']}"
    yield f"We tested on {held_out}."
    if len(evidence.splits) == len(summary.subjects):
        layout = evidence.layout
        sizes = (
            f"{_span([one['trials'][part] for one in evidence.splits])} {name}"
            for part, name in {"train": "training", "validation": "validation", "test": "test"}.items()
        )
        yield (
            f"For each subject there were {_listed(sizes)} trials of {len(layout.channels)} channels and "
            f"{layout.samples} samples at {layout.rate:g} Hz, in {len(layout.classes)} classes."
        )


def _preprocessing(chain: Preprocessing) -> str:
    low, high = chain.band or (None, None)
    edges = [f"{side} {edge:g} Hz" for side, edge in (("above", low), ("below", high)) if edge]
    passed = f"{low:g}–{high:g} Hz" if low and high else edges and f"pass {edges[0]}"
    fitted_on = {
        "run": "its own trials",
        "training": "the training trials",
        "calibration": f"the first {chain.calibration_trials} trials of its day (used for nothing else)",
    }[chain.fitted_on]
    steps = [
        chain.rate and f"resampled to {chain.rate:g} Hz",
        passed and f"filtered to {passed}{' by a forward-only Butterworth filter' * chain.causal}",
        chain.scale == "standardised"
        and f"standardised by an exponential moving average (factor {chain.factor:g})",
        chain.scale == "fixed" and f"divided by each channel's standard deviation over {fitted_on}",
        chain.scale == "microvolts" and "scaled to microvolts",
        chain.start is not None
        and f"cut into windows of {chain.duration:g} s from {abs(chain.start):g} s "
        f"{'before' if chain.start < 0 else 'after'} the cue",
        chain.alignment and f"whitened by Euclidean alignment on {fitted_on}",
    ]
    whole = " Ready epochs were taken whole." * (chain.start is None)
    return f"Each run was {_listed([step for step in steps if step] or ['left as it was'])}.{whole}"


def _training(evidence: Evidence) -> Iterator[str]:
    suite = evidence.suite
    unit = "fold" if evidence.summary.shares_training else "subject"
    yield f"Every decoder was made once for each {unit} and seed ({_listed(suite['seeds'])})."
    for name, study in suite["models"].items():
        architecture = _plugin(study["architecture"])
        title = architecture if name == study["architecture"]["name"] else f"{name}, a {architecture},"
        variants = evidence.variants[name]
        yield f"The model {title} was {_steps(variants[FULL].steps[1:])}."
        if targets := [f"{target:g}" for target in study["widths"] or () if target]:
            yield f"It was pruned by {_plugin(suite['pruning'])} to width reductions of {_listed(targets)}%."
            if not {one.target for one in variants.values() if not one.declared} >= set(study["widths"]):
                yield "Targets that give one network were computed once, and named by the nearest."
        if targets := [f"{target:g}" for target in study["random_control"] if target]:
            yield f"As a control, {_listed(targets)}% was also removed at random."
        if qat := study["qat"]:
            yield (
                f"Its candidates at {_listed(f'{target:g}' for target in qat['widths'])}% had "
                f"quantisation-aware training with the objective {_plugin(qat['objective'])} and "
                f"{_recipe(qat['training'])}, on {counted(min(qat['seeds'], len(suite['seeds'])), 'seed')}."
            )
        for one in (one for one in variants.values() if one.declared and one.name != FULL):
            start = "" if "architecture" in one.steps[0] else f"{one.parent}, "
            named = next((step["teacher"] for step in one.steps if "teacher" in step), None)
            teacher = f", with {named or one.parent} as its teacher" * bool(
                named or (one.parent and not start)
            )
            yield f"Its variant {one.name} was {start}{_steps(one.steps)}{teacher}."
    if any(study["widths"] is not None for study in suite["models"].values()):
        yield (
            f"Every width, the full one too, was recovered with {_recipe(suite['recovery'])} under each of "
            f"the objectives {_listed(map(_plugin, suite['recovery']['objectives']))}."
        )
    for name, variants in evidence.variants.items():
        if candidates := [one.name for one in variants.values() if one.role == "candidate"]:
            yield f"The candidates for the operating points of {name} were {_listed(candidates)}."


def _steps(steps: Iterable[Spec]) -> str:
    def said(step: Spec) -> str:
        if "train" in step:
            objective = "" if step["train"]["name"] == "clean" else f" under {_plugin(step['train'])}"
            return f"trained with {_recipe(step)}{objective}"
        if "compress" in step:
            return f"compressed with {_plugin(step['compress'])}" + f" by {step['by']:g}%" * bool(step["by"])
        if "fit" in step:
            return "fitted to the training trials by its own method, with no recipe"
        if "architecture" in step:
            return f"a new {_plugin(step['architecture'])}"
        return "loaded from a checkpoint"

    return ", then ".join(map(said, steps))


def _evaluation(evidence: Evidence) -> Iterator[str]:
    suite = evidence.suite
    yield f"The threat was {threat_in_words(evidence.summary)}."
    yield (
        f"Candidates were screened on {suite['screen_on']} trials with {_plugin(suite['screening'])}, "
        f"and every variant was confirmed on test trials with {_listed(map(_plugin, suite['attacks']))}."
    )
    yield "Built-in attacks and objectives give step sizes as fractions of the radius."
    yield "Union accuracy is the share of test trials that are correct when clean and that no attack broke."
    for note in evidence.summary.notes:
        # One with a colon starts with a name, which keeps its case.
        yield f"{note[0] if ': ' in note else note[0].upper()}{note[1:].rstrip('.')}."
    if any(variant.certified is not None for variant in evidence.summary.variants):
        yield "Certified accuracy is the share that a verifier proved robust."


def _examinations(evidence: Evidence) -> Iterator[str]:
    variants = evidence.summary.variants
    if not (examined := [f"{one.model} {one.name}" for one in variants if one.examined]):
        return
    yield f"We examined {_listed(examined)} further."
    if any(one.radii for one in variants):
        yield (
            "For each trial we searched for the smallest perturbation that flips its decision, and counted "
            "in the union any within the threat's radius."
        )
    if any(one.radii and one.radii.median_safe is not None for one in variants):
        yield "The verifier gave a radius up to which none does."
    if faults := next((one.faults.faults for one in variants if one.faults), ()):
        listed = _listed(f"{fault.name} ({strengths_of(fault)})" for fault in faults)
        yield f"Seeded faults were applied to the recordings, and kept out of the union: {listed}."
    if any(one.sensitivity for one in variants):
        yield (
            "Sensitivity is the energy of the margin's gradient, and each frequency band was removed from "
            "the network's inputs without retraining."
        )
    if seeds_caveat(evidence.summary):
        yield f"These used only the first {counted(evidence.suite['report']['examine']['seeds'], 'seed')}."


def _statistics(evidence: Evidence) -> Iterator[str]:
    yield "Seeds were averaged within each subject."
    if evidence.summary.unequal_classes:
        yield (
            "The classes were unequal, so selection and the paired tests used balanced accuracy, the mean of "
            "the classes' accuracies, and a permutation test set it against a constant answer's. Radii, "
            "faults and the study of single trials count every trial the same."
        )
    if len(evidence.summary.subjects) > 1:
        yield (
            "Variants were compared by exact two-sided Wilcoxon signed-rank tests over subjects, with Holm's "
            "adjustment within each model, and 95% Student's t intervals."
        )
    if evidence.summary.folds_overlap:
        yield "The folds share training data, so p-values and intervals are approximate."


def _hardware(evidence: Evidence) -> Iterator[str]:
    yield from dict.fromkeys(
        f"Exported decoders of subject {one.subject} and seed {one.seed} were timed on {one.place}, "
        f"one trial a call, in {counted(one.runs, 'run')} of {one.seconds:g} s."
        for one in evidence.summary.hardware
    )
    yield from dict.fromkeys(
        f"Whole decoders of subject {one.subject} and seed {one.seed} were compiled as C, and their "
        f"instructions and memory counted on {one.place}."
        for one in evidence.summary.emulated
    )
    if (budget := Budget.of(evidence.suite)).limits:
        yield f"The recommendation was held to a budget of {budget}."
    timed = {one.model for one in evidence.summary.hardware}
    if timed and (others := [name for name in evidence.variants if name not in timed]):
        yield f"No export of {_listed(others)} was timed."


def _recipe(recipe: Spec) -> str:
    parts = [f"{recipe['schedule']} rate {recipe['rate']:g}", f"batch {recipe['batch']}"]
    penalties = [key for key in ("weight_decay", "anchor") if recipe.get(key)]
    parts += [f"{key.replace('_', ' ')} {recipe[key]:g}" for key in penalties]
    epochs, patience = counted(recipe["epochs"], "epoch"), recipe["patience"]
    stops_early = patience and patience < recipe["epochs"]
    parts.append(f"up to {epochs}, patience {patience}" if stops_early else epochs)
    parts += ["lowest validation loss restored"] * bool(patience)
    if recipe.get("balance") is not None:
        parts.append("classes weighted equally" if recipe["balance"] else "classes not weighted")
    return f"AdamW ({', '.join(parts)}){_augmentations(recipe)}"


def _augmentations(recipe: Spec) -> str:
    pairs = ", ".join("/".join(pair) for pair in recipe.get("mirror", ()))
    said = {
        "segments": f"{recipe.get('segments')} recombined segments",
        "mirror": f"mirroring ({pairs}; where the data has those classes and symmetric channels)",
        "shift": f"shifts of up to {recipe.get('shift')} s",
        "noise": f"noise of {recipe.get('noise')} deviations",
    }
    used = [words for key, words in said.items() if recipe.get(key)]
    used += [_plugin({"name": name, **options}) for name, options in recipe.get("transforms", {}).items()]
    return f" on trials augmented by {_listed(used)}" if used else ""


def _plugin(spec: Spec) -> str:
    """Its name, and every option that is set."""
    options = [
        f"{key.replace('_', ' ')} {f'{value:g}' if isinstance(value, float) else value}"
        for key, value in spec.items()
        if key != "name" and value is not None
    ]
    return f"{spec['name']} ({', '.join(options)})" if options else spec["name"]


def _listed(items: Iterable[object]) -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def _span(counts: list[int]) -> str:
    return str(counts[0]) if len(set(counts)) == 1 else f"{min(counts)}–{max(counts)}"
