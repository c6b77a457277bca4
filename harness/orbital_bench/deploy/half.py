"""Writes FP16 into an FP32 ONNX graph, except where a value could overflow or vanish."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxscript.optimizer
from onnx import TensorProto, helper, numpy_helper

# The products, which is where FP16 pays.
PRODUCTS = {"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"}
# These keep a value's size, so they stay in the precision that reaches them. Everything else is FP32:
# ShallowConvNet's square overflows FP16 from 256 on, and the floor under its logarithm is subnormal.
NEUTRAL = {
    *("Add", "AveragePool", "Concat", "Elu", "Flatten", "LeakyRelu", "MaxPool", "Pad", "Relu"),
    *("BatchNormalization", "Reshape", "Sigmoid", "Slice", "Squeeze", "Tanh", "Transpose", "Unsqueeze"),
}
# A runtime fuses these into integer layers, which pinning them to FP32 would prevent.
QUANTISERS = {"DequantizeLinear", "QuantizeLinear"}
NARROW = "_fp16"
"""What ends the name of every FP16 value."""


@dataclass(frozen=True)
class Halved:
    model: onnx.ModelProto
    """Its input and output are still FP32."""
    narrowed: tuple[str, ...]
    """The tensors and weights of the FP32 graph that now have to fit FP16."""
    wide_nodes: tuple[str, ...]
    """The nodes that stayed FP32, from an operator that is not safe in FP16 up to the next product."""


def halved(wide: onnx.ModelProto) -> Halved:
    model = onnx.shape_inference.infer_shapes(wide)
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT}
    values = (*graph.input, *graph.value_info, *graph.output)
    floats = {value.name for value in values if value.type.tensor_type.elem_type == TensorProto.FLOAT}
    floats |= set(weights)
    narrowed: dict[str, str] = {}
    computed_narrow: set[str] = set()
    computed_wide: set[str] = set()
    nodes, wide_nodes = [], []

    def cast(source: str, target: str, to: int) -> None:
        nodes.append(helper.make_node("Cast", [source], [target], name=f"to_{target}", to=to))

    def narrow(name: str) -> str:
        if name in floats and name not in narrowed:
            narrowed[name] = f"{name}{NARROW}"
            if name in weights:
                with np.errstate(over="ignore"):  # The caller checks the range of all that is narrowed.
                    array = numpy_helper.to_array(weights[name]).astype(np.float16)
                graph.initializer.append(numpy_helper.from_array(array, narrowed[name]))
            else:
                cast(name, narrowed[name], TensorProto.FLOAT16)
        return narrowed.get(name, name)

    for original in wide.graph.node:
        node = onnx.NodeProto()
        node.CopyFrom(original)
        output, neutral = node.output[0], node.op_type in NEUTRAL
        follows = neutral and computed_narrow & set(node.input) and not computed_wide & set(node.input)
        if output in floats and (node.op_type in PRODUCTS or follows):
            node.input[:] = [narrow(name) for name in node.input]
            node.output[0] = narrowed[output] = f"{output}{NARROW}"
            computed_narrow.add(output)
            nodes.append(node)
            cast(node.output[0], output, TensorProto.FLOAT)  # Removed below if nothing reads it.
        else:
            nodes.append(node)
            unsafe = not neutral or computed_wide & set(node.input)
            if output in floats and unsafe and node.op_type not in QUANTISERS:
                computed_wide.add(output)
                wide_nodes.append(node.name)

    del graph.node[:]
    graph.node.extend(nodes)
    onnxscript.optimizer.remove_unused_nodes(model)
    return Halved(model, tuple(narrowed), tuple(wide_nodes))
