"""What certificates prove, and spare, on a trained Deep4Net. The peer is our own attacks without them."""

import pytest

import orbital_bench as ob
from benchmarks import workload
from benchmarks.conftest import timed
from benchmarks.workload import EPS

# The suite, and the epochs.
STUDIES = {"real": ("physionet", 30), "simulated": ("orbital-simulated", 60)}


@pytest.mark.parametrize("data", STUDIES)
def test_deep4net(race, pytestconfig, data):
    run = workload.deep("Deep4Net", *STUDIES[data])
    net, x, y = workload.tested(run, "deep", pytestconfig.getoption("trials"))
    seconds, attacked = timed(lambda: ob.evaluate(net, x, y, eps=EPS, certify=False))

    def note(ours):
        assert not (ours.certified & ~attacked.union).any()
        return f"{ours.clean.sum()} correct, {attacked.union.sum()} survive, {ours.certified.sum()} certified"

    ours = lambda: ob.evaluate(net, x, y, eps=EPS)  # noqa: E731
    race(
        f"Deep4Net confirmation with certificates, {data} data", ours, seconds, rounds=1, warm_up=0, note=note
    )
