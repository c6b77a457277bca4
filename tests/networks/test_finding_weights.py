"""The weights that fit are found among whatever else was saved, and nothing in the file is run."""

import argparse
import random
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from orbital_bench.data.layout import Layout
from orbital_bench.decoder.checkpoint import load_checkpoint
from orbital_bench.decoder.given import given_network
from orbital_bench.errors import InputError

LAYOUT = Layout(channels=("a", "b", "c"), samples=64, rate=64, classes=("left", "right"))


def network(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Conv1d(3, 2, 61), nn.BatchNorm1d(2), nn.Flatten(), nn.Linear(8, 2))


WEIGHTS, AVERAGE = network(1).state_dict(), network(2).state_dict()


@dataclass
class Settings:
    rate: float = 0.1


class Planted:
    def __reduce__(self):
        return open, ("unpickled", "w")


def extras():
    net = network()
    optimiser = torch.optim.Adam(net.parameters())
    net(torch.randn(4, 3, 64)).sum().backward()
    optimiser.step()
    return {
        "best": np.float64(0.81),
        "confusion": np.eye(2),
        "names": np.array(["left", None]),
        "by_class": {np.int64(0): 0.7, Path("a"): torch.tensor(0.9)},
        "history": defaultdict(list, loss=[np.float32(1.5)]),
        "recent": deque([1, 2], maxlen=5),
        "counts": Counter("aab"),
        "optimiser": optimiser.state_dict(),
        "arguments": argparse.Namespace(out=Path("runs"), device=torch.device("cpu")),
        "settings": Settings(),
        "when": datetime(2020, 1, 1),
        "generators": (np.random.get_state(), np.random.default_rng(0), torch.get_rng_state()),
        "criterion": nn.CrossEntropyLoss(torch.ones(2)),
        "teacher": nn.Linear(3, 3).state_dict(),
        "planted": Planted(),
    }


def prefixed(prefix, weights=WEIGHTS):
    return OrderedDict((prefix + name, value) for name, value in weights.items())


@pytest.fixture
def loaded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content, name="net.pt", save=torch.save):
        save(content, name)
        return load_checkpoint(network(), Path(name), LAYOUT).state_dict()

    return load


def assert_equal(found, expected=WEIGHTS):
    torch.testing.assert_close(found, expected, atol=0, rtol=0)


def test_the_weights_are_found_at_any_depth_beside_anything(loaded):
    others = list(extras().items())
    assert_equal(loaded({**dict(others), "net": WEIGHTS}))
    for seed in range(30):
        draw = random.Random(seed)
        content = prefixed(draw.choice(["", "module.", "_orig_mod.", "model.module."]))
        for _ in range(draw.randrange(4)):
            items = [*draw.sample(others, 3), (draw.choice(["net", "model_state", "model", 7]), content)]
            draw.shuffle(items)
            content = dict(items) if draw.random() < 0.8 else [value for _, value in items]
        assert_equal(loaded(content))
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    "content",
    [
        {**WEIGHTS, "epoch": 3, "best_acc": torch.tensor(0.8)},
        {"state_dict": {**prefixed("net."), "criterion.weight": torch.ones(2)}},
        {**prefixed("module."), "n_averaged": torch.tensor(5)},
        {"last": WEIGHTS, "best": {name: value.clone() for name, value in WEIGHTS.items()}},
        {"ema": AVERAGE, "model": WEIGHTS},
        {"model": AVERAGE, "state_dict": WEIGHTS},
        {"model": {"name": "mine"}, "weights": WEIGHTS},
    ],
)
def test_one_set_is_meant(loaded, content):
    assert_equal(loaded(content))


def test_the_suffix_may_be_upper_case_and_the_format_old(loaded):
    assert_equal(loaded(WEIGHTS, "NET.SAFETENSORS", save_file))
    content = {"net": WEIGHTS, "best": np.float64(0.8)}
    assert_equal(
        loaded(content, save=lambda *given: torch.save(*given, _use_new_zipfile_serialization=False))
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"net": WEIGHTS, "ema": AVERAGE}, r"\['net'\] and checkpoint\['ema'\]. Save the set"),
        ([WEIGHTS, AVERAGE], r"\[0\] and checkpoint\[1\]"),
        ({"state_dict": prefixed("net.") | prefixed("ema.", AVERAGE)}, "under 'net.' and .* under 'ema.'"),
        (WEIGHTS | prefixed("ema.", AVERAGE), "checkpoint and checkpoint under 'ema.'"),
        (prefixed("net.") | {"scaler.mean": torch.ones(3)}, "no place for scaler.mean"),
        (WEIGHTS | {"epoch_encoder.weight": torch.ones(3)}, "does not fit.*epoch_encoder.weight"),
        (WEIGHTS | {"head.0.weight": torch.ones(3)}, "no place for head.0.weight"),
        ({"a": {"b": torch.ones(1)}, "net": WEIGHTS | {"3.bias": torch.ones(5)}}, "size mismatch for 3.bias"),
        ({"net": WEIGHTS | {"3.bias": torch.full((2,), torch.nan)}}, "not finite"),
        (network(), "pickled model is never loaded"),
        ({"model": network(), "epoch": 3}, "pickled model is never loaded"),
    ],
)
def test_what_is_ambiguous_or_incomplete_is_refused(loaded, content, message):
    with pytest.raises(InputError, match=message):
        loaded(content)


@pytest.mark.parametrize(("guess", "outputs"), [(3, 4), (2, 8), (5, 3), (771, 2)])
@pytest.mark.parametrize("model", ["eegnet", "ShallowFBCSPNet", "nets.py:build"])
def test_the_class_count_is_the_networks(tmp_path, monkeypatch, model, guess, outputs):
    from braindecode.models import EEGNet, ShallowFBCSPNet

    monkeypatch.chdir(tmp_path)
    Path("nets.py").write_text(
        "from torch import nn\n"
        "def build(n_outputs):\n"
        "    return nn.Sequential(nn.Flatten(), nn.LazyLinear(n_outputs))\n"
    )
    if model == "nets.py:build":
        source = nn.Sequential(nn.Flatten(), nn.Linear(384, outputs))
    else:
        source = (EEGNet if model == "eegnet" else ShallowFBCSPNet)(n_chans=3, n_times=128, n_outputs=outputs)
    torch.save({"net": source.state_dict(), "losses": torch.ones(6)}, "net.pt")
    layout = LAYOUT.model_copy(update={"samples": 128, "classes": tuple(map(str, range(guess)))})
    x = torch.randn(2, 3, 128)
    assert_equal(given_network(model, {}, Path("net.pt"), layout)(x), source.eval()(x))
