"""Builds and runs a TensorRT engine for one trial at a time. This file also runs on a board."""

from __future__ import annotations

import ctypes
import inspect
import json
import re
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from typing import Any

import numpy as np

import orbital_bench as ob

OLDEST, STRONG_FROM, WEAK_UNTIL = (10, 3), (10, 12), (11, 0)
# The inspector's free text, in 10 such as "Row major linear FP32", and in 11 such as "Half".
DATATYPES = {"int8": r"\bint8\b", "fp16": r"\b(fp16|half)\b", "fp32": r"\b(fp32|float)\b"}


def platform(cuda_graph: bool, typing: str, grouped: bool = True) -> ob.Platform:
    trt = _tensorrt()
    strong = _strongly_typed(trt, typing)
    name, uuid = ob.gpu()
    manner = f"{'strongly' if strong else 'weakly'} typed, {'with' if cuda_graph else 'no'} CUDA graph"
    # NVIDIA's methods are compiled, so one written in Python is an imitation.
    stand_in = inspect.isfunction(trt.Builder.create_network)
    runtime = f"TensorRT {trt.__version__}, {manner}" + ", no grouped convolutions" * (not grouped)
    return ob.Platform(name, runtime, ("fp32", "fp16", "int8"), uuid, stand_in)


def load(graph: ob.Graph, cuda_graph: bool, typing: str, grouped: bool = True) -> ob.Engine:
    trt = _tensorrt()
    plan = _built(trt, graph, _strongly_typed(trt, typing))
    if plan is None:
        suspect = grouped and graph.precision != "fp32"
        remedy = ". If it names a grouped convolution, set the backend's `grouped: false`" * suspect
        raise ob.RunError(
            f"TensorRT could not build the {graph.precision} engine; its log, above, says why{remedy}"
        )
    runtime = trt.Runtime(_logger(trt))
    engine = _given(runtime.deserialize_cuda_engine(plan), "load the engine")
    context = _given(engine.create_execution_context(), "make an execution context")
    report = engine.create_engine_inspector().get_engine_information(trt.LayerInformationFormat.JSON)
    # The runtime must outlive the engine, and the engine its context.
    alive = [runtime, engine, context]
    with ExitStack() as resources:
        resources.callback(alive.clear)  # A list lets go of its last item first.
        infer = _bound(trt, engine, context, cuda_graph, resources)
        return ob.Engine(infer, {**layer_counts(report), "log": report}, resources.pop_all().close)


def layer_counts(report: str) -> dict[str, Any]:
    """From the inspector's JSON. A fused layer may hide a conversion, so `reformats` is a lower bound."""
    layers = [one for one in json.loads(report)["Layers"] if one["LayerType"] not in ("NoOp", "Constant")]
    reformats = [layer for layer in layers if layer["LayerType"] == "Reformat"]
    precisions: Counter[str] = Counter()
    for layer in layers:
        # By its input: an INT8 convolution that no quantiser follows gives floats.
        if layer["LayerType"] != "Reformat" and layer.get("Inputs"):
            text = layer["Inputs"][0].get("Datatype") or layer["Inputs"][0].get("Format/Datatype", "")
            named = (name for name, pattern in DATATYPES.items() if re.search(pattern, text, re.IGNORECASE))
            precisions[next(named, "other")] += 1
    return {
        "layer_precisions": dict(precisions),
        "reformats": len(reformats),
        "reformats_by_origin": dict(Counter(layer.get("Origin", "unknown") for layer in reformats)),
    }


def _tensorrt() -> Any:
    try:
        import tensorrt
    except ImportError as error:
        raise ob.InputError(
            f"TensorRT is not installed ({error}); JetPack has it, "
            "and elsewhere orbital-bench's `tensorrt` extra installs it"
        ) from error
    return tensorrt


def _strongly_typed(trt: Any, typing: str) -> bool:
    version = tuple(map(int, trt.__version__.split(".")[:2]))
    if version < OLDEST:
        raise ob.InputError(f"TensorRT {trt.__version__} is too old: 10.3 is needed, as in JetPack 6.1")
    if typing == "weak" and version >= WEAK_UNTIL:
        raise ob.InputError(f"TensorRT {trt.__version__} has no weak typing; use `typing: auto`")
    return typing == "strong" or (typing == "auto" and version >= STRONG_FROM)


@cache
def _logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given for as long as the process lives."""
    return trt.Logger(trt.Logger.WARNING)


def _given(answer: Any, purpose: str) -> Any:
    """TensorRT fails by returning None or False, having logged the cause."""
    if answer is None or answer is False:
        raise ob.RunError(f"TensorRT could not {purpose}; its log, above, says why")
    return answer


def _built(trt: Any, graph: ob.Graph, strong: bool) -> Any:
    builder = trt.Builder(_logger(trt))
    # The flag's value differs between 10 and 11.
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED) if strong else 0
    network = builder.create_network(flags)
    parser = trt.OnnxParser(network, _logger(trt))
    if not parser.parse(graph.onnx if strong else graph.wide_onnx):
        causes = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise ob.RunError(f"TensorRT could not read the {graph.precision} graph: {causes}")
    # With the batch fixed, every shape is static and no optimisation profile is needed.
    trials = network.get_input(0)
    trials.shape = (1, *tuple(trials.shape)[1:])

    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    if not strong and graph.precision != "fp32":
        config.set_flag(trt.BuilderFlag.FP16)
        if graph.precision == "int8":
            config.set_flag(trt.BuilderFlag.INT8)
        if _keep_wide(trt, network, graph.wide_nodes):
            config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    return builder.build_serialized_network(network, config)


def _keep_wide(trt: Any, network: Any, nodes: tuple[str, ...]) -> bool:
    """Pin the layers of these nodes to FP32. The parser starts each layer's name with its node's."""
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    named = [layer for layer in layers if layer.name.startswith(nodes)]
    if nodes and not named:
        raise ob.RunError(
            f"TensorRT has no layer named after {nodes[0]}, so it cannot be kept from overflowing"
        )
    for layer in named:
        # A node may also bring layers that compute shapes, in integers.
        if layer.get_output(0).dtype == trt.DataType.FLOAT:
            layer.precision = trt.DataType.FLOAT
            layer.set_output_type(0, trt.DataType.FLOAT)
    return bool(named)


def _bound(
    trt: Any, engine: Any, context: Any, cuda_graph: bool, resources: ExitStack
) -> Callable[[np.ndarray], np.ndarray]:
    rt = ob.cuda_runtime()
    stream = ob.cuda_checked(rt.cudaStreamCreate())
    resources.callback(rt.cudaStreamDestroy, stream)

    def buffers(mode: Any) -> tuple[np.ndarray, int]:
        """Page-locked host memory, which a CUDA graph can copy, and its twin on the device."""
        names = (engine.get_tensor_name(index) for index in range(engine.num_io_tensors))
        (name,) = (name for name in names if engine.get_tensor_mode(name) == mode)
        if engine.get_tensor_dtype(name) != trt.DataType.FLOAT:
            raise ob.RunError(f"the engine's `{name}` is not float32")
        shape = tuple(engine.get_tensor_shape(name))
        memory = ctypes.c_float * int(np.prod(shape))
        on_host = ob.cuda_checked(rt.cudaMallocHost(ctypes.sizeof(memory)))
        resources.callback(rt.cudaFreeHost, on_host)
        on_device = ob.cuda_checked(rt.cudaMalloc(ctypes.sizeof(memory)))
        resources.callback(rt.cudaFree, on_device)
        _given(context.set_tensor_address(name, int(on_device)), f"bind `{name}`")
        return np.ctypeslib.as_array(memory.from_address(int(on_host))).reshape(shape), on_device

    trial, device_trial = buffers(trt.TensorIOMode.INPUT)
    logits, device_logits = buffers(trt.TensorIOMode.OUTPUT)
    upload = (device_trial, trial.ctypes.data, trial.nbytes, rt.cudaMemcpyKind.cudaMemcpyHostToDevice)
    download = (logits.ctypes.data, device_logits, logits.nbytes, rt.cudaMemcpyKind.cudaMemcpyDeviceToHost)

    def enqueue() -> None:
        ob.cuda_checked(rt.cudaMemcpyAsync(*upload, stream))
        _given(context.execute_async_v3(int(stream)), "run the engine")
        ob.cuda_checked(rt.cudaMemcpyAsync(*download, stream))

    # The first call may allocate, which a capture forbids.
    trial.fill(0)
    enqueue()
    ob.cuda_checked(rt.cudaStreamSynchronize(stream))
    launch = _captured(rt, stream, enqueue, resources) if cuda_graph else enqueue

    def infer(batch: np.ndarray) -> np.ndarray:
        trial[...] = batch
        launch()
        ob.cuda_checked(rt.cudaStreamSynchronize(stream))
        return logits.copy()

    return infer


def _captured(rt: Any, stream: Any, enqueue: Callable[[], None], resources: ExitStack) -> Callable[[], None]:
    mode = rt.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
    ob.cuda_checked(rt.cudaStreamBeginCapture(stream, mode))
    try:
        try:
            enqueue()
        finally:
            ended = rt.cudaStreamEndCapture(stream)
        recorded = ob.cuda_checked(ended)
    except ob.RunError as error:
        raise ob.RunError(f"no CUDA graph could be captured ({error}); set `cuda_graph: false`") from error
    resources.callback(rt.cudaGraphDestroy, recorded)
    executable = ob.cuda_checked(rt.cudaGraphInstantiate(recorded, 0))
    resources.callback(rt.cudaGraphExecDestroy, executable)
    return lambda: ob.cuda_checked(rt.cudaGraphLaunch(executable, stream))
