"""The `orbital-bench` command. Exit codes: 0 done, 1 failed, 2 bad input."""

import sys
import warnings
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from orbital_bench.errors import InputError, RunError
from orbital_bench.garbage import collect_seldom

COMMANDS = (
    "run",
    "evaluate",
    "report",
    "export",
    "profile",
    "validate",
    "schema",
    "doctor",
    "cache",
    "plugins",
    "leaderboard",
)


class Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        # Windows redirects output in cp1252, which lacks ℓ∞ and many names. Like our files, it is UTF-8.
        for stream in sys.stdout, sys.stderr:
            if isinstance(stream, TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"orbital_bench.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, RunError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="orbital-bench")
def main() -> None:
    """How far an EEG decoder can be compressed, how robust it stays, and what it costs on the device."""
    # braindecode warns of MNE's plans on import, which no user of ours can act on.
    warnings.filterwarnings("ignore", category=FutureWarning)
    click.get_current_context().call_on_close(collect_seldom())
