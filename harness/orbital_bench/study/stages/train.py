"""Make a variant's decoder: train or import the base model, compress it, recover it."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from orbital_bench.artefact import Artefact
from orbital_bench.data.front_end import FrontEnd
from orbital_bench.data.layout import Layout
from orbital_bench.data.splits import Fold
from orbital_bench.decoder.checkpoint import load_checkpoint
from orbital_bench.decoder.decoder import Compressor, Decoder
from orbital_bench.decoder.model import Model
from orbital_bench.decoder.size import count_macs, count_parameters
from orbital_bench.errors import InputError
from orbital_bench.study.cell import Cell
from orbital_bench.study.stages.tensors import labelled
from orbital_bench.training.loop import fit
from orbital_bench.training.objective import Objective
from orbital_bench.training.recipe import Recipe


def train(
    inputs: Mapping[str, Artefact],
    device: str,
    cell: Cell,
    model: Model,
    objective: Objective,
    recipe: Recipe,
) -> Artefact:
    fold = cell.fold(inputs)
    torch.manual_seed(cell.seed_for("initial weights"))
    decoder = Decoder(model, fold.layout, model.build(fold.layout), front_end=_front_end(fold))
    size = _size(decoder)
    return _stored(decoder, size, **_fit(decoder, fold, objective, recipe, cell.seed_for("training"), device))


def try_building(inputs: Mapping[str, Artefact], device: str, models: Mapping[str, Model]) -> Artefact:
    """An architecture that does not fit the trials should say so before another has trained for an hour."""
    layout = Layout.model_validate(inputs["split"].facts["layout"])
    for name, model in models.items():
        try:
            _size(Decoder(model, layout, model.build(layout)))
        except Exception as error:
            raise InputError(
                f"models.{name} does not take trials of {len(layout.channels)} channels and {layout.samples} "
                f"samples; change its options or the window: {error}"
            ) from error
    return Artefact()


def adopt(
    inputs: Mapping[str, Artefact],
    device: str,
    cell: Cell,
    model: Model,
    checkpoint: Path,
    layout: Layout | None = None,
    front_end: FrontEnd | None = None,
) -> Artefact:
    """A decoder that a run stored brings its `layout`, and what it was `front_end`."""
    fold = cell.fold(inputs)
    assert fold.test.preprocessing
    if layout and layout != fold.layout:
        raise InputError(
            f"{checkpoint} was trained on the classes {', '.join(layout.classes)} and the channels "
            f"{', '.join(layout.channels)}, in {layout.samples} samples at {layout.rate:g} Hz; ask for the "
            "same, in that order, under `dataset` and `preprocessing`"
        )
    if front_end:
        front_end.refuse_other_preprocessing(fold.test.preprocessing, checkpoint)
        front_end.refuse_other_amplitude(fold.test, checkpoint)
        front_end.refuse_seen(fold.test, f"subject {cell.subject}: {checkpoint}")
    net = load_checkpoint(model.build(fold.layout), checkpoint, fold.layout)
    front_end = front_end or FrontEnd.of(fold.test)
    decoder = Decoder(model, fold.layout, net, front_end=front_end)
    return _stored(decoder, _size(decoder))


def derive(
    inputs: Mapping[str, Artefact],
    device: str,
    cell: Cell,
    compressor: Compressor | None,
    reduction: float,
    objective: Objective | None,
    recipe: Recipe,
) -> Artefact:
    fold = cell.fold(inputs)
    decoder, size = Decoder.from_artefact(inputs["source"]), inputs["source"].facts["size"]
    front_end = _front_end(fold, decoder.front_end)
    if compressor is not None:
        torch.manual_seed(cell.seed_for("compression"))
        decoder = compressor.compress(decoder, reduction, torch.from_numpy(fold.train.x))
        # A quantised variant keeps its source's nominal size, whatever graph it was rewritten into.
        size = _size(decoder) if reduction else size
    decoder = replace(decoder, front_end=front_end)
    if objective is None:
        return _stored(decoder, size)
    return _stored(decoder, size, **_fit(decoder, fold, objective, recipe, cell.seed_for("recovery"), device))


def _fit(
    decoder: Decoder, fold: Fold, objective: Objective, recipe: Recipe, seed: int, device: str
) -> dict[str, int]:
    parts = labelled(fold.train, device), labelled(fold.validation, device)
    return asdict(fit(decoder.net.to(device), objective, recipe, *parts, seed))


def _front_end(fold: Fold, before: FrontEnd | None = None) -> FrontEnd:
    return (before or FrontEnd.of(fold.train)).including([fold.train, fold.validation])


def _size(decoder: Decoder) -> dict[str, int]:
    macs = count_macs(decoder.net, len(decoder.layout.channels), decoder.layout.samples)
    return {"parameters": count_parameters(decoder.net), "macs": macs}


def _stored(decoder: Decoder, size: dict[str, int], **history: Any) -> Artefact:
    artefact = decoder.to_artefact()
    return Artefact(artefact.arrays, {**artefact.facts, "size": size, **history})
