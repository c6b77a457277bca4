"""ONNX Runtime sessions that never fall back to another provider. This file also runs on a board."""

from __future__ import annotations

import json
import sys
import tempfile
from collections import Counter
from contextlib import redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import orbital_bench as ob

PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}
# Each runs any file, but the CPU widens FP16, CUDA computes Q/DQ in float, and TensorRT rounds FP32 to TF32.
PRECISIONS: dict[str, tuple[ob.Precision, ...]] = {
    "cpu": ("fp32", "int8"),
    "cuda": ("fp32", "fp16"),
    "tensorrt": ("fp16", "int8"),
}
REFORMATS = {"Cast", "DequantizeLinear", "QuantizeLinear", "ReorderInput", "ReorderOutput", "Transpose"}
TYPES = {"float": "fp32", "float16": "fp16", "int8": "int8", "uint8": "int8"}
PRUNING = (
    "On x86, ONNX Runtime convolves 8 or 16 channels at once, so pruning within such a block saves little."
)
INT8_IN_INTEGERS = (
    "INT8 gains little or loses here: ONNX Runtime gives integer kernels only to convolutions whose "
    "output is rounded too, and on narrow layers they are slower than its float ones. "
    "Try `integer_kernels: false`."
)
INT8_WITHOUT_KERNELS = (
    "INT8 gains nothing here: ONNX Runtime has an integer kernel for none of this graph's layers, "
    "so it does their work in floating point, and the rounding too."
)
INT8_IN_FLOAT = (
    "INT8 is computed in floating point on the rounded values, which is FP32's work plus the rounding. "
    "A session of your own needs the entry `session.disable_quant_qdq` for that."
)


def platform(provider: str, threads: int, grouped: bool = True, integer_kernels: bool = True) -> ob.Platform:
    ort = ob.import_onnxruntime()
    runtime = f"ONNX Runtime {ort.__version__}" + ", no grouped convolutions" * (not grouped)
    if provider == "cpu":
        manner = f"{threads} thread{'s' * (threads > 1)}{', no integer kernels' * (not integer_kernels)}"
        return ob.Platform(ob.processor(), f"{runtime}, {manner}", PRECISIONS["cpu"])
    if PROVIDERS[provider] not in ort.get_available_providers():
        raise ob.InputError(
            f"{runtime} has no {provider} provider; its CPU and GPU builds share a folder, so put the "
            "second on top with `pip install --force-reinstall --no-deps onnxruntime-gpu`"
        )
    name, uuid = ob.gpu()
    remedy = (
        _load_tensorrt() if provider == "tensorrt" else "install the CUDA and cuDNN that it was built for"
    )
    # A provider is listed even where its libraries are missing, so only a session can tell.
    try:
        with redirect_stdout(sys.stderr):
            ort.preload_dlls()  # CUDA and cuDNN, from the packages that torch brought.
            sample = Path(ort.__file__).parent / "datasets/sigmoid.onnx"
            _session(str(sample), provider, ort.SessionOptions())
    except ob.RunError as error:
        raise ob.InputError(f"{error}; {remedy}") from error
    return ob.Platform(name, f"{runtime}, {provider} provider", PRECISIONS[provider], uuid)


def _load_tensorrt() -> str:
    """The provider cannot find pip's TensorRT until that is imported. Returns what to do if it then fails."""
    found = "none can be imported"
    with suppress(ImportError, OSError):
        found = f"this is {import_module('tensorrt').__version__}"
    return (
        f"it links to TensorRT 10 (libnvinfer.so.10), and {found}. Install orbital-bench's `tensorrt` extra, "
        "or with TensorRT 11 use the `tensorrt` backend"
    )


def load(
    graph: ob.Graph, provider: str, threads: int, grouped: bool = True, integer_kernels: bool = True
) -> ob.Engine:
    platform(provider, threads, grouped, integer_kernels).require(graph.precision)
    options = ob.import_onnxruntime().SessionOptions()
    options.intra_op_num_threads = threads
    options.add_free_dimension_override_by_name("batch", 1)
    int8_on_cpu = provider == "cpu" and graph.precision == "int8"
    if int8_on_cpu:
        # Without them the rounded weights become constants, which the vectorised convolutions need.
        options.add_session_config_entry("session.disable_quant_qdq", "0" if integer_kernels else "1")
    # Windows cannot delete the trace while a session that failed still has it open.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # One profiled call shows which kernels this very session runs. Then profiling is off for good.
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/kernels"
        session = _session(graph.onnx, provider, options)
        (source,) = session.get_inputs()
        name = source.name

        def infer(trial: np.ndarray) -> np.ndarray:
            return session.run(None, {name: trial})[0]

        infer(np.zeros((1, *source.shape[1:]), np.float32))
        events = json.loads(Path(session.end_profiling()).read_bytes())
    if (
        provider == "tensorrt"
    ):  # Its part is a single kernel to ONNX Runtime, which says nothing of its layers.
        return ob.Engine(infer, {})
    kernels, notes = _kernels(events), [PRUNING] if provider == "cpu" else []
    if int8_on_cpu and integer_kernels:
        notes.append(INT8_IN_INTEGERS if "int8" in kernels["layer_precisions"] else INT8_WITHOUT_KERNELS)
    elif int8_on_cpu:
        notes.append(INT8_IN_FLOAT)
    return ob.Engine(infer, kernels | {"notes": notes})


def _session(model: bytes | str, provider: str, options: Any) -> Any:
    # Without `trt_fp16_enable` and `trt_int8_enable`, TensorRT is strongly typed and keeps each layer in the
    # file's precision. With either, it is free to narrow ShallowConvNet's square, which then overflows.
    settings = {"use_tf32": 0} if provider == "cuda" else {}
    wanted = PROVIDERS[provider]
    options.log_severity_level = 3
    if provider != "cpu":
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    try:
        session = ob.import_onnxruntime().InferenceSession(
            model, options, [(wanted, settings)], enable_fallback=0
        )
    except Exception as error:
        raise ob.RunError(f"ONNX Runtime's {provider} provider cannot run the graph: {error}") from error
    if (used := session.get_providers()[0]) != wanted:
        raise ob.RunError(f"ONNX Runtime could not start its {provider} provider, and took {used}")
    return session


def _kernels(events: list[dict[str, Any]]) -> dict[str, Any]:
    kernels = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
    layers = [kernel for kernel in kernels if kernel["op_name"] not in {*REFORMATS, "Reshape"}]
    types = [next(iter(layer["input_type_shape"][0])) for layer in layers if layer["input_type_shape"]]
    return {
        "layer_precisions": dict(Counter(TYPES.get(name, "other") for name in types)),
        "reformats": sum(kernel["op_name"] in REFORMATS for kernel in kernels),
    }
