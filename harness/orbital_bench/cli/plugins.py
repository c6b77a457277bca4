"""`orbital-bench plugins`."""

import inspect
import json

import click

from orbital_bench.cli.shared import json_option, plugin_option


@click.group("plugins")
def command() -> None:
    """List the installed plugins."""


@command.command("list")
@plugin_option
@json_option
def list_plugins(as_json: bool) -> None:
    """Show every plugin with its options, and those that failed to load."""
    from orbital_bench.extension import registry

    installed = registry.installed()
    rows = [
        {
            "kind": kind,
            "name": name,
            "origin": entry.origin,
            "summary": inspect.cleandoc(entry.plugin.__doc__ or "").partition("\n")[0],
            "options": list(entry.plugin.model_fields),
        }
        for kind in registry.KINDS
        for (of, name), entry in installed.entries.items()
        if of == kind
    ]
    if as_json:
        click.echo(json.dumps({"plugins": rows, "problems": installed.problems}, indent=1))
        return
    for row in rows:
        click.echo(
            f"{row['kind']} {click.style(row['name'], bold=True)} ({row['origin']})\n    {row['summary']}"
        )
        if row["options"]:
            click.echo(f"    options: {', '.join(row['options'])}")
    for problem in installed.problems:
        click.echo(f"Not loaded: {problem}", err=True)
