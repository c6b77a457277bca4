"""`orbital-bench schema`."""

import json

import click

from orbital_bench.cli.shared import plugin_option


@click.command("schema")
@plugin_option
def command() -> None:
    """Print the JSON Schema of a suite, with the installed plugins' options."""
    from orbital_bench.suite.schema import editor_schema

    click.echo(json.dumps(editor_schema(), indent=1))
