"""`orbital-bench cache`."""

from collections import defaultdict
from pathlib import Path

import click


@click.command("cache")
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--prune", is_flag=True, help="Delete the results that the run's current suite does not use.")
def command(run: Path, prune: bool) -> None:
    """Show what a run's store holds, by stage."""
    from orbital_bench.analysis.table import Table
    from orbital_bench.cli.terminal import show
    from orbital_bench.study.folder import RunFolder

    folder = RunFolder(run)
    stages = {key: name.partition("/")[0] for name, key in folder.manifest.tasks.items()}
    if prune:
        with folder.locked():
            used = set(RunFolder(run).manifest.tasks.values())
            for key in set(folder.store.stored_keys()) - used:
                folder.store.path(key).unlink()
    sizes = defaultdict(list)
    for key in folder.store.stored_keys():
        sizes[stages.get(key, "unused")].append(folder.store.path(key).stat().st_size)
    rows = tuple((stage, str(len(each)), f"{sum(each) / 1e6:.1f}") for stage, each in sorted(sizes.items()))
    notes = ("Unused results are from earlier suites or code. --prune deletes them.",) * ("unused" in sizes)
    show([Table("cache", f"The store of {run}", ("Stage", "Results", "MB"), rows, notes)])
