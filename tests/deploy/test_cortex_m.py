"""The emulator's counts against programs of known size, and its trials against those that a run evaluates."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import orbital_bench as ob
from orbital_bench.data.front_end import FrontEnd
from orbital_bench.data.loading import load_trials
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.deploy import emulation
from orbital_bench.deploy.clips import Clip
from orbital_bench.deploy.settings import Profiling
from orbital_bench.plugins.backends.cortex_m.firmware import instructions
from orbital_bench.running import plan_of

HEADER = """
#define DECODER_CHANNELS 1
#define DECODER_CLASSES 1
typedef struct { int seen; char rest[96]; } decoder_state;
void decoder_reset(decoder_state *state);
int decoder_push(decoder_state *state, const float *sample, float *logits);
"""
# Every fourth push loops 1000 times, and takes 64 bytes of stack.
BY_HAND = r"""
__asm(".syntax unified\n .thumb\n .text\n .global decoder_reset, decoder_push\n"
      ".thumb_func\n decoder_reset: movs r1, #0\n str r1, [r0]\n bx lr\n"
      ".thumb_func\n decoder_push: ldr r1, [r0]\n adds r1, #1\n str r1, [r0]\n ands r0, r1, #3\n beq 1f\n"
      "b 3f\n"
      "1: str r1, [sp, #-64]!\n add sp, #64\n movw r1, #1000\n 2: subs r1, #1\n bne 2b\n"
      "movs r0, #1\n bx lr\n"
      "3: movs r0, #0\n bx lr\n");
"""
PUSH, DECISION, RESET = 8, 10 + 2 * 1000, 3
CODE_BYTES = 15 * 2 + 3 * 4
SIMULATED = {"name": "simulated", "subjects": [1], "runs": 1, "trials": 8, "channels": 3, "classes": 2}


def backend_or_skip(**options):
    backend = ob.create(ob.Backend, {"name": "cortex-m", **options})
    try:
        backend.platform()
    except ob.InputError as error:
        pytest.skip(str(error))
    return backend


def by_hand(**changes):
    return SimpleNamespace(
        **{"header": HEADER, "source": BY_HAND, "samples": 4, "hop": 4, "rate": 100} | changes
    )


def trials_of(recorded=100, **chain):
    chain = Preprocessing(**{"causal": True, "start": 0.5, "duration": 1, "factor": 0.01} | chain)
    return load_trials(ob.create(ob.Dataset, SIMULATED | {"rate": recorded}), 1, chain, origins=True)


def changes_for(electrodes):
    shape = len(electrodes.rows), 3, electrodes.span.samples
    return 5 * torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("core", ["m4f", "m7"])
def test_counts_are_exact(core):
    with backend_or_skip(core=core).build(by_hand()) as firmware:
        counts = firmware.count(np.zeros((1, 14)))
    hop = 3 * PUSH + DECISION
    assert (counts.per_decision, counts.per_window, counts.per_call) == (hop, RESET + hop, DECISION)
    assert (counts.per_second, counts.stack, counts.ram, counts.flash) == (25 * hop, 64, 164, CODE_BYTES)


def test_a_count_outlasts_the_timer():
    true = np.array([1, 1_342_177_279, 1_342_177_281, 50_000_000_003])
    nanoseconds = 128 * true
    for lag in (0, 1):
        assert (instructions((nanoseconds // 40 + lag) % 2**32, nanoseconds // 10**7 + lag) == true).all()


def test_a_program_that_misses_its_decisions_or_the_board_gets_no_figure():
    with backend_or_skip().build(by_hand(hop=8)) as firmware:
        with pytest.raises(ob.RunError, match="one every 8"):
            firmware.count(np.zeros((1, 20)))
        with pytest.raises(ob.RunError, match="no decision"):
            firmware.decide(np.zeros((1, 1, 5)))
    huge = by_hand(header=HEADER.replace("96", "1 << 25"))
    with pytest.raises(ob.InputError, match="does not fit"), backend_or_skip().build(huge):
        pass


@pytest.mark.parametrize(
    ("chain", "tolerance"),
    [({}, 2e-2), ({"scale": "microvolts"}, 1e-4), ({"scale": "stored", "recorded": 200, "rate": 100}, 1e-4)],
)
@pytest.mark.parametrize("hop", [2, 14, 64])
def test_a_clip_is_its_trial_also_once_changed(chain, tolerance, hop):
    electrodes = ob.Electrodes.of(trials := trials_of(**chain))
    changes, samples = changes_for(electrodes), chain.get("recorded", 100)
    clips = [Clip.of(origin, electrodes.span, samples, hop) for origin in trials.origins]
    changed = [clip.changed(change) for clip, change in zip(clips, changes.numpy(), strict=True)]
    assert all((clip.signal.shape[1] - samples) % hop == 0 for clip in clips)
    for own, expected in ((clips, trials.x), (changed, electrodes.real_inputs(changes).numpy())):
        # The first trial may lose up to a hop of its short history.
        gaps = np.abs([clip.trial(100) for clip in own] - expected)[0 if chain else 1 :]
        assert gaps.max() < tolerance * np.abs(expected).max()


@pytest.mark.parametrize(
    "chain",
    [
        {"scale": "fixed", "fitted_on": "calibration", "calibration_trials": 4},
        {"scale": "stored", "recorded": 200, "rate": 100},
    ],
)
def test_the_c_answers_as_the_network_does_on_the_runs_trials(chain):
    backend, trials = backend_or_skip(), trials_of(**chain).take(np.array([0, -1]))  # One of each day.
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Conv1d(3, 2, 5, padding=2), nn.ELU(), nn.AvgPool1d(4), nn.Flatten(), nn.Linear(50, 2)
    )
    decoder = ob.Decoder(None, trials.layout, net.eval(), front_end=FrontEnd.of(trials))
    changes = changes_for(electrodes := ob.Electrodes.of(trials))
    with torch.no_grad():
        expected = np.stack([net(torch.from_numpy(trials.x)), net(electrodes.real_inputs(changes))], 1)
    for logits in emulation.logits(backend, decoder, trials, changes.numpy()):
        assert np.abs(logits - expected).max() < 1e-3 * np.abs(expected).max()


def test_a_suite_that_cannot_stream_is_refused_when_it_is_planned():
    with pytest.raises(ob.InputError, match=r"profiling.targets.0: .*causal: true"):
        plan_of(Path(__file__).with_name("study.yaml"), None, ["profiling.targets=[{backend: cortex-m}]"])


def test_without_the_tools_an_optional_target_is_skipped_and_says_how_to_install_them(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    causal, target = Preprocessing(causal=True), {"backend": "cortex-m"}
    with pytest.raises(ob.InputError, match="apt-get install"):
        Profiling(targets=[target]).availability(causal)
    available = Profiling(targets=[target | {"optional": True}, {"backend": "torch"}]).availability(causal)
    assert [one.backend.name for one, _ in available.ready] == ["torch"]
    (line,) = available.substitutions
    assert line.startswith("Skipping cortex-m") and "apt-get install" in line
