"""The exported C gives `decoder.predict`'s logits."""

import os
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import orbital_bench as ob
from orbital_bench.data.fitting import Mixing
from orbital_bench.deploy.c.folding import mixing_layer
from orbital_bench.deploy.c.program import c_program
from orbital_bench.plugins.models.chain.description import ACTIVATIONS
from tests.deploy.c_cases import STRICT, Built, decoder_of, needs_compiler, noise
from tests.models.spellings import SPELLINGS, FlatEEGNet, FlatShallow, keras_eegnet, settled
from tests.models.test_spellings import random_network

pytestmark = needs_compiler
CLOSE = 1e-4
"""A tenth of what the docs promise."""


def small(**chain):
    return decoder_of(settled(FlatEEGNet, 3, 160, 3), 3, 160, **chain)


@pytest.mark.parametrize("name", [name for name in SPELLINGS if not name.startswith(("scripted", "sub"))])
def test_each_spelling_streams_and_shares_its_work(name, tmp_path):
    built = Built(decoder_of(settled(SPELLINGS[name], 4, 333, 3), 4, 333), tmp_path)
    assert built.program.hop == (32 if "eegnet" in name else 15)
    assert built.error(noise(4, 900)) < CLOSE
    assert [step.made.fresh > 0 for step in built.program.schedule.steps][:-1].count(False) == 0


@pytest.mark.parametrize("seed", range(12))
def test_layers_in_any_order_and_on_any_axes(seed, tmp_path):
    assert Built(decoder_of(random_network(seed), 4, 40), tmp_path).error(noise(4, 150)) < CLOSE


class Crop(nn.Module):
    def __init__(self, first, last):
        super().__init__()
        self.first, self.last = first, last

    def forward(self, x):
        return x[..., self.first : x.shape[-1] - self.last]


def sliding_network(seed):
    pick, samples = random.Random(seed), 200 + seed
    torch.manual_seed(seed)
    layers, x = [], torch.zeros(2, 4, samples)
    for _ in range(pick.randint(1, 6)):
        taps, stride = (
            pick.randint(1, min(x.shape[2], pick.choice([9, 150])) // 2 + 1),
            pick.choice([1, 1, 2, 3]),
        )
        convolution = nn.Conv1d(
            4, 4, taps, stride, dilation=pick.randint(1, 2), groups=pick.choice([1, 2, 4])
        )
        layer = pick.choice(
            [
                nn.Sequential(
                    nn.ConstantPad1d((pick.randint(1, taps + 3), pick.randint(0, taps + 3)), 0),
                    convolution,
                    nn.ELU(),
                ),
                nn.Sequential(nn.Conv1d(4, 4, taps, stride, padding=taps // 2), nn.Tanh()),
                pick.choice([nn.AvgPool1d, nn.MaxPool1d])(min(x.shape[2], 2 * stride), stride),
                Crop(pick.randint(0, x.shape[2] // 3), pick.randint(0, x.shape[2] // 3)),
            ]
        )
        layers.append(layer)
        x = layer(x)
    pooled = pick.choice([nn.Identity(), nn.AdaptiveAvgPool1d(1)])
    return nn.Sequential(*layers, pooled, nn.Flatten(), nn.Linear(pooled(x)[0].numel(), 3)).eval(), samples


@pytest.mark.parametrize("seed", range(20))
def test_the_edges_of_every_window_are_right_at_any_hop(seed, tmp_path):
    net, samples = sliding_network(seed)
    decoder = decoder_of(net, 4, samples, rate=10, band=None)
    hop = c_program(decoder).hop * (1, 2, 7, 36, 101)[seed % 5]
    assert Built(decoder, tmp_path, hop).error(noise(4, 3 * samples + 3 * hop)) < CLOSE


def test_every_activation_of_a_description(tmp_path):
    class Several(nn.Module):
        def forward(self, x):
            return (x.abs().clamp(0.1, 3).log() - 0.3).square()

    kinds = [nn.ELU(0.5), nn.LeakyReLU(0.2), nn.PReLU(2), nn.GELU(), nn.GELU("tanh"), nn.SELU(), nn.SiLU()]
    kinds += [nn.Mish(), nn.Hardswish(), nn.Softplus(), nn.ReLU6(), Several(), nn.Tanh(), nn.Sigmoid()]
    torch.manual_seed(0)
    layers = [layer for kind in kinds for layer in (nn.BatchNorm1d(2, momentum=1), kind)]
    net = nn.Sequential(*layers, nn.Flatten(), nn.Linear(40, 3), nn.LogSoftmax(1))
    net[5].weight.data = torch.tensor([0.1, 0.6])
    net(torch.randn(50, 2, 20))
    built = Built(decoder_of(net.eval(), 2, 20), tmp_path)
    used = {name for step in built.program.schedule.steps for name, _ in step.layer.activations}
    assert used >= ACTIVATIONS.keys() - {"prelu"}
    assert built.error(noise(2, 200)) < CLOSE


MATRIX = Mixing.of(np.random.default_rng(0).normal(0, 0.1, (3, 3)), "training")
CHAINS = {
    "high-pass": {"band": (1, None)},
    "low-pass": {"band": (None, 30)},
    "no filter": {"band": None},
    "slow potentials": {"band": (0.1, 20), "rate": 1000, "scale": "microvolts"},
    "kept alignment": {"scale": "fixed", "mixing": MATRIX},
    "halved": {"recorded": 320, "start": -0.5},
    "250 to 160": {"recorded": 250, "start": 0.33, "scale": "microvolts"},
    "128 to 160": {"recorded": 128},
}


@pytest.mark.parametrize("name", CHAINS)
def test_each_front_end_with_an_offset_that_drifts(name, tmp_path):
    signal = noise(3, 4000) + np.linspace([50_000, -50_000, 0], [52_000, -49_000, 900], 4000, axis=1)
    assert Built(small(**CHAINS[name]), tmp_path).error(signal.astype(np.float32)) < 3 * CLOSE


@pytest.mark.parametrize("chain", [{"band": (None, 30), "recorded": 250}, {"band": None, "causal": False}])
def test_a_front_end_that_keeps_offsets(chain, tmp_path):
    assert Built(small(scale="microvolts", **chain), tmp_path).error(noise(3, 900) + 7) < CLOSE


@pytest.mark.filterwarnings("ignore:channel E1 is flat")
def test_a_dead_electrode_whose_last_bit_flickers_stays_silent(tmp_path):
    signal = noise(3, 900)
    signal[1] = np.where(signal[1] > 0, 50_000, np.nextafter(np.float32(50_000), 0))
    assert Built(small(), tmp_path).error(signal) < CLOSE


@pytest.mark.parametrize(("bad", "recorded"), [(np.nan, 160), (np.inf, 250), (-3e38, 128)])
def test_a_sample_that_is_not_finite_is_a_gap(bad, recorded, tmp_path):
    built, signal = Built(small(recorded=recorded), tmp_path), noise(3, 1000) + 50_000
    signal[1, [0, 405]] = bad
    (logits, ends), samples, hop = built(signal), built.program.samples, built.program.hop
    assert ends.tolist() == [*range(1 + samples, 406, hop), *range(406 + samples, 1001, hop)]
    signal[:, [0, 405]] = np.nan
    assert np.allclose(
        logits, built.decoder.predict(signal, ends - samples), atol=CLOSE * np.abs(logits).max()
    )


@pytest.mark.parametrize("band", [(1, 30), (None, 30)])
def test_log_power_follows_a_headset_that_is_unplugged(band, tmp_path):
    torch.manual_seed(0)
    net = ob.create(ob.Model, "csp").build(decoder_of(None, 4, 160).layout).eval()
    signal = noise(4, 9000) + 800
    signal[:, 2000:] = 0
    assert Built(decoder_of(net, 4, 160, band=band), tmp_path).error(signal, every=9) < 10 * CLOSE


@pytest.mark.skipif("ORBITAL_BENCH_TEST_DATA" not in os.environ, reason="ORBITAL_BENCH_TEST_DATA is unset")
@pytest.mark.parametrize("build", [FlatEEGNet, FlatShallow])
def test_an_hour_of_real_signal_on_a_large_offset(build, tmp_path):
    import mne

    path = next(Path(os.environ["ORBITAL_BENCH_TEST_DATA"], "mne").rglob("S024R04.edf"))
    run = mne.io.read_raw_edf(path, verbose="error").get_data(["C3..", "Cz..", "C4.."], units="uV")
    hour = (np.tile(run, 30)[:, : 3600 * 160] + 50_000).astype(np.float32)
    built = Built(decoder_of(settled(build, 3, 720, 3), 3, 720, start=-0.5), tmp_path, optimise="-O1")
    assert built.error(hour, every=199) < CLOSE


def test_the_folder_tests_itself_under_the_sanitisers_and_keeps_names_as_text(tmp_path):
    decoder = decoder_of(settled(keras_eegnet, 3, 170, 3), 3, 170, recorded=250)
    names = 'C3"*/\n#error', "Cz??/", "脳\\"
    decoder = ob.Decoder(
        None, decoder.layout.model_copy(update={"channels": names}), decoder.net, (), decoder.front_end
    )
    folder = ob.export_c(decoder, tmp_path / "out", 100, prefix="eeg")
    card = (folder / "eeg_card.txt").read_text(encoding="utf-8")
    assert 'C3"*/\\n#error, Cz??/, 脳\\' in card

    def run(*sources):
        flags = [*STRICT, "-fsanitize=address,undefined", "-fno-sanitize-recover"]
        subprocess.run(["cc", *flags, *sources, "-lm", "-o", "main"], cwd=folder, check=True)
        return subprocess.run([folder / "main"], capture_output=True, encoding="utf-8")

    assert run("eeg.c", "eeg_selftest.c").stdout.startswith("Passed: all 12 logits")
    listing = 'int main(void) { const char *n[] = EEG_CHANNEL_NAMES; printf("%s|%s|%s", n[0], n[1], n[2]); }'
    (folder / "names.c").write_text(f'#include <stdio.h>\n#include "eeg.h"\n{listing}\n')
    assert run("names.c").stdout == "|".join(names)

    edited = (folder / "eeg.c").read_text().replace("return alpha * x;", "return 0.0f * alpha;")
    (folder / "eeg.c").write_text(edited)
    assert subprocess.run(card.splitlines()[-1], shell=True, cwd=folder, capture_output=True).returncode == 1
    with pytest.raises(ob.InputError, match=r"eeg\.c has been edited"):
        ob.export_c(decoder, folder, 50, prefix="eeg")
    assert (folder / "eeg.c").read_text() == edited


def test_a_program_that_fails_its_self_test_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("orbital_bench.deploy.c.program.mixing_layer", lambda m: mixing_layer(m.T))
    with pytest.raises(ob.RunError, match="FAILED"):
        ob.export_c(small(scale="fixed", mixing=MATRIX), tmp_path / "out")
    assert not (tmp_path / "out").exists()


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 3, batch_first=True)

    def forward(self, x):
        return self.gru(x.mT)[0][:, -1]


@pytest.mark.parametrize(
    ("decoder", "options", "message"),
    [
        (small(causal=False), {}, "not causal.*causal: true"),
        (small(), {"hop": 50}, "multiple of this decoder's stride, 32 samples; choose 32 or 64"),
        (small(recorded=250), {"hop": 32}, "stride, 50 samples; choose 50"),
        (small(), {"hop": 0}, "whole number"),
        (small(), {"prefix": "../x"}, "ASCII letters"),
        (small(scale="fixed", fitted_on="calibration"), {}, "calibrated for each person"),
        (decoder_of(Recurrent(), 3, 20), {}, "cannot be written as C: .*gru.*ONNX"),
    ],
)
def test_refusals_give_the_remedy(decoder, options, message, tmp_path):
    with pytest.raises(ob.InputError, match=message):
        ob.export_c(decoder, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
