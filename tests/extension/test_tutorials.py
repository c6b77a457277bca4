"""The tutorials show the code in examples/, which examples/run.sh installs and runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("kind", ["attack", "model"])
def test_a_tutorial_shows_the_code_that_is_run(kind):
    page = (ROOT / f"docs/tutorial-{kind}.md").read_text(encoding="utf-8")
    files = [
        path for path in (ROOT / "examples" / kind).rglob("*") if path.suffix in (".py", ".toml", ".yaml")
    ]
    blocks = re.findall(r"```(?:python|toml|yaml)\n(.*?)```", page, re.DOTALL)
    assert blocks
    for block in blocks:
        assert any(block in path.read_text(encoding="utf-8") for path in files), block


def test_the_attack_takes_under_thirty_lines():
    assert len((ROOT / "examples/attack/momentum_attack.py").read_text().splitlines()) < 30
