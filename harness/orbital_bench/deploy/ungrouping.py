"""An equal graph without grouped convolutions, which some TensorRT releases cannot build in FP16."""

import copy
from collections.abc import Callable

import numpy as np
import onnx
import onnxscript.optimizer
from onnx import numpy_helper

from orbital_bench.deploy.half import QUANTISERS


def ungrouped(grouped: onnx.ModelProto, value_of: Callable[[str], np.ndarray]) -> onnx.ModelProto:
    """Each output channel reads every input channel, with zero weights outside its group.

    `value_of` computes a tensor of `grouped`, since a weight may be the result of other nodes.
    """
    model = copy.deepcopy(grouped)
    graph, dense = model.graph, {}
    producers = {name: node for node in graph.node for name in node.output}
    for node in graph.node:
        group = next((option for option in node.attribute if option.name == "group"), None)
        if node.op_type != "Conv" or not group or group.i == 1:
            continue
        reader, place = node, 1
        # A quantised weight is widened before its rounding, which leaves zero as zero.
        while (source := producers.get(reader.input[place])) and source.op_type in QUANTISERS:
            reader, place = source, 0
        name = f"{node.output[0]}_dense_weight"
        dense[name] = _block_diagonal(value_of(reader.input[place]), group.i)
        reader.input[place], group.i = name, 1
    graph.initializer.extend(numpy_helper.from_array(weight, name) for name, weight in dense.items())
    del graph.value_info[:]
    onnxscript.optimizer.remove_unused_nodes(model)
    return model


def _block_diagonal(weight: np.ndarray, groups: int) -> np.ndarray:
    outputs, inputs, *kernel = weight.shape
    blocks = weight.reshape(groups, -1, inputs, *kernel)
    return np.einsum("gh,goi...->gohi...", np.eye(groups, dtype=weight.dtype), blocks).reshape(
        outputs, groups * inputs, *kernel
    )
