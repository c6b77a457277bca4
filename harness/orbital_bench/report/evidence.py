"""All that a report shows, read from a run's store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from orbital_bench.analysis.comparisons import Comparison, comparison_family
from orbital_bench.analysis.per_trial import BySubjectAndSeed, Estimate, margin_shifts, subject_means
from orbital_bench.analysis.scores import FULL, Finished, Scores, Variant
from orbital_bench.analysis.summary import Point, Summary, VariantSummary
from orbital_bench.artefact import Artefact
from orbital_bench.data.layout import Layout
from orbital_bench.robustness.threat import Threat
from orbital_bench.study.folder import Failure, RunFolder
from orbital_bench.study.recordings import splits_of
from orbital_bench.study.results import Results, scores_for
from orbital_bench.suite.reporting import Pair, Reporting

Examination = Literal["radii", "faults", "sensitivity"]


@dataclass(frozen=True)
class ModelEvidence:
    """One architecture's finished variants. Each mapping but `points` goes by the variant's name."""

    name: str
    variants: dict[str, VariantSummary]
    planned: dict[str, Variant]
    """The unfinished ones too."""
    scores: dict[str, Scores]
    """Other models' too, as `MODEL/NAME`."""
    diagnoses: dict[str, Mapping[str, Mapping[int, Artefact]]]
    """Only of the variants that have one for every subject and seed."""
    points: dict[str, Point]
    """Empty until every candidate has finished."""
    declared: tuple[Comparison, ...]
    pairs: tuple[tuple[str, str], ...]
    """Those that get figures of their own."""

    @property
    def contenders(self) -> list[VariantSummary]:
        """The baseline, and then the candidates."""
        return [variant for variant in self.variants.values() if variant.contends]

    @property
    def compressed(self) -> list[VariantSummary]:
        """The candidates that are smaller than the baseline."""
        full = self.variants.get(FULL)
        return [variant for variant in self.contenders if full and variant.parameters < full.parameters]

    def label(self, variant: str) -> str:
        """A decoder that always gives one answer looks very robust, so none is shown unmarked."""
        return variant if self.scores[variant].eligible() else f"{variant} (flagged)"

    def shared_seeds(self, of: str, against: str) -> tuple[int, ...]:
        return min(self.variants[of].seeds, self.variants[against].seeds, key=len)

    def control(self, variant: VariantSummary, recovery: str | None) -> VariantSummary | None:
        return self.variants.get(variant.control(recovery, self.planned) or "")

    def diagnosed(self, variant: str, array: str) -> BySubjectAndSeed:
        return {
            subject: {seed: artefact.arrays[array] for seed, artefact in by_seed.items()}
            for subject, by_seed in self.diagnoses[variant].items()
        }

    def margin_shifts(self, of: str, against: str) -> dict[str, Estimate]:
        """Empty unless both variants' margins were measured."""
        if not {of, against} <= self.diagnoses.keys():
            return {}
        margins = (self.diagnosed(name, "margins") for name in (of, against))
        return margin_shifts(self.scores[of], self.scores[against], *margins)

    def examined(self, part: Examination) -> dict[str, Any]:
        """That part of each variant that has it, Full first."""
        variants = sorted(self.variants.values(), key=lambda variant: variant.name != FULL)
        return {variant.name: found for variant in variants if (found := getattr(variant, part))}

    def labelled(self, part: Examination) -> dict[str, Any]:
        return {self.label(name): found for name, found in self.examined(part).items()}

    def diagnosis_facts(self) -> dict[str, Any]:
        """What all diagnoses share, such as the attack's `steps`."""
        each = (
            one
            for subjects in self.diagnoses.values()
            for seeds in subjects.values()
            for one in seeds.values()
        )
        return next((diagnosis.facts for diagnosis in each), {})

    def stored_curves(self) -> tuple[list[float], dict[str, np.ndarray]]:
        """What earlier releases stored in place of radii: multiples of the threat's, and accuracies there."""
        multiples = self.diagnosis_facts().get("radii", [])
        names = self.diagnoses if multiples else ()
        return multiples, {name: subject_means(self.diagnosed(name, "standing")).mean(0) for name in names}

    def example(self) -> tuple[str, Mapping[str, np.ndarray]] | None:
        """The subject and the arrays of the baseline's first diagnosis that holds an example trial."""
        for subject, by_seed in self.diagnoses.get(FULL, {}).items():
            for diagnosis in by_seed.values():
                if "example/signals" in diagnosis.arrays:
                    return subject, diagnosis.arrays
        return None


@dataclass(frozen=True)
class Evidence:
    summary: Summary
    models: tuple[ModelEvidence, ...]
    """Those with a finished variant."""
    variants: dict[str, dict[str, Variant]]
    """All that the suite makes, by model and name."""
    splits: tuple[dict[str, Any], ...]
    """What is known of each subject's fold: its sizes, layout and scale."""
    tasks: int
    unfinished: int
    failures: tuple[Failure, ...]

    @classmethod
    def of(cls, run: RunFolder, pairs: Sequence[Pair] = (), results: Results | None = None) -> Self:
        manifest = run.manifest
        # Counted first: a run that goes on meanwhile may only be understated.
        unfinished = sum(not run.has(name) for name in manifest.tasks)
        asked = [
            (of.model, of.name, against.name)
            for pair in (*_settings(manifest.suite).pairs, *pairs)
            for of, against in pair.among(manifest.variants)
        ]
        results = results or Results.of(run)
        summary, finished = results.summary, results.finished
        models = tuple(_model(run, summary, model, finished, asked) for model in summary.models)
        variants = {model: run.variants_of(model) for model in manifest.suite["models"]}
        splits = tuple(splits_of(run))
        return cls(summary, models, variants, splits, len(manifest.tasks), unfinished, tuple(run.failures()))

    @property
    def suite(self) -> dict[str, Any]:
        return self.summary.provenance["suite"]

    @property
    def settings(self) -> Reporting:
        return _settings(self.suite)

    @property
    def threat(self) -> Threat:
        return Threat.model_validate(self.suite["threat"])

    @property
    def layout(self) -> Layout:
        return Layout.model_validate(self.splits[0]["layout"])

    @property
    def state(self) -> str | None:
        """What every table and figure must say of a run that lacks some tasks."""
        return "partial, failed run" if self.failures else "partial run" if self.unfinished else None

    def axis_label(self, metric: str) -> str:
        return (
            f"Balanced {metric} (%)"
            if self.summary.unequal_classes
            else f"{metric.capitalize()} accuracy (%)"
        )

    @property
    def interval_caveat(self) -> str:
        subjects, method = len(self.summary.subjects), "Intervals are Student's t over subjects"
        if subjects == 1:
            return "One subject gives no interval."
        if self.summary.folds_overlap:
            return f"{method}, and approximate because the folds share training data."
        return f"{method}."


def _settings(suite: Mapping[str, Any]) -> Reporting:
    return Reporting.model_validate(suite["report"])


def _model(
    run: RunFolder,
    summary: Summary,
    model: str,
    finished: list[Finished],
    asked: list[tuple[str, str, str]],
) -> ModelEvidence:
    variants = {variant.name: variant for variant in summary.variants if variant.model == model}
    points = {str(point.point): point for point in summary.points if point.model == model}
    chosen = [points[point].name for point in ("constraint", "robustness") if point in points]
    widest = [name for name, variant in variants.items() if variant.role == "candidate"][:1]
    pairs = [(name, FULL) for name in list(filter(None, chosen)) or widest]
    pairs += [(of, against) for owner, of, against in asked if owner == model]
    planned = run.variants_of(model)
    return ModelEvidence(
        name=model,
        variants=variants,
        planned=planned,
        scores=scores_for(model, finished),
        diagnoses={
            name: {
                subject: {seed: run.read("diagnose", model, name, subject, seed) for seed in variant.seeds}
                for subject in summary.subjects
            }
            for name, variant in variants.items()
            if run.has_all("diagnose", variant)
        },
        points=points,
        declared=tuple(comparison_family(run.manifest.suite["models"][model], planned)),
        pairs=tuple(pair for pair in dict.fromkeys(pairs) if set(pair) <= variants.keys()),
    )
