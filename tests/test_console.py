"""Output survives a console that lacks our symbols, as Windows's does when it is redirected."""

import json
import os
import subprocess
import sys

import pytest

NAME = "Müller 被试 ℓ∞"
SCRIPT = """
import click
from orbital_bench.analysis.table import Table
from orbital_bench.cli import main, schema
from orbital_bench.report import terminal

@click.command(help={name})
def command():
    click.echo('"' + {name} + '"')
    terminal.show([Table("name", {name}, ("a",), (("1",),))])

schema.command = command
main.main()
"""


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_help_tables_and_json_lose_nothing(encoding):
    def printed(*arguments):
        command = [sys.executable, "-c", SCRIPT.format(name=ascii(NAME)), "schema", *arguments]
        environment = os.environ | {"PYTHONIOENCODING": encoding}
        return subprocess.run(command, env=environment, capture_output=True, check=True).stdout

    answer, title, *_ = printed().splitlines()
    assert json.loads(answer) == title.decode() == NAME
    assert NAME in printed("--help").decode()
