"""braindecode's classifiers by name."""

import socket

import pytest
import torch
from braindecode.models import util
from pydantic import ValidationError
from torch import nn

from orbital_bench.data.layout import Layout
from orbital_bench.decoder.model import Model
from orbital_bench.errors import InputError
from orbital_bench.extension import registry
from orbital_bench.plugins.models.zoo.plugin import Braindecode, classifiers
from tests.models.shallow_cases import layout

MOTOR = Layout(
    channels=("Fz", "FC3", "fc4", "C3", "Cz", "C4", "Pz", "POz"),
    samples=1000,
    rate=250,
    classes=("a", "b", "c"),
)


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    # Recorded as well as refused, because some constructors swallow the error.
    attempts = []

    def refuse(*arguments):
        attempts.append(arguments)
        raise OSError("no network in tests")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    yield
    assert not attempts


def test_the_names_are_braindecodes_classifiers():
    everything = {*util.models_dict, *util.interpolated_models_dict}
    assert set(classifiers()) == everything - set(util.non_classification_models)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("CTNet", {}),
        ("DGCNN", {}),
        ("EEGSym", {}),
        ("FBCNet", {}),
        ("InterpolatedBIOT", {}),
        ("EEGInceptionERP", {"scales_samples_s": [0.4, 0.2, 0.1]}),
        ("STEEGFormer", {"embed_dim": 16, "depth": 1}),
    ],
)
def test_a_model_builds_quietly_and_trains(model, options, capsys):
    plugin = registry.create(Model, {"name": "braindecode", "model": model, "options": options})
    assert registry.create(Model, plugin.spec()) == plugin
    net = plugin.build(MOTOR)
    logits = net(torch.randn(2, 8, 1000))
    assert net.training and logits.shape == (2, 3) and logits.isfinite().all()
    assert capsys.readouterr().out == ""


def test_options_reach_the_constructor():
    options = {"n_filters_2": 7, "activation_later_conv_nonlin": "gelu"}
    net = Braindecode(model="deep4net", options=options).build(MOTOR)
    assert (net.conv_2.out_channels, type(net.nonlin_2)) == (7, nn.GELU)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"model": "Deep4"}, "did you mean 'Deep4Net'"),
        ({"model": "os.system"}, "no classifier"),
        ({"model": "SignalJEPA"}, "no classifier"),
        ({"model": "REVE"}, "downloads"),
        ({"model": "Deep4Net", "options": {"n_filters_2": "many"}}, "whole number"),
        ({"model": "EEGNeX", "kept": [9, 32]}, "does not fit"),
        ({"model": "CTNet", "kept": [2]}, "does not fit"),
    ],
)
def test_a_wrong_suite_is_refused_before_anything_is_built(spec, message):
    with pytest.raises(ValidationError, match=message):
        Braindecode(**spec)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("Deep4Net", {"drop_probability": 0.1}, "did you mean 'drop_prob'"),
        ("Deep4Net", {"n_chans": 3}, "comes from the data"),
        ("EEGNeX", {"activation": "os.system"}, "an activation of torch.nn"),
        ("Deep4Net", {"final_conv_length": 1}, "one logit per class"),
        ("EEGConformer", {"num_heads": 7}, "divisible"),
    ],
)
def test_wrong_options_are_refused_by_name(model, options, message):
    with pytest.raises(InputError, match=message):
        Braindecode(model=model, options=options).build(layout(3, 800, 2))
