"""`orbital-bench profile`."""

from __future__ import annotations

import json
import shlex
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from orbital_bench.cli.shared import json_option, plugin_option
from orbital_bench.errors import InputError, RunError

if TYPE_CHECKING:
    from orbital_bench.deploy.settings import Profiling
    from orbital_bench.study.folder import RunFolder

say = partial(click.echo, err=True)
PATH = click.Path(path_type=Path)


@click.command("profile")
@click.argument("folder", metavar="RUN", type=PATH)
@click.option("--bundle", metavar="DIR", type=PATH, help="Write a folder that measures on a board.")
@click.option("--import", "result", metavar="FILE", type=PATH, help="Merge the result.json of a bundle.")
@click.option(
    "--backend",
    metavar="NAME",
    help="A name, or YAML such as '{name: onnxruntime, provider: cuda}'. "
    "[default: the suite's; for a bundle, tensorrt]",
)
@click.option(
    "--precision",
    "precisions",
    multiple=True,
    type=click.Choice(["fp32", "fp16", "int8"], case_sensitive=False),
    help="Repeat it for several. [default: the suite's, or the backend's usual]",
)
@click.option(
    "--set",
    "overrides",
    metavar="KEY=VALUE",
    multiple=True,
    help="Change the suite's `profiling` block, such as seconds=10 or 'graphs=[folded, unfolded]'.",
)
@plugin_option
@json_option
def command(
    folder: Path,
    bundle: Path | None,
    result: Path | None,
    backend: str | None,
    precisions: tuple[str, ...],
    overrides: tuple[str, ...],
    as_json: bool,
) -> None:
    """Measure a run's decoders here or on a board.

    With no option, it measures on this machine. The rows join the run's summary, report and efficiency point.
    """
    from orbital_bench.analysis.hardware import hardware_tables
    from orbital_bench.analysis.tables import operating_points
    from orbital_bench.analysis.verdict import answer
    from orbital_bench.extension import user_files
    from orbital_bench.report.build import publish
    from orbital_bench.report.terminal import show, show_answer
    from orbital_bench.study.folder import RunFolder
    from orbital_bench.study.measuring import hardware
    from orbital_bench.study.measuring.bundle import read_result

    if result and (bundle or backend or precisions or overrides):
        raise InputError("--import takes its settings from the bundle; give it no other option but --json")
    run = RunFolder(folder.expanduser())
    backend = backend or ("tensorrt" if bundle else None)
    profiling = None if result else _settings(run, backend, precisions, overrides)
    lacking: list[str] = []
    run.manifest  # noqa: B018  Locking would make a folder of a mistyped name.
    with run.locked():
        # A rerun may have ended since the manifest was read.
        run = RunFolder(run.path)
        if not bundle:
            run.refuse_lost_results()
            run.refuse_edited()
        if result:
            found, lacking = read_result(run, result.expanduser())
            hardware.add(run, found)
            say(f"Merged {len(found)} measurements into {folder}")
        elif profiling and bundle:
            _bundle(run, profiling, bundle.expanduser(), as_json)
            return
        elif profiling:
            _measure(run, profiling, "--backend" if backend else None)
        summary = publish(run, run.manifest)
    if as_json:
        click.echo(summary.model_dump_json(indent=1))
    else:
        show([*hardware_tables(summary), operating_points(summary)])
        show_answer(summary, answer(summary, str(run.path), list(user_files.given)))
    if lacking:
        raise RunError("\n  ".join(["the result lacks some of the bundle's models:", *lacking]))


def _settings(
    run: RunFolder, backend: str | None, precisions: tuple[str, ...], overrides: tuple[str, ...]
) -> Profiling:
    from orbital_bench.deploy.settings import Deployment, Profiling
    from orbital_bench.suite.document import Document, parse
    from orbital_bench.suite.loader import validated

    block = Document(deepcopy(run.manifest.suite.get("profiling") or {}), {(): "profiling"})
    profiling = validated(Profiling, block, [one.removeprefix("profiling.") for one in overrides])
    targets = profiling.targets
    if backend:
        asked = parse(backend, "--backend", numbered=False).values
        named = [one for deployment in targets for one in deployment.chain() if one.backend.name == asked]
        given = Document({"backend": asked}, {(): "--backend"})
        chosen = named[0] if named else validated(Deployment, given)
        # Asked for by name, it is no fallback: it has none itself, and gets the block's timing.
        targets = (Deployment(backend=chosen.backend, precisions=chosen.precisions),)
    if precisions:
        # A fallback or an optional emulator may lack these precisions, so it is dropped.
        changes = {"precisions": precisions, "otherwise": None}
        kept = (one for one in targets if not (one.optional and one.emulated))
        targets = tuple(one.model_copy(update=changes) for one in kept)
    return profiling.model_copy(update={"targets": targets})


def _measure(run: RunFolder, profiling: Profiling, option: str | None) -> None:
    available = profiling.availability(run.preprocessing, option)  # Before the wait for torch.
    if not available.ready:
        raise InputError(" ".join(["no target is left to measure.", *available.substitutions]))
    from orbital_bench.study.measuring.profiler import measure_here

    for line in available.substitutions:
        say(line)
    if durations := [profiling.on(one).duration for one, _ in available.ready if not one.emulated]:
        say(f"Each export takes {max(durations):g} s. Keep the machine idle.")
    measure_here(run, profiling, available.ready, say)


def _bundle(run: RunFolder, profiling: Profiling, folder: Path, as_json: bool) -> None:
    from orbital_bench.study.measuring.profiler import bundle

    count = bundle(run, profiling, folder, say)
    minutes = count * profiling.duration / 60
    say(f"Wrote {count} exports to {folder} ({minutes:.1f} min of timing). Copy it to the board, and there:")
    say(f"  sudo -E python3 {shlex.quote(str(Path(folder.resolve().name, 'run.py')))}")
    say("Then bring back its result.json:")
    say(f"  orbital-bench profile {shlex.quote(str(run.path))} --import result.json")
    if as_json:
        click.echo(json.dumps({"bundle": str(folder), "exports": count}))
