"""A causal front end in standard ONNX operators. It computes in float64, as `decoder.predict` does."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from scipy.signal import sosfilt, upfirdn

from orbital_bench.data import filters, flat, signals
from orbital_bench.data.front_end import FrontEnd
from orbital_bench.data.layout import Layout
from orbital_bench.data.loading import POSSIBLE_MICROVOLTS
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.deploy.causal import causal_front_end

INPUT = "microvolts"
TIME = 2
BLOCK = 64
"""A recursive filter takes this many samples in one matrix product, and not one in each turn of a loop."""
Step = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From rows of samples and of states, to rows of outputs and of the next states."""


@dataclass(frozen=True)
class CausalChain:
    """A front end that one file can hold, and where in a signal its windows lie."""

    front_end: FrontEnd
    layout: Layout
    rate: float
    """Of the recordings."""
    end: int
    """How long after its cue a window ends, in the network's samples."""

    @classmethod
    def of(cls, decoder: Decoder) -> Self:
        (front_end, rate), layout = causal_front_end(decoder), decoder.layout
        start = front_end.preprocessing.start or 0
        return cls(front_end, layout, rate, round(start * layout.rate) + layout.samples)

    @property
    def ratio(self) -> float:
        return self.layout.rate / self.rate

    def last_cue(self, samples: int) -> int:
        """The latest one whose window fits in a signal of this length."""
        return math.ceil((round(samples * self.ratio) - self.end + 1 - 1e-6) / self.ratio) - 1

    @property
    def fewest_samples(self) -> int:
        """Of a signal that holds a window."""
        samples = math.floor((self.layout.samples - 1) / self.ratio)
        while math.floor(self.last_cue(samples) * self.ratio + 1e-6) + self.end < self.layout.samples:
            samples += 1
        return samples

    def before(self, network: onnx.ModelProto) -> onnx.ModelProto:
        """A model that gives `network` the last window of its signal."""
        model, graph, channels = onnx.ModelProto(), _Graph(), len(self.layout.channels)
        model.CopyFrom(network)
        window = self._last_window(graph, self._processed(graph, self._checked(graph)))
        graph.nodes.append(helper.make_node("Identity", [window], [network.graph.input[0].name]))
        del model.graph.node[:], model.graph.input[:]
        model.graph.node.extend([*graph.nodes, *network.graph.node])
        model.graph.initializer.extend(graph.constants)
        shape = "batch", channels, "samples"
        model.graph.input.append(helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, shape))
        return model

    def _checked(self, op: "_Graph") -> str:
        x, fewest = op("Cast", INPUT, to=TensorProto.DOUBLE), self.fewest_samples
        enough = op("GreaterOrEqual", op.length(x), fewest)
        x = op.required(x, enough, f"the signal is shorter than one window of {fewest} samples")
        # A quantised network would turn NaN into a number.
        finite = op("Less", op("Abs", op("ReduceSum", x, keepdims=0)), math.inf)
        x = op.required(x, finite, "the signal is NaN or infinite")
        if self.front_end.preprocessing.scale == "stored":
            return op("Div", x, self.front_end.microvolts)
        spans = op("Sub", op("ReduceMax", x, [TIME]), op("ReduceMin", x, [TIME]))
        moves = op("Greater", op("ReduceMin", op("ReduceMax", spans, [1])), POSSIBLE_MICROVOLTS[0])
        return op.required(x, moves, "the signal is flat, or not in microvolts")

    def _processed(self, op: "_Graph", x: str) -> str:
        """Resampled, filtered and standardised. It may run on past the signal's end."""
        chain = self.front_end.preprocessing
        low, high = chain.band or (None, None)
        first = op("Slice", x, [0], [1], [TIME])
        x = op("Sub", x, first)
        if not chain.changes_nothing:  # A channel is held until it first moves by more than rounding.
            moves = op("Greater", op("Abs", x), op("Mul", op("Abs", first), flat.ROUNDING))
            moved = op("Greater", op("CumSum", op("Cast", moves, to=TensorProto.DOUBLE), TIME), 0.0)
            x = op("Mul", x, op("Cast", moved, to=TensorProto.DOUBLE))
        if self.ratio != 1:
            x = _resampled(op, x, *filters.polyphase(self.rate, self.layout.rate))
        if low or high:
            x = _filtered(op, x, filters.butterworth(low, high, self.layout.rate))
        if chain.scale == "standardised":
            return _standardised(op, x, chain.factor)
        return x if low else op("Add", x, first)

    def _last_window(self, op: "_Graph", x: str) -> str:
        end = op("Round", op("Mul", op("Cast", op.length(INPUT), to=TensorProto.DOUBLE), self.ratio))
        if self.ratio > 1:  # Cues are samples of the recording, so not every end has one. See `last_cue`.
            cue = op("Sub", op("Ceil", op("Div", op("Add", end, 1 - self.end - 1e-6), self.ratio)), 1.0)
            end = op("Add", op("Floor", op("Add", op("Mul", cue, self.ratio), 1e-6)), float(self.end))
        end = op("Cast", end, to=TensorProto.INT64)
        x = op("Slice", x, op("Sub", end, self.layout.samples), end, [TIME])
        x = op("Reshape", x, [0, len(self.layout.channels), self.layout.samples])
        x = op("Cast", x, to=TensorProto.FLOAT)
        mixing = self.front_end.mixing
        return op("MatMul", np.array(mixing.matrix, np.float32), x) if mixing else x


def _resampled(op: "_Graph", x: str, taps: np.ndarray, up: int, down: int) -> str:
    """A block is long enough for its response to end within the next. That overhang is the state."""
    periods = math.ceil(max(len(taps) / up, BLOCK) / down)
    made = periods * up

    def step(block: np.ndarray, overhang: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        response = upfirdn(taps, np.hstack([block, np.zeros_like(block)]), up, down)
        return response[:, :made] + overhang, response[:, made : 2 * made]

    return _block_by_block(op, x, step, periods * down, made)


def _filtered(op: "_Graph", x: str, sections: np.ndarray) -> str:
    def step(block: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        output, after = sosfilt(sections, block, zi=state.reshape(len(block), -1, 2).swapaxes(0, 1))
        return output, after.swapaxes(0, 1).reshape(state.shape)

    return _block_by_block(op, x, step, BLOCK, 2 * len(sections))


def _standardised(op: "_Graph", x: str, factor: float) -> str:
    decayed_sum = np.array([[1, 0, 0, 1, factor - 1, 0]])
    weights = _filtered(op, op("Expand", np.ones((1, 1, 1)), op.length(x)), decayed_sum)
    centred = op("Sub", x, op("Div", _filtered(op, x, decayed_sum), weights))
    variance = op("Div", _filtered(op, op("Mul", centred, centred), decayed_sum), weights)
    return op("Div", centred, op("Sqrt", op("Max", variance, signals.DEVIATION_FLOOR**2)))


def _block_by_block(op: "_Graph", x: str, step: Step, size: int, states: int) -> str:
    """A linear filter, from rest. Its matrix is what `step` makes of each unit sample and each unit state."""
    matrix = np.hstack(step(*np.hsplit(np.eye(size + states), [size])))
    made = matrix.shape[1] - states
    body = helper.make_graph(
        [
            helper.make_node("Concat", ["block", "state"], ["given"], axis=-1),
            helper.make_node("MatMul", ["given", op.constant(matrix)], ["product"]),
            helper.make_node("Split", ["product", op.constant([made, states])], ["output", "next"], axis=-1),
        ],
        "block",
        [helper.make_tensor_value_info(name, TensorProto.DOUBLE, None) for name in ("state", "block")],
        [helper.make_tensor_value_info(name, TensorProto.DOUBLE, None) for name in ("next", "output")],
    )
    length = op.length(x)
    padded = op("Pad", x, op("Concat", [0], op("Mod", op("Neg", length), size), axis=0), "", [TIME])
    rest = op("Expand", 0.0, op("Concat", op("Shape", x, end=TIME), [states], axis=0))
    axes = {"scan_input_axes": [TIME], "scan_output_axes": [TIME]}
    blocks = op("Scan", rest, op("Reshape", padded, [0, 0, -1, size]), body=body, num_scan_inputs=1, **axes)
    op.nodes[-1].output.insert(0, f"{blocks}_state")
    output = op("Reshape", blocks, [0, 0, -1])
    return op("Slice", output, [0], length, [TIME]) if made == size else output


class _Graph:
    """Call it to add a node and get its output's name. Inputs are such names, or constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        output = f"front_end_{operator}[{len(self.nodes)}]"
        names = [one if isinstance(one, str) else self.constant(one) for one in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], **{"name": output} | attributes))
        return output

    def constant(self, value: Any) -> str:
        name = f"front_end_constant[{len(self.constants)}]"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def length(self, x: str) -> str:
        return self("Shape", x, start=TIME)

    def required(self, x: str, condition: str, fault: str) -> str:
        """ONNX cannot assert. An impossible Reshape fails instead, and its name tells the user why."""
        shape = self("Add", self("Shape", x), self("Cast", self("Not", condition), to=TensorProto.INT64))
        return self("Reshape", x, self("Reshape", shape, [-1]), name=fault)
