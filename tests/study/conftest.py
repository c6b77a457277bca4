import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
COMMAND = str(Path(sys.executable).with_name("orbital-bench"))


def arguments(out, *extra, plugin=HERE / "toys.py"):
    return [COMMAND, "run", str(HERE / "toys.yaml"), "--plugin", str(plugin), "--out", str(out), *extra]


def run_toys(out, *extra, code=0, **options):
    done = subprocess.run(arguments(out, *extra, **options), capture_output=True, text=True, timeout=600)
    assert done.returncode == code, done.stderr
    return done


def to_run(out, *extra, **options):
    """A device that is not there spares the wait for an estimate."""
    listed = run_toys(out, "--dry-run", "--json", *extra, "--device", "none", **options)
    tasks = json.loads(listed.stdout)["tasks"]
    return {task["name"] for task in tasks if not task["cached"]}


def outcomes(out):
    return (out / "outcomes.csv").read_bytes()


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """The toy study, run in one go by one worker."""
    out = tmp_path_factory.mktemp("reference") / "a run"
    run_toys(out, "--jobs", "1")
    return out


@pytest.fixture
def finished(reference, tmp_path):
    return shutil.copytree(reference, tmp_path / "run")
