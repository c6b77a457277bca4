import pytest
from click.testing import CliRunner

from orbital_bench.cli.main import main
from tests.browser import chromium, visit  # noqa: F401


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "leaderboard"


@pytest.fixture
def cli(folder):
    """`cli("check", exits=1)` runs a leaderboard command on `folder`, and returns all that it printed."""

    def invoke(*arguments, exits=0):
        words = ["leaderboard", *map(str, arguments), "--dir", str(folder)]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return result.output

    return invoke
