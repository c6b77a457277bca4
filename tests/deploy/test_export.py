import copy
import json
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from onnxscript.ir.passes import PassError
from torch import nn

import orbital_bench as ob
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.decoder.size import count_macs
from orbital_bench.deploy.conversion import convert
from orbital_bench.deploy.forms import deployable
from orbital_bench.errors import InputError, RunError
from orbital_bench.plugins.models.shallow.deploy import BlockConvolution
from tests.deploy.cases import LAYOUT, X, conversion, decoder, graph, logits, run
from tests.models import eegnet_cases, shallow_cases


@pytest.mark.parametrize("cases", [eegnet_cases, shallow_cases])
@torch.no_grad()
def test_both_graphs_compute_the_network_for_any_shape_and_option(cases):
    blocked = 0
    for seed in range(25):
        net, x = cases.random_case(seed)
        expected = net.eval()(x)
        for folded in (True, False):
            chain = deployable(net, folded)
            torch.testing.assert_close(chain(x), expected, atol=2e-4, rtol=1e-4, msg=f"seed {seed}")
            blocked += isinstance(chain[1], BlockConvolution)
    assert blocked or cases is eegnet_cases


@pytest.mark.parametrize(("channels", "taps", "samples"), [(22, 49, 720), (22, 25, 1125), (11, 49, 720)])
def test_pruning_never_takes_a_shallow_network_back_to_the_slower_convolution(channels, taps, samples):
    for filters in (40, 16, 8, 6, 4, 2):
        direct = torch.nn.Conv2d(1, filters, (channels, taps))
        assert isinstance(BlockConvolution.if_cheaper(direct, samples), BlockConvolution), filters


@pytest.mark.parametrize("folded", [True, False])
@pytest.mark.parametrize("name", ["eegnet", "shallow"])
def test_fp32_gives_the_sources_logits(name, folded):
    np.testing.assert_allclose(run(graph(name, "fp32", folded).onnx, X), logits(name), atol=1e-4)
    assert conversion(name, False, folded).folded is folded


def test_unfolded_macs_are_nominal_and_folding_leaves_an_eighth():
    assert conversion("eegnet", False, False).executed_macs() == count_macs(decoder("eegnet").net, 22, 250)
    # 16 mixtures of 22 channels, their 64 taps, the separable convolution, and the classifier.
    assert conversion("eegnet", False, True).executed_macs() == (
        16 * 22 * 250 + 16 * 64 * 251 + 2 * 16 * 16 * 63 + 4 * 16 * 7
    )


@pytest.mark.parametrize("folded", [True, False])
def test_the_max_norm_constraint_is_applied_in_a_file_that_stands_alone(tmp_path, folded):
    net = copy.deepcopy(decoder("eegnet").net).train()
    stored = net.conv_spatial.parametrizations.weight.original.data
    stored *= 3 / stored.norm(dim=2, keepdim=True)
    before, generator = copy.deepcopy(net.state_dict()), torch.get_rng_state()
    source = replace(decoder("eegnet"), net=net)
    path = ob.export(
        source, tmp_path / "new folder/é.onnx", X[:1], folded=folded, preprocessing=Preprocessing()
    )

    assert net.training and torch.equal(torch.get_rng_state(), generator)
    torch.testing.assert_close(net.state_dict(), before, atol=0, rtol=0)
    assert list(path.parent.iterdir()) == [path]
    content = path.read_bytes()
    for count in (1, 3):
        np.testing.assert_allclose(run(content, X[:count]), net.eval()(X[:count]).detach(), atol=1e-4)
    facts = {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}
    assert facts == {
        **LAYOUT.model_dump(mode="json"),
        "preprocessing": Preprocessing().model_dump(mode="json"),
        "precision": "fp32",
        "folded": folded,
        "format": 1,
    }
    assert not any(text in content for text in (b".py", sys.prefix.encode(), bytes(tmp_path)))


def test_any_module_exports_as_it_is(tmp_path):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv1d(22, 5, 9), nn.BatchNorm1d(5), nn.GELU(), nn.Flatten(), nn.Linear(1210, 3))
    path = ob.export(net.double(), str(tmp_path / "own.onnx"), X[:1].double().numpy(), "fp16")
    np.testing.assert_allclose(run(path.read_bytes(), X), net.eval()(X.double()).detach(), atol=5e-3)
    assert {entry.key: entry.value for entry in onnx.load(path).metadata_props}["folded"] == "false"


@pytest.mark.parametrize("folded", [True, False])
@pytest.mark.parametrize("gain", [1e-4, 1000])
def test_shallow_neither_overflows_nor_vanishes_in_fp16(gain, folded):
    """The reference evaluator computes in true FP16, where ONNX Runtime would widen it."""
    model = onnx.load_from_string(graph("shallow", "fp16", folded).onnx)
    x = X[:1] * gain
    (found,) = ReferenceEvaluator(model).run(None, {"trials": x.numpy()})
    np.testing.assert_allclose(found, decoder("shallow").net(x).detach(), atol=0.05)
    for weight in (tensor for tensor in model.graph.initializer if len(tensor.dims) > 1):
        pools_squares = weight.name.endswith("_mean")
        assert weight.data_type == (onnx.TensorProto.FLOAT if pools_squares else onnx.TensorProto.FLOAT16)
    if gain > 1:
        assert not copy.deepcopy(decoder("shallow").net).half()(x.half()).isfinite().all()


def test_an_input_beyond_fp16_is_refused():
    traced = conversion("eegnet", False, True)
    with pytest.raises(InputError, match="overflows fp16"):
        replace(traced, probes=traced.probes * 1e5).graph("fp16")


def test_an_export_that_differs_from_its_source_is_not_written(tmp_path):
    class TwoFaced(nn.Module):
        def forward(self, x):
            return x.mean(2) + 0.001 * torch.onnx.is_in_onnx_export()

    path = tmp_path / "model.onnx"
    path.write_bytes(b"the earlier one")
    with pytest.raises(RunError, match=r"differs from its source by 0\.001"):
        ob.export(TwoFaced(), path, X[:1], replace=True)
    assert path.read_bytes() == b"the earlier one"


def test_only_an_export_is_overwritten(tmp_path, monkeypatch):
    monkeypatch.setattr("orbital_bench.deploy.export.convert", lambda *_: conversion("eegnet", False, True))
    net, path = decoder("eegnet").net, tmp_path / "model.onnx"
    foreign = onnx.load_from_string(graph("eegnet", "fp32").onnx)
    foreign.producer_name = "pytorch"
    for content in b"my notes", foreign.SerializeToString():
        path.write_bytes(content)
        with pytest.raises(InputError, match="replace=True"):
            ob.export(net, path, X)
        assert path.read_bytes() == content
    ob.export(net, path, X, replace=True)
    assert ob.export(net, path, X, "fp16").read_bytes() == graph("eegnet", "fp16").onnx


def test_every_precision_is_the_same_graph():
    """But for its conversions. Otherwise a ratio of latencies would compare more than the precision."""

    def operators(content):
        kinds = [node.op_type for node in onnx.load_from_string(content).graph.node]
        return [kind for kind in kinds if kind not in ("Cast", "QuantizeLinear", "DequantizeLinear")]

    for folded in True, False:
        full, half = (graph("eegnet", precision, folded) for precision in ("fp32", "fp16"))
        assert operators(full.onnx) == operators(half.onnx) == operators(half.wide_onnx)
    full, half, integer = (operators(graph("eegnet", each).onnx) for each in ("fp32", "fp16", "int8"))
    assert [integer.count(kind) for kind in ("Elu", "Exp")] == [full.count(kind) for kind in ("Elu", "Exp")]
    true_half = ReferenceEvaluator(onnx.load_from_string(graph("eegnet", "fp16").onnx))
    np.testing.assert_allclose(
        true_half.run(None, {"trials": X[:1].numpy()})[0], logits("eegnet")[:1], atol=5e-3
    )


def test_a_network_that_cannot_be_traced_fails_in_a_line():
    class Branching(nn.Module):
        def forward(self, x):
            return x.mean(2) if x.sum() > 0 else x.amax(2)

    with pytest.raises(RunError, match=r"^torch cannot export Branching to ONNX: [^\n]+$"):
        convert(Branching(), X, True)


@pytest.mark.parametrize(
    ("example", "options", "message"),
    [
        (X[0], {}, "trials, channels, samples"),
        (X[:0], {}, "trials, channels, samples"),
        (X * torch.nan, {}, "finite"),
        (X[:, :5], {}, "does not take trials of"),
        (X[:, :5], {"layout": LAYOUT}, "22 channels"),
        (X, {"notes": {"score": np.float32(1)}}, "plain Python values"),
        (X, {"preprocessing": {"band": None}}, "under `notes`"),
        (X, {"precision": "bf16"}, "choose from fp32, fp16, int8"),
    ],
)
def test_bad_input_is_named(tmp_path, example, options, message):
    with pytest.raises(InputError, match=message):
        ob.export(decoder("eegnet").net, tmp_path / "model.onnx", example, **options)
    assert not list(tmp_path.iterdir())


def test_no_precision_is_substituted():
    with pytest.raises(InputError, match="`ptq` variant"):
        conversion("eegnet", False, True).graph("int8")
    with pytest.raises(InputError, match="exported as int8, not fp16"):
        conversion("eegnet", True, True).graph("fp16")


def test_a_graph_that_the_optimiser_trips_on_is_exported_without_it(monkeypatch):
    def trip(program):
        raise PassError

    monkeypatch.setattr(torch.onnx.ONNXProgram, "optimize", trip)
    shipped = convert(decoder("eegnet").net, X, False).graph("fp16")
    np.testing.assert_allclose(run(shipped.onnx, X), logits("eegnet"), atol=0.02)
    assert b".py" not in shipped.onnx


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("folded", [True, False])
def test_a_graph_without_groups_gives_the_same_logits(precision, folded):
    def groups(content):
        nodes = onnx.load_from_string(content).graph.node
        return {option.i for node in nodes for option in node.attribute if option.name == "group"}

    usual = graph("eegnet", precision, folded)
    plain = conversion("eegnet", precision == "int8", folded).graph(precision, grouped=False)
    assert max(groups(usual.onnx)) > 1 and groups(plain.onnx) == groups(plain.wide_onnx) == {1}
    np.testing.assert_allclose(
        run(plain.onnx, X), run(usual.onnx, X), atol=5e-3 if precision != "fp32" else 1e-5
    )


def test_a_pooling_that_would_not_be_vectorised_is_a_convolution_unless_groups_are_unwanted():
    def poolings(content):
        return [node.op_type for node in onnx.load_from_string(content).graph.node if "Pool" in node.name]

    assert poolings(graph("eegnet", "fp32").onnx) == ["AveragePool"] * 2  # 16 channels
    assert poolings(graph("shallow", "fp32").onnx) == ["Conv"] * 2  # 40 channels
    assert (
        poolings(conversion("shallow", False, True).graph("fp32", grouped=False).onnx) == ["AveragePool"] * 2
    )
