"""Checkpoints of earlier braindecode releases, of skorch and of Lightning."""

from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import orbital_bench as ob
from orbital_bench.decoder.given import given_network

LAYOUT = ob.Layout(channels=("C3", "Cz", "C4"), samples=450, rate=250, classes=("a", "b"))
X = torch.randn(4, 3, 450, generator=torch.Generator().manual_seed(0))


class Limited(nn.Conv2d):
    def forward(self, x):
        return self._conv_forward(x, self.weight.renorm(2, 0, 1), None)


def old_eegnet():
    """These three have the layers and the names of braindecode 0.7, and take trials with a fourth axis."""
    layers = OrderedDict(
        conv_temporal=nn.Conv2d(1, 8, (1, 64), padding=(0, 32), bias=False),
        bnorm_temporal=nn.BatchNorm2d(8, 1e-3),
        conv_spatial=Limited(8, 16, (3, 1), groups=8, bias=False),
        bnorm_1=nn.BatchNorm2d(16, 1e-3),
        pool_1=nn.Sequential(nn.ELU(), nn.AvgPool2d((1, 4))),
        conv_separable_depth=nn.Conv2d(16, 16, (1, 16), padding=(0, 8), groups=16, bias=False),
        conv_separable_point=nn.Conv2d(16, 16, 1, bias=False),
        bnorm_2=nn.BatchNorm2d(16, 1e-3),
        pool_2=nn.Sequential(nn.ELU(), nn.AvgPool2d((1, 8))),
        conv_classifier=nn.Conv2d(16, 2, (1, 14)),
    )
    layers["conv_spatial"].weight.data *= 2  # Some filters are then beyond the limit.
    return nn.Sequential(layers), X[:, None]


def first_layer(filters, taps, split):
    if not split:
        return OrderedDict(conv_time=nn.Conv2d(3, filters, (taps, 1), bias=False)), X[..., None]
    temporal, spatial = nn.Conv2d(1, filters, (taps, 1)), nn.Conv2d(filters, filters, (1, 3), bias=False)
    return OrderedDict(conv_time=temporal, conv_spat=spatial), X.mT[:, None]


class LogPower(nn.Module):
    def forward(self, x):
        return nn.functional.avg_pool2d(x * x, (75, 1), (15, 1)).clamp(min=1e-6).log()


def old_shallow(split=True):
    layers, x = first_layer(40, 25, split)
    layers.update(bnorm=nn.BatchNorm2d(40), pool=LogPower(), conv_classifier=nn.Conv2d(40, 2, (24, 1)))
    return nn.Sequential(layers), x


def old_deep(split=True):
    layers, x = first_layer(25, 10, split)
    for block, width in {"": 25, "_2": 50, "_3": 100, "_4": 200}.items():
        if block:
            layers[f"conv{block}"] = nn.Conv2d(width // 2, width, (10, 1), bias=False)
        layers[f"bnorm{block}"] = nn.BatchNorm2d(width)
        layers[f"pool{block}"] = nn.Sequential(nn.ELU(), nn.MaxPool2d((3, 1)))
    layers["conv_classifier"] = nn.Conv2d(200, 2, (1, 1))
    return nn.Sequential(layers), x


@pytest.mark.parametrize("prefix", ["", "model."])
@pytest.mark.parametrize(
    ("model", "old"),
    [
        ("eegnet", old_eegnet),
        ("shallow", old_shallow),
        ("shallow", lambda: old_shallow(split=False)),
        ("Deep4Net", old_deep),
        ("Deep4Net", lambda: old_deep(split=False)),
    ],
)
def test_an_old_braindecode_network_computes_what_it_did(tmp_path, model, old, prefix):
    torch.manual_seed(0)
    net, x = old()
    for _ in range(20):  # So that the batch norms have statistics of their own.
        net(x)
    torch.save({prefix + name: value for name, value in net.state_dict().items()}, tmp_path / "old.pt")
    loaded = given_network(model, {}, tmp_path / "old.pt", LAYOUT)
    torch.testing.assert_close(loaded(X), net.eval()(x).flatten(1), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("safetensors", [False, True])
def test_skorch_saves_either_format_under_one_name(tmp_path, safetensors):
    from skorch import NeuralNetClassifier

    net = ob.create(ob.Model, "eegnet").build(LAYOUT)
    trainer = NeuralNetClassifier(net, criterion=nn.CrossEntropyLoss, max_epochs=1, train_split=None)
    trainer.fit(X, np.arange(4) % 2).save_params(tmp_path / "params.pt", use_safetensors=safetensors)
    assert torch.equal(given_network("eegnet", {}, tmp_path / "params.pt", LAYOUT)(X), net.eval()(X))


def test_lightning_keeps_an_old_network_among_its_own_state(tmp_path):
    net, x = old_eegnet()
    module = nn.ModuleDict({"net": net, "loss_fn": nn.CrossEntropyLoss(torch.ones(2))})
    content = {
        "epoch": 3,
        "state_dict": module.state_dict(),
        "callbacks": {"ModelCheckpoint": {"best_model_score": torch.tensor(0.5)}},
        "optimizer_states": [torch.optim.Adam(net.parameters()).state_dict()],
        "hyper_parameters": {"folder": Path("logs"), "net": old_eegnet()[0]},
    }
    torch.save(content, tmp_path / "last.ckpt")
    loaded = given_network("eegnet", {}, tmp_path / "last.ckpt", LAYOUT)
    torch.testing.assert_close(loaded(X), net.eval()(x).flatten(1))
