import copy

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper
from torch import nn

import orbital_bench as ob
from orbital_bench.data.loading import load_trials
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.trials import Trials
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.decoder.fast_path import fast_path
from orbital_bench.deploy.conversion import convert
from orbital_bench.errors import InputError
from orbital_bench.extension import registry
from orbital_bench.plugins.compressors.qat.layers import SCALE_GAIN, Quantised, Quantiser
from orbital_bench.plugins.compressors.qat.plugin import QAT
from orbital_bench.robustness.threat import Threat
from orbital_bench.training.loop import fit
from orbital_bench.training.recipe import Recipe, RecoveryRecipe
from tests.deploy.cases import LAYOUT, X, decoder, graph, logits, run
from tests.models import eegnet_cases

FORMS = [(name, folded) for name in ("eegnet", "shallow") for folded in (True, False)]


def test_rounding_and_its_gradients_are_those_of_torchs_learnable_quantiser():
    quantiser = Quantiser((), torch.device("cpu"))
    quantiser.calibrated.fill_(0.25)
    x = torch.tensor([0.125, 0.375, -0.625, 0.3, 31.8, -32.1, 40, -40], requires_grad=True)
    assert quantiser.levels(x).tolist() == [0, 2, -2, 1, 127, -128, 127, -128]

    upstream, scale = torch.arange(1.0, 9), torch.tensor([0.25], requires_grad=True)
    theirs = torch._fake_quantize_learnable_per_tensor_affine(x, scale, torch.zeros(1), -128, 127, 1.0)
    expected = torch.autograd.grad(theirs, [x, scale], upstream)
    found = torch.autograd.grad(quantiser.levels(x) * quantiser.scale, [x, quantiser.change], upstream)
    torch.testing.assert_close(found[0], expected[0])
    torch.testing.assert_close(found[1], expected[1][0] * 0.25 * SCALE_GAIN)


def test_one_artefact_does_not_coarsen_every_other_sample():
    layer, x = Quantised(nn.Linear(4, 2)), torch.randn(10**6, 4, generator=torch.Generator().manual_seed(0))
    x[0, 0] = 50
    layer.calibrate(x)
    assert 4 < 127 * layer.inputs.scale < 10


@pytest.mark.parametrize(("name", "folded"), FORMS)
def test_a_quantised_decoder_is_close_to_its_source_and_survives_the_store(name, folded):
    quantised = decoder(name, True, folded)
    with torch.no_grad():
        found = quantised.net(X)
        assert 0 < np.abs(found.numpy() - logits(name)).max() < 0.05 * np.abs(logits(name)).max()
        assert torch.equal(Decoder.from_artefact(quantised.to_artefact()).net(X), found)
        assert torch.equal(torch.cat([quantised.net(trial[None]) for trial in X]), found)


@pytest.mark.parametrize(("name", "folded"), FORMS)
def test_the_export_keeps_tensorrts_rules(name, folded):
    model = onnx.load_from_string(graph(name, "int8", folded).onnx)
    assert {entry.domain: entry.version for entry in model.opset_import} == {"": 19}
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    maker = {node.output[0]: node for node in model.graph.node}
    # By name, since a pooling keeps its own when it is written as a convolution.
    products = [node for node in model.graph.node if node.name.startswith(("Conv", "Gemm", "MatMul"))]
    operators = [node.op_type for node in model.graph.node]
    assert len(products) == {"eegnet": 5, "shallow": 2}[name]
    assert operators.count("QuantizeLinear") == operators.count("DequantizeLinear") == 2 * len(products)
    for product in products:
        assert all(constants[bias].dtype == np.float32 for bias in product.input[2:])
        for place in (0, 1):
            second = maker[product.input[place]]
            first = maker[second.input[0]]
            assert (first.op_type, second.op_type) == ("QuantizeLinear", "DequantizeLinear")
            assert first.input[1:] == second.input[1:]
            scale, zero = (constants[source] for source in first.input[1:])
            assert scale.dtype == np.float32 and (scale > 0).all()
            assert zero.dtype == np.int8 and zero.shape == scale.shape and not zero.any()
            if place == 0:
                assert scale.shape == ()
            else:
                assert scale.shape == constants[first.input[0]].shape[:1]
                assert [(a.name, a.i) for node in (first, second) for a in node.attribute] == [
                    ("axis", 0)
                ] * 2


def test_the_exports_padding_is_not_that_of_the_quantised_network():
    """Stored ones must keep their shapes."""
    net = registry.create(ob.Model, {"name": "eegnet", "F1": 5}).build(LAYOUT).eval()
    for layers, widths in ((ob.deployable(net, True), (16, 16)), (QAT().rebuild(net).layers, (10, 12))):
        pointwise, classifier = (getattr(layers[place], "layer", layers[place]) for place in (7, 12))
        assert (pointwise.weight.shape[:2], classifier.in_features) == (widths, widths[0] * 7)


def test_layers_can_stay_float():
    net = QAT(float_layers=(2, 3)).compress(decoder("eegnet"), 0, X).net
    assert [layer.groups for layer in net.layers if isinstance(layer, nn.Conv2d)] == [16, 16]
    assert net.accelerator() is None
    with pytest.raises(InputError, match="layers 1 to 5"):
        QAT(float_layers=(6,)).rebuild(decoder("eegnet").net)


def test_a_network_with_no_deployable_graph_is_refused():
    with pytest.raises(InputError, match="cannot quantise Linear"):
        QAT().rebuild(nn.Linear(2, 2))


def test_the_kernel_gives_the_layers_logits_and_gradient_for_any_shape():
    gaps = []
    for seed in range(20):
        net, x = eegnet_cases.random_case(seed, pool_mode="mean")
        net = QAT().rebuild(net.eval())
        net.calibrate(x / 2)  # So that every quantiser clips.
        x.requires_grad_()
        found, expected = net.accelerator().frozen()(x), net(x)
        upstream = torch.randn_like(expected)
        gradients = [torch.autograd.grad(logits, x, upstream)[0] for logits in (found, expected)]
        for ours, theirs in ((found, expected), gradients):
            gaps += ((ours - theirs).flatten(1).abs().amax(1) / theirs.abs().max().clamp(min=1e-20)).tolist()
    # ELU's last bit can tip a tie, and one trial then differs by a step.
    assert np.mean(np.less(gaps, 1e-5)) > 0.95 and max(gaps) < 0.05


def test_a_changed_network_gets_no_kernel():
    net = copy.deepcopy(decoder("eegnet", True, True).net)
    assert type(fast_path(net, X).frozen()) is not type(net)
    net.layers[3].register_forward_hook(lambda module, inputs, output: 1.001 * output)
    assert net.accelerator() is None


def test_attacks_use_the_straight_through_gradient_and_nothing_is_certified():
    net = decoder("eegnet", True, True).net
    result = ob.evaluate(
        net, X, net(X).argmax(1), eps=0.3, attacks=[{"name": "pgd", "steps": 5, "restarts": 1}]
    )
    assert result.clean.all() and not result.union.any() and result.certified is None
    assert not any("gradients" in flag for flag in result.flags)


@pytest.mark.parametrize(("name", "objective"), [("eegnet", "trades"), ("shallow", "clean")])
def test_on_real_trials_scales_are_learned_and_the_export_agrees(recordings, name, objective):
    dataset = registry.create(
        ob.Dataset, {"name": "physionet", "subjects": [7], "runs": [3, 4, 7, 8, 11, 12]}
    )
    dataset = dataset.model_copy(
        update={"channels": ("FC3", "FC4", "C3", "C1", "Cz", "C2", "C4", "CP3", "CP4")}
    )
    window = Preprocessing(start=0.5, duration=2)
    parts = [load_trials(dataset, subject, window, recordings / "mne") for subject in (7, 1, 15)]
    train, test = (torch.from_numpy(parts[0].x), torch.from_numpy(parts[0].y)), Trials.join(parts[1:])
    torch.manual_seed(0)
    model = registry.create(ob.Model, name)
    source = Decoder(model, test.layout, model.build(test.layout))
    for norm in (module for module in source.net.modules() if isinstance(module, nn.BatchNorm2d)):
        norm.momentum = 0.2  # So that the statistics settle in a short training.
    recipe = Recipe(rate=3e-3, epochs=20, batch=15, patience=None)
    fit(source.net, registry.create(ob.Objective, "clean"), recipe, train, train, 0)

    net = QAT().compress(source, 0, train[0]).net
    loss = registry.create(ob.Objective, objective).against(Threat(eps=0.005))
    fit(net, loss, RecoveryRecipe(epochs=2, patience=None), train, train, 0)
    assert all(module.change.any() for module in net.modules() if isinstance(module, Quantiser))

    x = torch.from_numpy(test.x)
    expected = net(x).argmax(1).numpy()
    assert 0.1 < expected.mean() < 0.9
    assert (run(convert(net, x, True).graph("int8").onnx, x).argmax(1) == expected).mean() >= 0.99
