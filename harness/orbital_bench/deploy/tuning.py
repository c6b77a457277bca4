"""Equal operators that ONNX Runtime computes faster on a CPU."""

import copy
import math

import numpy as np
import onnx
from onnx import helper, numpy_helper

from orbital_bench.deploy.half import NARROW

BLOCK = 16
"""With AVX-512, ONNX Runtime vectorises a pooling only if its channels are a multiple of this."""
Rewritten = tuple[list[onnx.NodeProto], dict[str, np.ndarray]]
"""The nodes that take one's place, and their constants."""


def tuned(plain: onnx.ModelProto, grouped: bool) -> onnx.ModelProto:
    """`grouped` allows new grouped convolutions."""
    model = copy.deepcopy(plain)
    values = onnx.shape_inference.infer_shapes(plain).graph.value_info
    shapes = {value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim] for value in values}
    del model.graph.node[:]
    for node in plain.graph.node:
        rewritten: Rewritten = [node], {}
        if node.op_type == "Elu":
            rewritten = _elu(node)
        elif node.op_type == "AveragePool" and grouped and (shape := shapes.get(node.input[0])):
            rewritten = _pooling(node, shape[1])
        nodes, constants = rewritten
        dtype = np.float16 if node.output[0].endswith(NARROW) else np.float32
        model.graph.node.extend(nodes)
        model.graph.initializer.extend(
            numpy_helper.from_array(value.astype(dtype), name) for name, value in constants.items()
        )
    return model


def _elu(node: onnx.NodeProto) -> Rewritten:
    """elu(z) = max(z, exp(min(z, 0)) − 1). ONNX Runtime's own takes half the time of a folded EEGNet."""
    if any(option.name == "alpha" and option.f != 1 for option in node.attribute):
        return [node], {}
    z, out = node.input[0], node.output[0]
    return [
        helper.make_node("Clip", [z, "", f"{out}_zero"], [f"{out}_below"], f"{node.name}_clip"),
        helper.make_node("Exp", [f"{out}_below"], [f"{out}_grown"], f"{node.name}_exp"),
        helper.make_node("Sub", [f"{out}_grown", f"{out}_one"], [f"{out}_curve"], f"{node.name}_sub"),
        helper.make_node("Max", [z, f"{out}_curve"], [out], f"{node.name}_max"),
    ], {f"{out}_zero": np.array(0), f"{out}_one": np.array(1)}


def _pooling(node: onnx.NodeProto, channels: int) -> Rewritten:
    """As a depthwise convolution. The plain loop for other widths would cost more than pruning saves."""
    options = {option.name: helper.get_attribute_value(option) for option in node.attribute}
    padded = any(options.get("pads", ())) or options.get("auto_pad", b"NOTSET") != b"NOTSET"
    if channels % BLOCK == 0 or padded or options.get("ceil_mode"):
        return [node], {}
    window, name = options["kernel_shape"], f"{node.output[0]}_mean"
    kept = {key: options[key] for key in ("kernel_shape", "strides", "dilations") if key in options}
    convolution = helper.make_node(
        "Conv", [node.input[0], name], node.output, node.name, group=channels, **kept
    )
    return [convolution], {name: np.full((channels, 1, *window), 1 / math.prod(window))}
