"""`orbital-bench validate`."""

import click

from orbital_bench.cli.shared import json_option, plugin_option, set_option


@click.command("validate")
@click.argument("suite")
@set_option
@plugin_option
@json_option
def command(suite: str, overrides: tuple[str, ...], as_json: bool) -> None:
    """Check a suite without reading any data.

    With --json, print it with every default written out.
    """
    from orbital_bench.suite.loader import load_suite
    from orbital_bench.suite.variants import variants_of

    loaded = load_suite(suite, overrides)
    if as_json:
        click.echo(loaded.model_dump_json(indent=1))
        return
    click.echo(f"{suite} is valid.")
    for model in loaded.models:
        click.echo(f"{model}: {', '.join(variants_of(loaded, model))}")
