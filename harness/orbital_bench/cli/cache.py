"""`orbital-bench cache`."""

from collections import defaultdict
from pathlib import Path

import click


@click.command("cache")
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--prune", is_flag=True, help="Delete the results that neither the run nor its rerun uses.")
def command(run: Path, prune: bool) -> None:
    """Show what a run's store holds, by stage."""
    from orbital_bench.analysis.table import Table
    from orbital_bench.report.terminal import show
    from orbital_bench.study import cache
    from orbital_bench.study.folder import RunFolder

    folder = RunFolder(run.expanduser())
    if prune:
        cache.prune(folder)
    sizes = defaultdict(list)
    for key, use in cache.uses(folder).items():
        sizes[use].append(folder.store.path(key).stat().st_size)
    rows = tuple((stage, str(len(each)), f"{sum(each) / 1e6:.1f}") for stage, each in sorted(sizes.items()))
    unused = "Unused results are from earlier suites or code. --prune deletes them."
    notes = [unused] if cache.UNUSED in sizes else []
    show([Table("cache", f"The store of {run}", ("Stage", "Results", "MB"), rows, notes)])
