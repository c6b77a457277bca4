import pytest
from click.testing import CliRunner

from orbital_bench.cli.main import main
from orbital_bench.extension import registry


@pytest.fixture
def plugins():
    """`plugins("check", "pgd", exits=0)` runs that command. What it loads is forgotten after the test."""

    def invoke(*arguments, exits=0):
        result = CliRunner().invoke(main, ["plugins", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return result

    yield invoke
    registry.installed.cache_clear()
