import json
from pathlib import Path

import numpy as np

from orbital_bench.plugins.datasets.simulated import Simulated
from orbital_bench.study.provenance import data_sha256

BOARD = Path(__file__).parents[2] / "leaderboard/boards/simulated.json"
PROJECTIONS = {1: [7638.179, 10228.848, -1955.792, 650.524]}
"""For each version, what `projections` gave. Add a line for a new version, and change none."""


def projections():
    """Each depends on every sample, cue and label, but hardly on how a machine rounds."""
    found = []
    for options in (
        {},
        {"channels": 5, "classes": 2, "rate": 128, "suppression": 0.9, "lapses": 0, "seed": 3},
    ):
        for run in Simulated(runs=1, trials=8, **options).read(2, None):
            names = "".join([*run.channels, *run.labels, run.day, run.run]).encode()
            values = np.concatenate([run.signal.ravel(), run.cues, list(names)])
            found.append(values @ np.sin(np.arange(len(values), dtype=float) ** 2 % 1009))
    return found


def test_other_data_needs_another_version():
    np.testing.assert_allclose(projections(), PROJECTIONS[Simulated.simulator_version], rtol=0, atol=0.05)


def test_the_version_identifies_the_data_on_a_board(monkeypatch):
    board = json.loads(BOARD.read_text(encoding="utf-8"))["conditions"]["data_sha256"]
    assert data_sha256(Simulated(), None) == board
    monkeypatch.setattr(Simulated, "simulator_version", Simulated.simulator_version + 1)
    assert data_sha256(Simulated(), None) != board
