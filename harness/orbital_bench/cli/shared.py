"""Options that several commands take."""

from pathlib import Path

import click


def _load_plugins(context: click.Context, parameter: click.Parameter, paths: tuple[Path, ...]) -> None:
    for path in paths:
        from orbital_bench.extension.registry import load_file

        load_file(path)


plugin_option = click.option(
    "--plugin",
    metavar="FILE.py",
    multiple=True,
    type=click.Path(path_type=Path),
    callback=_load_plugins,
    expose_value=False,
    help="Run a Python file, for its plugins or for networks of your own.",
)
set_option = click.option(
    "--set",
    "overrides",
    metavar="KEY=VALUE",
    multiple=True,
    help="Change the suite: a dotted key and a YAML value, such as threat.eps=0.01 or 'seeds=[1]'.",
)
data_option = click.option(
    "--data",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Where the recordings are, or are downloaded to.",
)
device_option = click.option("--device", default="cpu", show_default=True, help="cpu, cuda or cuda:N.")
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Put the result on standard output as JSON."
)
