"""`orbital-bench report`."""

from pathlib import Path

import click


@click.command("report")
@click.argument("run", type=click.Path(path_type=Path))
@click.option(
    "--pair",
    "pairs",
    nargs=2,
    multiple=True,
    metavar="OF AGAINST",
    help="Also compare these two variants trial by trial, in every model that has both.",
)
def command(run: Path, pairs: tuple[tuple[str, str], ...]) -> None:
    """Rebuild a run's report from its store, and print the page's path.

    RUN is the run's folder. An unfinished run is marked as partial.
    """
    from orbital_bench.report.build import write_report
    from orbital_bench.study.folder import RunFolder
    from orbital_bench.suite.reporting import Pair

    asked = [Pair(of=of, against=against) for of, against in pairs]
    click.echo(write_report(RunFolder(run.expanduser()), asked, force=True))
