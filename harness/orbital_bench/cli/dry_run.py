"""`orbital-bench run --dry-run`."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace
from datetime import timedelta

import click
from rich.filesize import decimal

from orbital_bench.analysis.recordings import by_subject
from orbital_bench.analysis.table import Table
from orbital_bench.analysis.tables import counted
from orbital_bench.report.terminal import show
from orbital_bench.study import recordings
from orbital_bench.study.execution.devices import worker_devices
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.planning.plan import Plan
from orbital_bench.study.remaining import remaining

SUBJECTS_SHOWN, NOTES_SHOWN, NOTICES_SHOWN, NOTE_CHARACTERS = 9, 7, 2, 240


def show_plan(
    plan: Plan, folder: RunFolder, device: str, jobs: int | None, as_json: bool, whole: bool
) -> None:
    """It fits a screen, unless the `whole` is asked for."""
    store, missing = folder.store, remaining(plan, folder, plan.tasks.values())
    expected = plan.expected(store) if missing else []
    keys = {task.key for task in missing}
    cached = {name: task.key not in keys for name, task in plan.tasks.items()}
    read = recordings.read_ahead(plan, store)
    if not as_json:
        for name, held in cached.items() if whole else ():
            click.echo(f"{'cached' if held else 'to run'}  {name}")
        table = by_subject(read, plan.suite.dataset.simulated)
        show([table if whole else _abridged(table)])
        for line in _overview(plan, cached, len(expected)):
            click.echo(line)

    cost = None
    if missing:
        try:
            devices = worker_devices(device, jobs)
            click.echo("Timing a sample of each kind of task.", err=True)
            from orbital_bench.study.execution.estimate import estimate

            cost = estimate(plan, missing + expected, store, devices)
        except Exception as error:  # The list holds all the same, as on a login node without the GPU.
            click.echo(f"No estimate: {str(error) or repr(error)}", err=True)

    if as_json:
        tasks = [{"name": name, "cached": held} for name, held in cached.items()]
        subjects = [subject.model_dump(mode="json") for subject in read]
        answer = {"tasks": tasks, "later_tasks": len(expected), "recordings": subjects}
        click.echo(json.dumps(answer | {"estimate": cost and asdict(cost)}, indent=1))
    elif cost:
        duration = timedelta(minutes=max(1, round(cost.seconds / 60)))
        click.echo(
            f"Estimate: about {duration} with {counted(cost.workers, 'worker')} on this machine, "
            f"and {decimal(cost.disk_bytes)} of disk."
        )


def _abridged(table: Table) -> Table:
    notes = [textwrap.shorten(note, NOTE_CHARACTERS, placeholder=" …") for note in table.notes[:NOTES_SHOWN]]
    if len(table.rows) > SUBJECTS_SHOWN or notes != list(table.notes):
        notes.append(f"--tables shows all of this, for {counted(len(table.rows), 'subject')}.")
    return replace(table, rows=table.rows[:SUBJECTS_SHOWN], notes=notes)


def _overview(plan: Plan, cached: dict[str, bool], later: int) -> Iterator[str]:
    yield from plan.notices[:NOTICES_SHOWN]
    yield (
        f"{counted(len(plan.variants), 'variant')} of {counted(len(plan.suite.models), 'model')}, "
        f"for {counted(len(plan.subjects), 'subject')} and {counted(len(plan.suite.seeds), 'seed')}"
    )
    stages = Counter(name.partition("/")[0] for name, held in cached.items() if not held)
    listed = f" ({', '.join(f'{count} {stage}' for stage, count in stages.items())})" * bool(stages)
    yield f"{len(cached)} tasks: {sum(cached.values())} cached, {stages.total()} to run{listed}"
    if later:
        yield f"About {later} more follow for the operating points, once those are known"
