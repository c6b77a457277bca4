"""`ob.export`: a decoder as one self-contained ONNX file."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError
from torch import Tensor, nn

from orbital_bench.data.inputs import as_trials
from orbital_bench.data.layout import Layout
from orbital_bench.decoder.axes import without_single_axis
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.deploy.board.engine import Precision
from orbital_bench.deploy.conversion import PRODUCER, convert
from orbital_bench.deploy.whole import Whole
from orbital_bench.errors import InputError
from orbital_bench.files import replacing
from orbital_bench.options import Options


def export(
    net: nn.Module | Decoder,
    path: str | PathLike[str],
    example: Tensor | np.ndarray,
    precision: Precision | None = None,
    folded: bool = True,
    *,
    front_end: bool = False,
    grouped: bool = True,
    layout: Layout | None = None,
    preprocessing: Options | None = None,
    notes: Mapping[str, Any] | None = None,
    replace: bool = False,
) -> Path:
    """Write `net` in evaluation mode, once ONNX Runtime has given the same logits for `example`.

    `example` holds one or more real trials, `(trials, channels, samples)` or in the network's own axes; the
    file takes any number of that shape, and gives what the network does, also a final softmax.
    `precision` is by default int8 for a quantised network, and fp32 for any other. `folded` applies where a
    model plugin can fold the network; a quantised one keeps the form it was trained in. The layout, which
    a `Decoder` brings along, the preprocessing and the notes go into the file's metadata as JSON.
    With `front_end`, the file and `example` take a recording in microvolts, `(channels, samples)` or a batch
    of those, and it gives `net.predict`'s logits for the last window. `grouped=False` writes grouped
    convolutions as plain ones.
    An earlier export at `path` is replaced, and any other file only with `replace`.
    """
    path = Path(path).expanduser()
    if not replace and path.is_file() and not _is_an_export(path):
        raise InputError(
            f"{path} exists, and orbital-bench did not export it; choose another name, or pass replace=True"
        )
    if precision is not None and precision not in get_args(Precision):
        raise InputError(f"unknown precision {precision!r}; choose from {', '.join(get_args(Precision))}")
    if front_end and (layout or preprocessing):
        raise InputError("a file with its front end has its decoder's layout and preprocessing; give neither")
    whole = Whole.of(net, example) if front_end else None
    of_decoder = (
        metadata(net) if isinstance(net, Decoder) and preprocessing in (None, net.preprocessing) else {}
    )
    if isinstance(net, Decoder):
        layout = layout or net.layout
        net = net.net
    if not isinstance(net, nn.Module):
        raise InputError(f"expected a torch module to export, not {type(net).__name__}")
    if not isinstance(layout, Layout | None) or not isinstance(preprocessing, Options | None):
        raise InputError("layout and preprocessing take a decoder's own; give plain values under `notes`")
    try:
        json.dumps(dict(notes or {}))
    except (TypeError, ValueError) as error:
        raise InputError(f"notes: give a mapping of plain Python values: {error}") from error
    example, single = without_single_axis(whole.trials if whole else example)
    trials = torch.tensor(as_trials(example, "the example"))
    if layout and trials.shape[1:] != (len(layout.channels), layout.samples):
        raise InputError(
            f"the example's trials are {tuple(trials.shape[1:])}, "
            f"but the layout has {len(layout.channels)} channels of {layout.samples} samples"
        )
    conversion = convert(net, trials, folded, single)
    if layout and conversion.expected.shape[1:] != (len(layout.classes),):
        raise InputError(
            f"the network gives logits of {conversion.expected.shape[1:]}, "
            f"but the layout has {len(layout.classes)} classes"
        )
    precision = precision or ("int8" if conversion.quantised else "fp32")
    facts = {**(notes or {}), **of_decoder, **_described(layout, preprocessing)}
    content = conversion.graph(precision, facts | (whole.metadata() if whole else {}), grouped).onnx
    content = whole.around(content, precision) if whole else content
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(content)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be written as a file: {error}") from error
    return path


def _is_an_export(path: Path) -> bool:
    try:
        return onnx.load_model_from_string(path.read_bytes()).producer_name == PRODUCER
    except (OSError, DecodeError):
        return False


def metadata(decoder: Decoder) -> dict[str, Any]:
    """What someone who only has the file needs in order to feed it, and to read its answer."""
    parts = {"look_ahead": decoder.look_ahead, "mixing": decoder.front_end and decoder.front_end.mixing}
    facts = {name: part.model_dump(mode="json") for name, part in parts.items() if part}
    return _described(decoder.layout, decoder.preprocessing) | facts


def _described(layout: Layout | None, preprocessing: Options | None) -> dict[str, Any]:
    facts = layout.model_dump(mode="json") if layout else {}
    return facts | ({"preprocessing": preprocessing.model_dump(mode="json")} if preprocessing else {})
