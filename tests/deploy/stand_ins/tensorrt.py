"""Stands in for TensorRT 10.3 or 11.4, as STAND_IN_TENSORRT says, and computes through ONNX Runtime.

real_bindings.py checks that the real version has each public name. No other can be read or set.
"""

import enum
import json
import os
import re

import numpy as np
import onnxruntime
from cuda.bindings import runtime as _cuda

_ELEVEN = os.environ["STAND_IN_TENSORRT"] == "11"
__version__ = "11.4.0.106" if _ELEVEN else "10.3.0"
_builds = []
_faults = set()

NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 1 - _ELEVEN})
BuilderFlag = enum.Enum("BuilderFlag", "TF32" if _ELEVEN else "TF32 FP16 INT8 OBEY_PRECISION_CONSTRAINTS")
DataType = enum.Enum("DataType", "FLOAT INT64")
LayerInformationFormat = enum.Enum("LayerInformationFormat", "JSON")
ProfilingVerbosity = enum.Enum("ProfilingVerbosity", "LAYER_NAMES_ONLY DETAILED")
TensorIOMode = enum.Enum("TensorIOMode", "INPUT OUTPUT")


class Logger:
    WARNING = 2

    def __init__(self, min_severity):
        pass


class ITensor:
    __slots__ = ("dtype", "shape")

    def __init__(self, dtype, shape=()):
        self.dtype, self.shape = dtype, shape


class ILayer:
    __slots__ = ("_output", "_output_type", "name", *(() if _ELEVEN else ("precision",)))

    def __init__(self, name, dtype):
        self.name, self._output, self._output_type = name, ITensor(dtype), None

    def get_output(self, index):
        return self._output

    if not _ELEVEN:

        def set_output_type(self, index, dtype):
            assert dtype is self._output.dtype
            self._output_type = dtype


class INetworkDefinition:
    __slots__ = ("_input", "_layers", "_onnx", "_session", "_strong", "num_layers")

    def get_input(self, index):
        return self._input

    def get_layer(self, index):
        return self._layers[index]


class OnnxParser:
    __slots__ = ("_errors", "_network", "num_errors")

    def __init__(self, network, logger):
        self._network, self._errors, self.num_errors = network, [], 0

    def parse(self, model):
        network, options = self._network, onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            network._session = onnxruntime.InferenceSession(model, options)
        except Exception as error:
            self._errors, self.num_errors = [error], 1
            return False
        network._onnx = model
        network._input = ITensor(DataType.FLOAT, (-1, *network._session.get_inputs()[0].shape[1:]))
        nodes = [name.decode() for name in re.findall(rb"[A-Z][A-Za-z]+\[\d+\]", model)]
        network._layers = [ILayer(name, DataType.FLOAT) for name in nodes]
        network._layers += [ILayer(f"{name}_0", DataType.INT64) for name in nodes if "Reshape" in name]
        network.num_layers = len(network._layers)
        return True

    def get_error(self, index):
        return self._errors[index]


class IBuilderConfig:
    __slots__ = ("_flags", "profiling_verbosity")

    def __init__(self):
        self._flags, self.profiling_verbosity = {"TF32"}, ProfilingVerbosity.LAYER_NAMES_ONLY

    def set_flag(self, flag):
        self._flags.add(flag.name)

    def clear_flag(self, flag):
        self._flags.discard(flag.name)


class Builder:
    __slots__ = ()

    def __init__(self, logger):
        pass

    def create_network(self, flags):
        assert flags in (0, 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        network = INetworkDefinition()
        network._strong = _ELEVEN or bool(flags)
        return network

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        _builds.append((network, config))
        mixed = network._strong and config._flags - {"TF32"}
        unflagged = b"QuantizeLinear" in network._onnx and not network._strong and "INT8" not in config._flags
        if mixed or unflagged or -1 in network._input.shape or "build" in _faults:
            return None
        return network, config


class Runtime:
    __slots__ = ()

    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, serialized_engine):
        return ICudaEngine(*serialized_engine)


class ICudaEngine:
    __slots__ = ("_config", "_session", "_tensors", "num_io_tensors")

    def __init__(self, network, config):
        self._session, self._config, self.num_io_tensors = network._session, config, 2
        # The output first, since nothing promises an order.
        self._tensors = {one.name: one for one in (*self._session.get_outputs(), *self._session.get_inputs())}

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_mode(self, name):
        return TensorIOMode.OUTPUT if name == self.get_tensor_name(0) else TensorIOMode.INPUT

    def get_tensor_dtype(self, name):
        return DataType.FLOAT

    def get_tensor_shape(self, name):
        return (1, *self._tensors[name].shape[1:])

    def create_execution_context(self):
        return IExecutionContext(self)

    def create_engine_inspector(self):
        return EngineInspector(self._config)


class IExecutionContext:
    __slots__ = ("_arrays", "_engine", "_warm")

    def __init__(self, engine):
        self._engine, self._arrays, self._warm = engine, {}, False

    def set_tensor_address(self, name, memory):
        place, block = _cuda._memory[memory]
        self._arrays[name] = np.frombuffer(block, np.float32).reshape(self._engine.get_tensor_shape(name))
        return place == "device"

    def execute_async_v3(self, stream_handle):
        stream, (output, source) = _cuda._handles[stream_handle], self._engine._tensors
        if stream.capturing and (not self._warm or "capture" in _faults):
            stream.spoilt = True
            return False

        def compute():
            self._arrays[output][...] = self._engine._session.run(None, {source: self._arrays[source]})[0]

        self._warm = True
        stream.work.append(compute)
        return True


class EngineInspector:
    __slots__ = ("_config",)

    def __init__(self, config):
        self._config = config

    def get_engine_information(self, format):
        """The same few layers for any graph, in each version's words."""
        kinds = [
            ("Reformat", "FP32", "Float", {"Origin": "QDQ"}),
            ("CaskConvolution", "Int8", "Int8", {}),
            ("Reformat", "FP32", "Float", {"Origin": "REFORMAT"}),
            ("CaskConvolution", "FP16", "Half", {}),
            ("NoOp", "FP16", "Half", {}),
            ("CaskPooling", "FP16", "Half", {}),
            ("kgen", "FP32", "Float", {}),
        ]
        layers = []
        for kind, ten, eleven, more in kinds:
            typed = {"Format": "Linear", "Datatype": eleven}
            tensor = typed if _ELEVEN else {"Format/Datatype": f"Row major linear {ten} format"}
            layers.append({"Name": kind, "LayerType": kind, "Inputs": [tensor], "Outputs": [tensor], **more})
        detailed = self._config.profiling_verbosity is ProfilingVerbosity.DETAILED
        return json.dumps({"Layers": layers if detailed else [layer["Name"] for layer in layers]})
