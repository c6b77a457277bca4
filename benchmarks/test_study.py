"""The whole of orbital-simulated.yaml through the command line."""

import subprocess
from functools import cache
from itertools import product
from pathlib import Path

import loky
import numpy as np
import pytest
import torch

from benchmarks.conftest import timed
from benchmarks.peer_training import peer_epoch
from benchmarks.test_confirmation import COMMAND, peer
from benchmarks.workload import EPS
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.robustness.outcomes import Outcomes
from orbital_bench.study.folder import RunFolder

SAMPLE = 32


def run_study(out, jobs, *overrides):
    settings = [word for override in overrides for word in ("--set", override)]
    subprocess.run(
        [COMMAND, "run", "orbital-simulated", "--out", out, "--jobs", str(jobs), *settings], check=True
    )
    return RunFolder(Path(out))


def peer_seconds(run):
    """Extrapolated: timed samples of each stage at each width, times the epochs and trials of the run.

    It leaves out the peer's preprocessing, validation passes, screening, QAT, examinations and
    profiling, all of which our time has.
    """
    subjects, fold = run.manifest.setting.subjects, run.fold("1", 1)
    train, test = ((torch.from_numpy(part.x), torch.from_numpy(part.y)) for part in (fold.train, fold.test))
    variants = [variant for variant in run.manifest.variants if variant.role != "quantised"]
    samples = {
        (variant.model, variant.widths): variant for variant in variants if variant.role == "candidate"
    }

    @cache
    def seconds_per_trial(model, widths):
        where = (model, samples[model, widths].name, 1, 1)
        net = Decoder.from_artefact(run.read("decoder", *where)).net
        outcomes = Outcomes.from_artefact(run.read("confirm", *where))
        seconds = {
            objective: timed(peer_epoch(net, objective, train[0][:SAMPLE], train[1][:SAMPLE], SAMPLE))[0]
            / SAMPLE
            for objective in ("clean", "trades")
        }
        for group, among in {"survivor": outcomes.union, "broken": outcomes.clean & ~outcomes.union}.items():
            rows = np.flatnonzero(among)[:2]
            seconds[group] = peer(net, test[0][rows], test[1][rows], EPS)[0] / len(rows)
        return seconds

    total = 0
    for variant, subject in product(variants, subjects):
        seconds = seconds_per_trial(variant.model, variant.widths)
        for seed in variant.seeds:
            where = (variant.model, variant.name, subject, seed)
            epochs = run.read("decoder", *where).facts.get("epochs", 0)
            outcomes = Outcomes.from_artefact(run.read("confirm", *where))
            total += epochs * len(fold.train) * seconds["trades" if variant.recovery == "TRADES" else "clean"]
            total += outcomes.union.sum() * seconds["survivor"]
            total += (outcomes.clean & ~outcomes.union).sum() * seconds["broken"]
    return float(total)


@pytest.mark.headline
def test_against_the_peer(race, pytestconfig, tmp_path):
    whole, jobs = pytestconfig.getoption("whole_study"), loky.cpu_count()
    out = pytestconfig.getoption("study_out") or tmp_path
    assert not Path(out, "store").exists(), "a timed study starts from an empty store"
    race(
        f"orbital-simulated, {'whole' if whole else 'one subject and seed'}, {jobs} cores each",
        lambda: run_study(out, jobs, *(() if whole else ("dataset.subjects=[1]", "seeds=[1]"))),
        lambda run: peer_seconds(run) / jobs,
        125,
        rounds=1,
        warm_up=0,
        note="the peer's time is extrapolated",
    )


def test_two_workers(race, tmp_path):
    """The peer here is our own single worker."""
    part = (
        "profiling=null",
        "dataset.subjects=[1, 2]",
        "seeds=[1]",
        "models.shallow=null",
        "models.eegnet.widths=[25]",
        "models.eegnet.qat=null",
    )
    alone, _ = timed(lambda: run_study(tmp_path / "one", 1, *part))
    race(
        "two workers against one",
        lambda: run_study(tmp_path / "two", 2, *part),
        alone,
        1.8,
        rounds=1,
        warm_up=0,
    )
