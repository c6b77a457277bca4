"""Follows the tutorial on a network and recordings of one's own, command by command."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import orbital_bench as ob
from tests.deploy.c_cases import Built, needs_compiler

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/tutorial-own-decoder.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_it_shows_the_suite_that_is_run():
    assert blocks("yaml") == [(ROOT / "examples/own/suite.yaml").read_text(encoding="utf-8")]


@needs_compiler
def test_it_ends_in_a_pruned_certified_and_exported_decoder(recordings, tmp_path):
    work = shutil.copytree(ROOT / "examples/own", tmp_path / "own")
    (work / "muse-p300").symlink_to(recordings / "muse-p300")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    said = []
    for command in blocks("sh"):
        done = subprocess.run(shlex.split(command), cwd=work, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        said.append(done.stdout + done.stderr)

    shown = blocks("text")
    assert shown[0] in said[0]
    assert shown[3] in said[3]
    assert shown[4] in said[5]
    frequent, rare = map(int, re.fullmatch(r"frequent: (\d+) of 804\nrare: (\d+) of 158\n", said[2]).groups())

    full, half = json.loads((work / "runs/mine/summary.json").read_text(encoding="utf-8"))["variants"]
    assert [(one["widths"], one["parameters"]) for one in (full, half)] == [([8, 16], 1578), ([4, 8], 726)]
    for one in (full, half):
        assert one["union"] - 0.01 < one["certified"] <= one["union"] < one["clean"]
        assert one["balanced"]["certified"] > 0.55
    assert round(half["clean"] * 962) == frequent + rare
    assert rare > 79
    assert "Ship mine Half." in said[1]

    built = Built(ob.load(work / "runs/mine", "Half"), tmp_path, 32)
    assert built.program.source == (work / "firmware/decoder.c").read_text(encoding="utf-8")
    run = np.loadtxt(min(work.glob("muse-p300/subject1/session3/*.csv")), delimiter=",", skiprows=1)
    assert built.error(run[:, 1:5].T.astype(np.float32)) < 1e-4
