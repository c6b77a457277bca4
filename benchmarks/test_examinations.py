"""What each examination adds on real recordings, from Python and from the command line.

The peer is our own confirmation on the network's input, of the same trials and through the same interface.
"""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

import pytest

import orbital_bench as ob
from benchmarks import workload
from benchmarks.conftest import timed
from benchmarks.test_confirmation import COMMAND
from benchmarks.workload import HELD_OUT
from orbital_bench.data.loading import load_trials
from orbital_bench.data.trials import Trials

ASKED = {
    "0.1 µV": {"eps": "0.1uV"},
    "radii": {"radii": True},
    "faults": {"faults": True},
    "sensitivity": {"sensitivity": True},
}
# Subjects and runs, of 15 trials each.
SIZES = {"small": (HELD_OUT[:1], [4]), "large": (HELD_OUT, [3, 4, 7, 8, 11, 12])}


def dataset_of(size):
    return ob.create(ob.Dataset, workload.real().manifest.suite["dataset"] | {"runs": SIZES[size][1]})


@cache
def from_python(model, size):
    decoder = ob.load(workload.real().path, "Full", model=model, subject=HELD_OUT[0])
    parts = [
        load_trials(dataset_of(size), one, decoder.preprocessing, origins=True) for one in SIZES[size][0]
    ]
    trials = Trials.join(parts)
    return lambda **asked: len(ob.evaluate(decoder.net, trials, **asked).clean)


@cache
def from_the_command_line(model, size):
    root = Path(os.environ["MNE_DATA"])
    files = [path for one in SIZES[size][0] for path in dataset_of(size).files(one, root, download=False)]
    command = [COMMAND, "evaluate", workload.real().path, "Full", *files, "--json", "--model", model]
    command += ["--subject", str(HELD_OUT[0]), "--classes", "{left_hand: T1, right_hand: T2}"]

    def evaluate(**asked):
        words = [f"--{key}" if value is True else f"--{key}={value}" for key, value in asked.items()]
        return len(json.loads(subprocess.check_output([*command, *words]))["status"])

    return evaluate


@cache
def plain_seconds(interface, model, size):
    interface(model, "small")(**{key: value for one in ASKED.values() for key, value in one.items()})
    return timed(interface(model, size))[0]


@pytest.mark.parametrize("examination", ASKED)
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("model", ["eegnet", "shallow"])
@pytest.mark.parametrize("interface", [from_python, from_the_command_line])
def test_examination(race, interface, model, size, examination):
    work, seconds = interface(model, size), plain_seconds(interface, model, size)
    name = f"{model} with {examination}, {interface.__name__.replace('_', ' ')}, real"
    race(name, lambda: work(**ASKED[examination]), seconds, rounds=1, warm_up=0, note="{} trials".format)
