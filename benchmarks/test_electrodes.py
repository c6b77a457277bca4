"""Confirmation at 0.1 µV on real recordings. The peer is our own confirmation on the network's input."""

import time

import numpy as np
import pytest

import orbital_bench as ob
from benchmarks import workload
from benchmarks.conftest import timed
from benchmarks.workload import EPS, HELD_OUT
from orbital_bench.data.loading import load_trials
from orbital_bench.data.trials import Trials

# The radius on the input, and the share of survivors that should be proved at the electrodes.
CHAINS = {"standardised": (EPS, 0.7), "microvolts": (0.1, 0.9)}


@pytest.mark.parametrize("model", ["eegnet", "shallow"])
@pytest.mark.parametrize("scale", CHAINS)
def test_confirmation(race, pytestconfig, scale, model):
    (eps, goal), run = CHAINS[scale], workload.real(scale)
    decoder = ob.load(run.path, "Full", model=model, subject=HELD_OUT[0])
    dataset = ob.create(ob.Dataset, run.manifest.suite["dataset"])
    trials = Trials.join([load_trials(dataset, one, decoder.preprocessing, origins=True) for one in HELD_OUT])
    trials = trials.take(
        np.sort(np.random.default_rng(0).permutation(len(trials))[: pytestconfig.getoption("trials")])
    )
    busy = {}

    def confirm(radius, trials=trials, **options):
        start = time.process_time()
        outcomes = ob.evaluate(decoder.net, trials, eps=radius, **options)
        busy[radius] = time.process_time() - start
        return outcomes

    for radius in (eps, "0.1uV"):  # Loads the kernels.
        confirm(radius, trials.take(np.arange(4)), attacks={"name": "pgd", "steps": 1, "restarts": 1})
    seconds, on_input = timed(lambda: confirm(eps))

    def note(ours):
        proved, survivors = ours.certified.sum(), ours.union.sum()
        return (
            f"{ours.clean.sum()} correct; {proved} of {survivors} survivors proved"
            f"{' (MISSED)' * bool(proved < goal * survivors)} in {busy['0.1uV']:.1f} s of CPU time; "
            f"on the input, {on_input.certified.sum()} of {on_input.union.sum()} in {busy[eps]:.1f} s"
        )

    name = f"{model} confirmation at the electrodes, real data, {scale}"
    race(name, lambda: confirm("0.1uV"), seconds, goal=0.33, rounds=1, warm_up=0, note=note)
