"""Past each stated limit the command refuses, in a process that could not have done the work."""

import json
import os
import re
import resource
import subprocess

import pytest

from tests.study.conftest import COMMAND

MEMORY, CPU_SECONDS = 600 * 2**20, 30
MODEL = "models: {eegnet: {}}\n"


def doubling(template):
    return "".join(f"a{i + 1}: &a{i + 1} {template.replace('@', f'*a{i}')}\n" for i in range(30))


def numbers(count):
    return json.dumps(list(range(1, count + 1)), separators=(",", ":"))


SUITES = {
    "nesting": ("threat: " + "[" * 200_000, "nested more than 32"),
    "aliases": ("a0: &a0 [1, 1]\n" + doubling("[@, @]"), "aliases are expanded"),
    "merges": ("a0: &a0 {k: 1}\n" + doubling("{<<: [@, @]}"), "nested more than 32|aliases are expanded"),
    "widths": (
        f"models: {{eegnet: {{widths: {[20 + i / 1000 for i in range(9000)]}}}}}",
        "at most 100 items",
    ),
    "models": (
        json.dumps({"models": {f"m{i}": {"architecture": "eegnet"} for i in range(900)}}),
        "at most 100",
    ),
    "seeds": (f"{MODEL}seeds: {numbers(9000)}", "at most 1000 items"),
    "subjects": (f"{MODEL}dataset: {{subjects: {numbers(9000)}}}", "the limit is 1,000"),
    "plan": (
        f"{MODEL}seeds: {numbers(1000)}\ndataset: {{subjects: {numbers(1000)}}}",
        "the limit is 100,000",
    ),
    "simulation": (f"{MODEL}dataset: {{days: 1{'0' * 400}}}", "simulate fewer trials"),
}


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))

    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [COMMAND, *arguments], capture_output=True, text=True, preexec_fn=cap, env=environment
    )
    assert done.returncode == 2, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr


def sparse_gigabytes(path):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.truncate(4 * 2**30)
    return path


@pytest.mark.parametrize("limit", SUITES)
def test_a_suite_past_a_limit(limit, tmp_path):
    text, cause = SUITES[limit]
    (tmp_path / "suite.yaml").write_text(text)
    assert re.search(cause, capped("run", tmp_path / "suite.yaml", "--out", tmp_path / "run"))
    assert not (tmp_path / "run").exists()


def test_a_huge_suite(tmp_path):
    assert "at most 256 KiB" in capped("validate", sparse_gigabytes(tmp_path / "suite.yaml"))


def test_a_huge_leaderboard_file(tmp_path):
    sparse_gigabytes(tmp_path / "boards/huge.json")
    assert "limit of 2 MiB" in capped("leaderboard", "build", "--dir", tmp_path)
