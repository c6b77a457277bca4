"""What certificates prove, and spare, on a trained Deep4Net. The peer is our own attacks without them."""

import os
from pathlib import Path

import numpy as np
import pytest

import orbital_bench as ob
from benchmarks.conftest import timed
from benchmarks.workload import EPS

DEEP = {"architecture": {"name": "braindecode", "model": "Deep4Net"}, "widths": [0]}
ONE_STEP = {"name": "pgd", "steps": 1, "restarts": 1}
ONLY_TRAINING = {
    "seeds": [1],
    "recovery": {"objectives": ["clean"], "epochs": 1},
    "screening": ONE_STEP,
    "attacks": [ONE_STEP],
    "certify": False,
    "profiling": None,
    "report.diagnostics": False,
}
# The suite, the subjects to test on, the epochs, and what else differs from the suite.
STUDIES = {
    "real": ("physionet", [1, 7, 15], 30, {"preprocessing.band": [0.5, 38], "split.test": [1, 7, 15]}),
    "simulated": ("orbital-simulated", [1], 60, {"dataset.subjects": [1]}),
}


@pytest.mark.parametrize("data", STUDIES)
def test_deep4net(race, pytestconfig, data):
    suite, subjects, epochs, changes = STUDIES[data]
    if data == "real" and "MNE_DATA" not in os.environ:
        pytest.skip("set MNE_DATA to the folder that holds PhysioNet's recordings, or is to hold them")
    folder, deep = (
        Path(f".benchmarks/deep4net-{data}"),
        DEEP | {"training": {"epochs": epochs, "patience": None}},
    )
    ob.run(
        suite,
        folder,
        overrides={**ONLY_TRAINING, **changes, "models": {"eegnet": None, "shallow": None, "deep": deep}},
        quiet=True,
    )
    net = ob.load(folder, "Full", subject=subjects[0]).net
    tests = [ob.RunFolder(folder).fold(str(subject), 1).test for subject in subjects]
    x, y = np.concatenate([test.x for test in tests]), np.concatenate([test.y for test in tests])
    rows = np.random.default_rng(0).permutation(len(x))[: pytestconfig.getoption("trials")]
    seconds, attacked = timed(lambda: ob.evaluate(net, x[rows], y[rows], eps=EPS, certify=False))

    def note(ours):
        assert not (ours.certified & ~attacked.union).any()
        return f"{ours.clean.sum()} correct, {attacked.union.sum()} survive, {ours.certified.sum()} certified"

    ours = lambda: ob.evaluate(net, x[rows], y[rows], eps=EPS)  # noqa: E731
    race(
        f"Deep4Net confirmation with certificates, {data} data", ours, seconds, rounds=1, warm_up=0, note=note
    )
