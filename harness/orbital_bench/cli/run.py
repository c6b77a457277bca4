"""`orbital-bench run`."""

import time
from datetime import timedelta
from pathlib import Path

import click

from orbital_bench.cli.shared import data_option, device_option, json_option, plugin_option, set_option


@click.command("run")
@click.argument("suite")
@click.option(
    "--out", metavar="DIR", type=click.Path(path_type=Path), help="The run's folder. [default: runs/SUITE]"
)
@data_option
@set_option
@click.option("--jobs", metavar="N", type=int, help="Worker processes. [default: one to a core, or to a GPU]")
@device_option
@click.option("--scheduler", metavar="ADDRESS", help="Train and attack on this Dask scheduler's workers.")
@plugin_option
@click.option(
    "--dry-run", is_flag=True, help="Count the tasks, show what is read, and estimate time and disk."
)
@click.option("--tables", is_flag=True, help="Print every table first; in a dry run, every task and subject.")
@json_option
def command(
    suite: str,
    out: Path | None,
    data: Path | None,
    overrides: tuple[str, ...],
    jobs: int | None,
    device: str,
    scheduler: str | None,
    dry_run: bool,
    tables: bool,
    as_json: bool,
) -> None:
    """Carry out a suite, or resume it.

    SUITE is a path, or the name of a packaged suite such as demo or orbital.
    """
    from orbital_bench.analysis.findings import finding_lines
    from orbital_bench.analysis.hardware import advice, hardware_tables
    from orbital_bench.analysis.tables import result_tables
    from orbital_bench.analysis.verdict import answer
    from orbital_bench.extension import user_files
    from orbital_bench.report.terminal import show, show_answer
    from orbital_bench.running import folder_of, plan_of, run
    from orbital_bench.study.folder import REPORT_PAGE

    folder = folder_of(suite, out)
    if dry_run:
        from orbital_bench.cli.dry_run import show_plan

        plan = plan_of(suite, data, overrides, download=False, device=device)
        show_plan(plan, folder, device, jobs, as_json, tables)
        return

    start = time.monotonic()
    summary = run(suite, out, data=data, overrides=overrides, jobs=jobs, device=device, scheduler=scheduler)
    took = timedelta(seconds=round(time.monotonic() - start))
    closing = [f"Done in {took}. The report is {folder.path / REPORT_PAGE}", *advice(summary, folder.path)]
    if as_json:
        click.echo(summary.model_dump_json(indent=1))
    else:
        if tables:
            show([*result_tables(summary), *hardware_tables(summary)])
            for line in (*finding_lines(summary), ""):
                click.echo(line)
        else:
            closing.insert(0, "For every table, add --tables to this command. Nothing is computed again.")
        show_answer(summary, answer(summary, str(folder.path), list(user_files.given)), closing)
    for line in closing:
        click.echo(line, err=True)
