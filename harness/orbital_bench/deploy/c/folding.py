"""Fewer layers for the same function. Batch norms and the front end's matrix vanish into their neighbours."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from orbital_bench.decoder.sliding_layer import SlidingLayer


def mixing_layer(matrix: np.ndarray) -> SlidingLayer:
    channels = len(matrix)
    return SlidingLayer(
        "sum", np.arange(channels)[None], 1, matrix[None, :, :, None], np.zeros((1, channels))
    )


def folded(layers: Iterable[SlidingLayer]) -> list[SlidingLayer]:
    result: list[SlidingLayer] = []
    for layer in layers:
        both = result and (_scaled(result[-1], layer) or _composed(result[-1], layer))
        result[len(result) - bool(both) :] = [both or layer]
    return result


def _is_pointwise(layer: SlidingLayer) -> bool:
    return (
        layer.kind == "sum" and layer.taps == layer.stride == 1 and not (any(layer.padding) or layer.columns)
    )


def _scaled(first: SlidingLayer, second: SlidingLayer) -> SlidingLayer | None:
    """If the second only scales and shifts each of the first's outputs."""
    one_to_one = second.sources.shape == (first.outputs, 1) and second.outputs == first.outputs
    if first.activations or first.columns or not (_is_pointwise(second) and one_to_one):
        return None
    if (
        first.weights is None
        or first.bias is None
        or (second.sources[:, 0] != np.arange(first.outputs)).any()
    ):
        return None
    scale, shift = (np.reshape(one, first.bias.shape) for one in (second.weights, second.bias))  # type: ignore[arg-type]
    weights = first.weights * scale[..., None, None]
    return replace(first, weights=weights, bias=first.bias * scale + shift, activations=second.activations)


def _composed(first: SlidingLayer, second: SlidingLayer) -> SlidingLayer | None:
    """If the first mixes a column, and the second can read that column's sources at no more cost."""
    if first.activations or not _is_pointwise(first) or second.weights is None or second.columns:
        return None
    assert first.weights is not None and first.bias is not None and second.bias is not None
    read = np.unique(first.sources)
    # Padding is zero, and not the first's bias.
    if len(read) > second.sources.shape[1] or (max(second.padding) > 0 and first.bias.any()):
        return None
    spread = first.sources[..., None] == read
    matrix = (first.weights[..., 0] @ spread).reshape(first.outputs, len(read))
    return replace(
        second,
        sources=np.tile(read, (len(second.sources), 1)),
        weights=np.einsum("goit,gir->gort", second.weights, matrix[second.sources]),
        bias=second.bias + np.einsum("goit,gi->go", second.weights, first.bias.ravel()[second.sources]),
    )
