"""The tasks behind the report's margins, gradients, accuracy curves and example trial."""

from itertools import product
from typing import TYPE_CHECKING

from orbital_bench.study.planning.task import task_name

if TYPE_CHECKING:
    from orbital_bench.study.planning.plan import Plan


def add_diagnostics(plan: "Plan") -> None:
    """For the baselines, the candidates and the suite's pairs: the variants that a figure can show."""
    suite = plan.suite
    paired = {
        variant for pair in suite.report.pairs for both in pair.among(plan.variants) for variant in both
    }
    # They attack each trial alone, which says nothing of one perturbation for all trials.
    if not suite.report.diagnostics or suite.threat.universal:
        return
    variants = [v for v in plan.variants if v.contends or v in paired]
    for variant, subject in product(variants, plan.subjects):
        for seed in variant.seeds:
            cell = (variant.model, variant.name, subject, seed)
            plan.add_on_fold(
                task_name("diagnose", *cell),
                "orbital_bench.study.stages.diagnose:diagnose",
                subject,
                seed,
                {
                    "threat": suite.threat,
                    "radii": sorted({1.0, *suite.report.radii}),
                    "example": variant.role == "baseline"
                    and (subject, seed) == (plan.subjects[0], suite.seeds[0]),
                },
                {
                    "decoder": plan.decoder(variant, subject, seed),
                    "outcomes": plan.tasks[task_name("confirm", *cell)],
                },
                cost_class=variant.model,
            )
