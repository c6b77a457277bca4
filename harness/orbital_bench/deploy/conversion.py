"""From a torch module to ONNX, at each precision, checked against the module."""

import copy
import json
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper
from onnxscript.ir.passes import PassError
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from orbital_bench.decoder.axes import USUAL, Arranging, Axes, axes_of, taking_usual
from orbital_bench.decoder.copying import frozen_copy
from orbital_bench.deploy.board.engine import Graph, Precision
from orbital_bench.deploy.board.ort import import_onnxruntime
from orbital_bench.deploy.forms import deployable
from orbital_bench.deploy.half import halved
from orbital_bench.deploy.traceable import Traceable
from orbital_bench.deploy.tuning import tuned
from orbital_bench.deploy.ungrouping import ungrouped
from orbital_bench.errors import InputError, RunError

FORMAT = 1
PRODUCER = "orbital-bench"
# The first opset with FP16 scales, and one that every TensorRT 10 parses.
OPSET = 19
INPUT, OUTPUT = "trials", "logits"
# How far a logit may move, as a share of the largest one or of 1. In INT8, a tie is worth a whole step.
TOLERANCE = {"fp32": 1e-4, "fp16": 2e-2, "int8": 5e-2}
CHECKED_TRIALS = 16


@dataclass(frozen=True)
class Conversion:
    """One trace of a network, from which each precision follows in milliseconds."""

    module: nn.Module
    model: onnx.ModelProto
    folded: bool
    probes: np.ndarray
    expected: np.ndarray
    """The source network's logits for the probes."""

    @property
    def quantised(self) -> bool:
        return any(node.op_type == "QuantizeLinear" for node in self.model.graph.node)

    def executed_macs(self) -> int:
        """The multiply-accumulates of this graph's convolutions and matrix products, for one trial."""
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            self.module(torch.from_numpy(self.probes[:1]))
        return counter.get_total_flops() // 2

    def graph(
        self, precision: Precision, metadata: Mapping[str, Any] | None = None, grouped: bool = True
    ) -> Graph:
        if precision == "int8" and not self.quantised:
            raise InputError(
                "int8 needs learned scales: export a `qat` or `ptq` variant, or choose fp32 or fp16"
            )
        if precision != "int8" and self.quantised:
            raise InputError(f"a quantised network is exported as int8, not {precision}")
        model = wide = copy.deepcopy(self.model) if grouped else ungrouped(self.model, self._weight)
        half = halved(wide)
        if precision == "fp16":
            self._check_range(wide, half.narrowed)
            model = half.model
        # At every precision, so that a comparison of precisions is one of the same graph.
        if self.folded:
            model, wide = (tuned(one, grouped) for one in (model, wide))
        facts = {**(metadata or {}), "format": FORMAT, "precision": precision, "folded": self.folded}
        facts |= {} if grouped else {"grouped": False}
        helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
        counts = 1, len(self.probes)
        check_logits(model, precision, [({INPUT: self.probes[:n]}, self.expected[:n]) for n in counts])
        return Graph(
            precision, model.SerializeToString(), wide.SerializeToString(), half.wide_nodes, self.module
        )

    def _weight(self, name: str) -> np.ndarray:
        return _session(self.model, [name]).run([name], {INPUT: self.probes[:1]})[0]

    def _check_range(self, wide: onnx.ModelProto, names: tuple[str, ...]) -> None:
        """ONNX Runtime's CPU provider widens FP16 and so hides an overflow. Look at the FP32 values."""
        if not names:
            raise InputError("this network has no convolution or matrix product to compute in fp16")
        session = _session(wide, names)
        for probe in self.probes:
            largest = max(np.abs(value).max() for value in session.run(list(names), {INPUT: probe[None]}))
            if largest > np.finfo(np.float16).max:
                raise InputError(
                    f"values reach {largest:.3g} in this network, which overflows fp16; "
                    "standardise its input, or choose fp32"
                )


def check_logits(
    model: onnx.ModelProto, precision: Precision, cases: Sequence[tuple[dict[str, np.ndarray], np.ndarray]]
) -> None:
    """Each case is what ONNX Runtime is fed, and the logits that it must give."""
    onnx.checker.check_model(model, full_check=True)
    session = _session(model)
    allowed = max(_allowed(expected, precision) for _, expected in cases)
    for feed, expected in cases:
        try:
            (logits,) = session.run(None, feed)
        except Exception as error:
            raise RunError(f"the export does not run on a batch of {len(expected)}: {error}") from error
        gap = np.abs(logits - expected).max() if logits.shape == expected.shape else np.inf
        if not gap <= allowed:
            raise RunError(
                f"the {precision} export differs from its source by {gap:.3g} in a logit, "
                f"where {allowed:.3g} is allowed"
            )


def convert(net: nn.Module, example: Tensor, folded: bool, single: int | None = None) -> Conversion:
    """Trace `net`, folded if asked and if a model plugin can. `net` and the generator are untouched.

    The graph takes trials shaped as `example` is, with an axis of length 1 at `single`.
    """
    probes = _probes(example)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        source = frozen_copy(net).cpu().float()
        given, taken = axes_of(source, probes, single, None)
        usual, probes = taking_usual(source, taken), Axes(single=single).arranged(probes)
        if given != taken:
            source = Arranging(usual, given, back=True)
        try:
            # A layer that limits its weights after using them gives other logits on its first pass only.
            _, expected, again = (source(probes.clone()) for _ in range(3))
        except Exception as error:
            raise InputError(
                f"the network does not take trials of {tuple(probes.shape[1:])}: {error}"
            ) from error
        if not isinstance(expected, Tensor) or not expected.isfinite().all():
            raise InputError("the network must return one tensor of finite logits for the example")
        if not torch.allclose(again, expected, rtol=0, atol=_allowed(expected.numpy(), "fp32")):
            raise InputError(
                "the network gives other logits each time that it sees the example, which no file can match; "
                "turn off what is random, or keeps changing, in evaluation mode"
            )
        offered = deployable(usual, folded, given.restored(probes))
        if offered is not None and given != USUAL:
            offered = Arranging(offered, given, back=True)
        module = source if offered is None else offered
        model = _traced(module, probes[:2])
    # A quantised network was folded, or not, before it was trained.
    folded = folded if offered is not None else getattr(source, "folded", False) is True
    return Conversion(module, model, folded, probes.numpy(), expected.numpy())


def _allowed(logits: np.ndarray, precision: Precision) -> float:
    return TOLERANCE[precision] * max(1.0, float(np.abs(logits).max()))


def _probes(example: Tensor) -> Tensor:
    """The example and two noisy copies, so that a single trial, or a silent one, still tests the graph."""
    trials = example[:CHECKED_TRIALS].detach().to("cpu", torch.float32)
    noise = torch.randn(2, *trials.shape[1:], generator=torch.Generator().manual_seed(0))
    return torch.cat([trials, trials[:1] + noise * (float(trials.square().mean().sqrt()) or 1) / 2])


def _traced(module: nn.Module, pair: Tensor) -> onnx.ModelProto:
    try:
        with _quiet():
            program = torch.onnx.export(
                Traceable(module),
                (pair,),
                dynamo=True,
                opset_version=OPSET,
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_shapes=({0: "batch"},),
                verbose=False,
                optimize=False,
            )
            assert program is not None
            model = program.model_proto
            # The optimiser trips on some valid graphs, such as ATCNet's. Runtimes have their own.
            with suppress(PassError):
                program.optimize()
                model = program.model_proto
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise RunError(f"torch cannot export {type(module).__name__} to ONNX: {cause}") from error
    model.producer_name, model.producer_version = PRODUCER, version("orbital-bench")
    _strip_notes(model)
    # Closing each name makes it no other's prefix: TensorRT names a node's further layers by suffix.
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}[{index}]"
    return model


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own affairs, such as torchvision being absent."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def _strip_notes(message: Any) -> None:
    """The exporter attaches stack traces, which hold local paths, at every depth."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type is not None:
            for part in value if field.is_repeated else [value]:
                _strip_notes(part)


def _session(model: onnx.ModelProto, further_outputs: Sequence[str] = ()) -> Any:
    model = copy.deepcopy(model)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in further_outputs if name != OUTPUT)
    ort = import_onnxruntime()
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:
        raise RunError(f"ONNX Runtime cannot load the export: {error}") from error
