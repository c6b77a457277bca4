"""What each trial's radii cost, and how near they lie. The peer is our own confirmation at one radius."""

from functools import cache

import numpy as np
import pytest
import torch

import orbital_bench as ob
from benchmarks import workload
from benchmarks.conftest import timed
from orbital_bench.data.loading import load_trials
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.trials import Trials
from orbital_bench.robustness.confirmation import confirm
from orbital_bench.robustness.evaluation import PAPER_ATTACKS
from orbital_bench.robustness.radii import with_radii
from orbital_bench.robustness.threat import Threat

SUBJECTS = {"simulated": [1], "real": [41, 42, 43]}


@cache
def study(data):
    if data == "simulated":
        return workload.study()
    subjects = {"dataset.subjects": list(range(24, 44)), "split.test": [40, *SUBJECTS[data]]}
    return workload.trained("radii", "physionet", subjects | {"models": workload.BOTH})


@pytest.mark.parametrize("eps", [workload.EPS, "0.1uV"])
@pytest.mark.parametrize("model", ["eegnet", "shallow"])
@pytest.mark.parametrize("data", SUBJECTS)
def test_radii(race, pytestconfig, data, model, eps):
    folder, subjects, threat = study(data), SUBJECTS[data], Threat(eps=eps)
    decoder = ob.Decoder.from_artefact(folder.read("decoder", model, "Full", subjects[0], 1))
    dataset = ob.create(ob.Dataset, folder.manifest.suite["dataset"])
    chain = Preprocessing(**folder.manifest.suite["preprocessing"])
    parts = {str(one): load_trials(dataset, one, chain, origins=True) for one in subjects}
    split = folder.cell(str(subjects[0]), 1).split
    tests = parts.values() if data == "real" else [split.fold(parts, "1", 1).test]
    trials = Trials.join(list(tests))
    trials = trials.take(
        np.random.default_rng(0).permutation(len(trials))[: pytestconfig.getoption("trials")]
    )
    given = decoder.net, torch.from_numpy(trials.x), torch.from_numpy(trials.y), threat
    electrodes = ob.Electrodes.of(trials) if threat.at_electrodes else None
    attacks = [ob.create(ob.Attack, name) for name in PAPER_ATTACKS]
    seconds, confirmed = timed(lambda: confirm(*given, attacks, electrodes=electrodes))

    def note(ours):
        safe, breaking = ours.safe_radius[ours.clean], ours.breaking_radius[ours.clean]
        return (
            f"{len(safe)} correct; median breaking radius {np.median(breaking):.3g}, safe / breaking "
            f"{np.median(safe / breaking):.2f}; {(confirmed.union & ~ours.union).sum()} more broken"
        )

    ours = lambda: with_radii(*given, confirmed, electrodes=electrodes)  # noqa: E731
    race(f"Radii of {model} around {eps}, {data} data", ours, seconds, rounds=1, warm_up=0, note=note)
