import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import orbital_bench as ob
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.deploy.board.ort import import_onnxruntime
from orbital_bench.deploy.settings import Profiling
from orbital_bench.errors import InputError, RunError
from orbital_bench.plugins.backends.eager import Torch
from orbital_bench.plugins.backends.onnxruntime.plugin import OnnxRuntime
from orbital_bench.plugins.backends.tensorrt.plugin import TensorRT
from tests.deploy.cases import X, graph, logits


def answers(engine):
    try:
        return np.concatenate([engine.infer(trial[None]) for trial in X.numpy()])
    finally:
        engine.close()


@pytest.mark.parametrize(
    ("backend", "precision"),
    [
        (Torch(), "fp32"),
        (OnnxRuntime(), "fp32"),
        (OnnxRuntime(), "int8"),
        (OnnxRuntime(integer_kernels=False), "int8"),
    ],
)
def test_cpu_backends_give_the_models_logits(backend, precision):
    threads = torch.get_num_threads()
    found = answers(backend.load(graph("eegnet", precision)))
    np.testing.assert_allclose(found, logits("eegnet", precision), atol=1e-4 if precision == "fp32" else 0.02)
    assert torch.get_num_threads() == threads


def test_onnx_runtime_says_which_layers_are_integer():
    fp32, int8 = (OnnxRuntime().load(graph("eegnet", precision)).facts for precision in ("fp32", "int8"))
    rounded = OnnxRuntime(integer_kernels=False).load(graph("eegnet", "int8")).facts
    assert set(fp32["layer_precisions"]) == set(rounded["layer_precisions"]) == {"fp32"}
    assert set(int8["layer_precisions"]) == {"fp32", "int8"} and int8["reformats"] > fp32["reformats"]
    said = [any("floating point" in note for note in facts["notes"]) for facts in (fp32, rounded, int8)]
    assert said == [False, True, False]
    shallow = OnnxRuntime().load(graph("shallow", "int8")).facts
    assert set(shallow["layer_precisions"]) == {"fp32"} and "for none of" in shallow["notes"][-1]
    assert OnnxRuntime().platform().runtime != OnnxRuntime(integer_kernels=False).platform().runtime


@pytest.mark.parametrize(("backend", "precision"), [(Torch(), "int8"), (OnnxRuntime(), "fp16")])
def test_a_precision_that_would_be_imitated_is_an_error(backend, precision):
    with pytest.raises(InputError, match=f"does not compute in {precision}"):
        backend.load(graph("eegnet", precision))
    with pytest.raises(InputError, match=rf"targets\.0\.precisions: .* {precision}"):
        Profiling(targets=[{"backend": backend, "precisions": [precision]}]).availability(Preprocessing())


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("provider", ["cuda", "tensorrt"])
def test_a_provider_that_is_listed_but_cannot_start_is_an_error(monkeypatch, provider):
    if "CUDAExecutionProvider" in import_onnxruntime().get_available_providers():
        pytest.skip("onnxruntime-gpu is installed")
    with pytest.raises(InputError, match="--no-deps onnxruntime-gpu"):
        OnnxRuntime(provider=provider).platform()
    # As onnxruntime-gpu does on a machine without cuDNN.
    listed = ["TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(import_onnxruntime(), "get_available_providers", lambda: listed)
    monkeypatch.setattr(ob, "gpu", lambda: ("a GPU", "GPU-0"))
    with pytest.raises(InputError, match=f"{provider} provider"):
        OnnxRuntime(provider=provider).platform()


def test_an_absent_backend_gives_way_only_to_its_otherwise_and_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    with pytest.raises(InputError, match=r"targets\.0: TensorRT is not installed.*--bundle"):
        Profiling(targets=[{"backend": "tensorrt"}]).availability(Preprocessing())
    found = Profiling(
        targets=[{"backend": "tensorrt", "otherwise": {"backend": "onnxruntime"}}]
    ).availability(Preprocessing())
    assert [(target.backend, target.precisions) for target, _ in found.ready] == [
        (OnnxRuntime(), ("fp32", "int8"))
    ]
    assert "onnxruntime in the place of tensorrt: TensorRT is not installed" in found.substitutions[0]


@pytest.mark.parametrize("cuda_graph", [True, False])
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_tensorrt_computes_each_trial_and_frees_all_that_it_took(trt, precision, cuda_graph):
    engine = TensorRT(cuda_graph=cuda_graph).load(graph("shallow", precision))
    np.testing.assert_allclose(answers(engine), logits("shallow", precision), atol=0.02)
    assert len(trt._cuda._launches) == len(X) * cuda_graph
    assert not trt._cuda._memory and not trt._cuda._handles
    assert engine.facts["layer_precisions"] == {"int8": 1, "fp16": 2, "fp32": 1}
    assert (engine.facts["reformats"], engine.facts["reformats_by_origin"]) == (2, {"QDQ": 1, "REFORMAT": 1})


@pytest.mark.parametrize(
    ("precision", "flags"),
    [
        ("fp32", set()),
        ("fp16", {"FP16", "OBEY_PRECISION_CONSTRAINTS"}),
        ("int8", {"FP16", "INT8", "OBEY_PRECISION_CONSTRAINTS"}),
    ],
)
def test_precision_comes_from_the_file_in_11_and_from_flags_in_10(trt, precision, flags):
    shipped = graph("shallow", precision)
    TensorRT().load(shipped).close()
    ((network, config),) = trt._builds
    if trt._ELEVEN:
        assert (network._onnx, config._flags) == (shipped.onnx, set())
        assert "strongly typed" in TensorRT().platform().runtime
        return
    assert (network._onnx, config._flags, network._strong) == (shipped.wide_onnx, flags, False)
    pinned = {layer.name.partition("[")[0] for layer in network._layers if layer._output_type}
    assert pinned == ({"Mul", "AveragePool", "Clip", "Log", "Reshape"} if flags else set())


def test_either_typing_can_be_asked_for_where_it_exists(trt):
    TensorRT(typing="strong").load(graph("eegnet", "fp16")).close()
    assert trt._builds[0][0]._strong
    if trt._ELEVEN:
        with pytest.raises(InputError, match="no weak typing"):
            TensorRT(typing="weak").platform()
    for version, manner in [("10.11.0.33", "weakly"), ("10.16.2", "strongly")]:
        trt.__version__ = version
        assert manner in TensorRT().platform().runtime
    trt.__version__ = "8.6.2"
    with pytest.raises(InputError, match="too old"):
        TensorRT().platform()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("parse", "could not read the fp16 graph"),
        ("build", "build the fp16 engine.* `grouped: false`"),
        ("capture", "cuda_graph: false"),
    ],
)
def test_a_failure_of_tensorrt_is_reported_and_nothing_takes_its_place(trt, fault, message):
    trt._faults.add(fault)
    shipped = graph("eegnet", "fp16")
    with pytest.raises(RunError, match=message):
        TensorRT().load(replace(shipped, onnx=b"?", wide_onnx=b"?") if fault == "parse" else shipped)
    assert len(trt._builds) <= 1 and not trt._cuda._memory and not trt._cuda._handles


def test_no_run_starts_on_a_stand_in(trt):
    with pytest.raises(InputError, match="is a stand-in"):
        Profiling(targets=[{"backend": "tensorrt", "otherwise": {"backend": "torch"}}]).availability(
            Preprocessing()
        )


@pytest.mark.parametrize("major", ["10", "11"])
def test_the_stand_ins_have_only_the_names_of_nvidias_bindings(tools, major):
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("real_bindings.py")],
        env={**os.environ, "PYTHONPATH": str(tools / f"tensorrt-{major}"), "STAND_IN_TENSORRT": major},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 75
