"""Profile a finished run with the tasks that a run would plan: here, or through a bundle on a board."""

from collections.abc import Callable, Iterator
from pathlib import Path

from orbital_bench.analysis.budget import Budget
from orbital_bench.artefact import Artefact
from orbital_bench.decoder.decoder import stored_model
from orbital_bench.deploy.settings import Profiling
from orbital_bench.errors import InputError
from orbital_bench.study import decoders
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.measuring import hardware
from orbital_bench.study.measuring.bundle import Cargo, write_bundle
from orbital_bench.study.planning.profiling import (
    Deployments,
    emulated_too,
    left_out,
    profiled,
    profiling_tasks,
)
from orbital_bench.study.planning.task import Task, call
from orbital_bench.study.stages.profile import prepare

Say = Callable[[str], object]


def measure_here(run: RunFolder, profiling: Profiling, ready: Deployments, say: Say) -> None:
    """Each row is kept as soon as it is measured."""
    measured = False
    for task, inputs in _exports(run, profiling, ready, say):
        if row := hardware.row_of(result := call(task.function, inputs, "cpu", task.options)):
            hardware.add(run, [row])
            measured = True
        else:
            say(result.facts["note"])
    if not measured:
        raise InputError(f"no decoder of {run.path} could be counted, for the reasons above")


def bundle(run: RunFolder, profiling: Profiling, folder: Path, say: Say) -> int:
    """For the first of the targets. Returns the number of exports."""
    deployment = profiling.targets[0]
    cargo = (
        Cargo(
            *prepare(inputs, task.options["cell"], task.options["export"], deployment.backend),
            inputs["replay"].arrays["worst"],
            task.options["cell"].fold(inputs).test.x,
        )
        for task, inputs in _exports(run, profiling, [(deployment, None)], say)
    )
    trials = run.fold(run.manifest.setting.subjects[0], run.manifest.suite["seeds"][0]).test.x
    return write_bundle(run, folder, deployment.backend, profiling, trials, cargo)


def _exports(
    run: RunFolder, profiling: Profiling, deployments: Deployments, say: Say
) -> Iterator[tuple[Task, dict[str, Artefact]]]:
    """Each task that measures an export, with its inputs."""
    suite = run.manifest.suite
    cell = run.cell(run.manifest.setting.subjects[0], suite["seeds"][0])
    results: dict[Task, Artefact] = {}

    def finished(result: Artefact) -> Task:
        results[task := Task("", "")] = result
        return task

    sources = {}
    emulating = any(one.emulated for one, _ in deployments)
    for variant in run.manifest.variants:
        screened = cell.seed in run.planned_seeds("screen", variant)
        if profiled(variant) or (emulating and screened and emulated_too(variant, Budget.of(suite))):
            stored = decoders.of_run(run, variant.model, variant.name, cell.subject, cell.seed).artefact
            sources[variant] = finished(stored), stored_model(stored)
    lines = left_out(deployments, sources)
    if len(lines) == len(sources) and not emulating:
        raise InputError(f"{run.path} has nothing to measure: {' '.join(lines)}")
    for line in lines:
        say(line)
    if emulating and not run.has("signal", cell.subject):
        raise InputError(
            f"{run.path} has not kept the recorded signal that an emulator plays; run its suite again"
        )
    threat = run.threat
    data = run.trials_for(cell), run.signal_for(cell) if emulating or threat.at_electrodes else {}
    trials, signal = ({name: finished(stored) for name, stored in part.items()} for part in data)
    if not (tasks := list(profiling_tasks(profiling, deployments, sources, cell, trials, signal, threat))):
        raise InputError(f"int8 is measured on QAT variants, and {run.path} has none; add a `qat` block")
    for task in tasks:
        inputs = {name: results[source] for name, source in task.inputs.items()}
        if task.exclusive:
            say(task.name)
            yield task, inputs
        # Earlier releases kept the worst inputs without the changes at the electrodes that make them.
        elif run.has(task.name) and (not emulating or "changes" in run.read(task.name).arrays):
            results[task] = run.read(task.name)
        else:
            results[task] = call(task.function, inputs, "cpu", task.options)
