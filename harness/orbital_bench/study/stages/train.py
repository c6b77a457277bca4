"""The steps that make a variant's decoder: import a network, compress it, train it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from orbital_bench.artefact import Artefact
from orbital_bench.data.folds import Fold
from orbital_bench.data.front_end import FrontEnd
from orbital_bench.data.layout import Layout
from orbital_bench.decoder.checkpoint import load_checkpoint
from orbital_bench.decoder.decoder import Compressor, Decoder
from orbital_bench.decoder.model import Model
from orbital_bench.decoder.size import count_macs, count_parameters
from orbital_bench.errors import InputError
from orbital_bench.study.cell import Cell
from orbital_bench.study.stages.companions import companion
from orbital_bench.study.stages.tensors import exposed, labelled
from orbital_bench.training.balance import is_unequal
from orbital_bench.training.loop import fit
from orbital_bench.training.mirroring import notes_on
from orbital_bench.training.objective import Objective
from orbital_bench.training.recipe import Recipe, RecoveryRecipe

Size = dict[str, int]


def train(
    inputs: Mapping[str, Artefact],
    device: str,
    cell: Cell,
    new: Model | None,
    objective: Objective,
    recipe: Recipe,
    at_electrodes: bool,
) -> Artefact:
    fold, parent = cell.fold(inputs), None
    decoder, size = _start(inputs, cell, fold, new)
    if "parent" in inputs:
        parent = companion(inputs, "parent", device, cell, fold)
        parent.net.requires_grad_(False)
        # A pupil learns of the trials that its teacher saw.
        front_end = _having_seen(cell, fold, parent)
        if fold.mixing and not fold.mixing.agrees_with(front_end.mixing):
            raise InputError(
                "a new network has fitted its own scale or alignment, and its teacher brought another from "
                "its checkpoint; let it learn from the teacher in its first step"
            )
        decoder = replace(decoder, front_end=front_end)
    seed = cell.seed_for("recovery" if isinstance(recipe, RecoveryRecipe) else "training")
    training, validation = (exposed(part, device, at_electrodes) for part in (fold.train, fold.validation))
    history = fit(
        decoder.net.to(device),
        objective,
        recipe,
        training,
        validation,
        seed,
        parent,
        decoder.layout,
        decoder.model,
    )
    notes = _notes(inputs, *notes_on(decoder.layout, recipe.mirror, recipe.symmetric))
    return _stored(decoder, size, **asdict(history), **notes)


def fit_itself(inputs: Mapping[str, Artefact], device: str, cell: Cell, new: Model) -> Artefact:
    fold = cell.fold(inputs)
    decoder, _ = _start(inputs, cell, fold, new)
    x, y = fold.train.x, fold.train.y
    try:
        if absent := [name for label, name in enumerate(decoder.classes) if label not in y]:
            raise InputError(f"no training trial is of the class {absent[0]}; leave that class out")
        new.fit(decoder.net, x.copy(), y.copy(), is_unequal(torch.tensor(y)))
        if not all(value.isfinite().all() for value in decoder.net.state_dict().values()):
            raise InputError("its weights are not finite; check the trials and its options")
    except InputError as error:
        raise InputError(f"subject {cell.subject}: model '{new.name}' cannot be fitted: {error}") from error
    return _stored(decoder, _size(decoder))


def compress(
    inputs: Mapping[str, Artefact],
    device: str,
    cell: Cell,
    new: Model | None,
    compressor: Compressor,
    percent: float,
    quantises: bool,
) -> Artefact:
    fold = cell.fold(inputs)
    decoder, size = _start(inputs, cell, fold, new)
    torch.manual_seed(cell.seed_for("compression"))
    decoder = decoder.compressed(compressor, percent / 100, *labelled(fold.train, "cpu"))
    if decoder.layout != fold.layout:
        fold = cell.fold({**inputs, "decoder": decoder.to_artefact()})
        decoder = replace(decoder, front_end=_having_seen(cell, fold, decoder))
    # A quantised variant keeps its source's nominal size, whatever graph it was rewritten into.
    return _stored(decoder, size if quantises else _size(decoder), **_notes(inputs))


def try_building(
    inputs: Mapping[str, Artefact],
    device: str,
    models: Mapping[str, Model],
    rehearsals: Mapping[str, tuple[Model, tuple[tuple[Compressor, float], ...]]],
    recipes: Sequence[Recipe] = (),
) -> Artefact:
    """An architecture that does not fit the trials should say so before another has trained for an hour."""
    layout = Layout.model_validate(inputs["split"].facts["layout"])
    for recipe in recipes:
        recipe.check_against(layout)
    for name, model in models.items():
        try:
            _size(Decoder(model, layout, model.build(layout)))
        except Exception as error:
            raise InputError(
                f"models.{name} does not take trials of {len(layout.channels)} channels and {layout.samples} "
                f"samples; change its options or the window: {error}"
            ) from error
    noise = torch.randn(2, len(layout.channels), layout.samples, generator=torch.Generator().manual_seed(0))
    for name, (model, compressions) in rehearsals.items():
        decoder = Decoder(model, layout, model.build(layout))
        try:
            for compressor, percent in compressions:
                x = noise[:, : len(decoder.channels)]
                decoder = decoder.compressed(compressor, percent / 100, x, torch.arange(2))
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
    return Artefact()


def adopt(
    inputs: Mapping[str, Artefact],
    device: str,
    cell: Cell,
    model: Model,
    checkpoint: Path,
    stored: Artefact | None,
) -> Artefact:
    """If a run `stored` the checkpoint, the suite must agree with all that it knows of itself."""
    fold = cell.fold(inputs)
    own = stored and Decoder.from_artefact(stored)
    if own and own.layout.model_copy(update={"chosen_from": ()}) != fold.layout:
        raise InputError(
            f"{checkpoint} was trained on the classes {', '.join(own.classes)} and the channels "
            f"{', '.join(own.channels)}, in {own.layout.samples} samples at {own.layout.rate:g} Hz; ask for "
            "the same, in that order, under `dataset` and `preprocessing`"
        )
    if own and own.front_end:
        fold = replace(fold, stored=own.front_end.mixing)
    front_end = FrontEnd.of(fold.test, fold.mixing)
    if own and own.front_end:
        own.front_end.refuse_other_preprocessing(front_end.preprocessing, checkpoint)
        own.front_end.refuse_other_amplitude(fold.test, checkpoint)
        own.front_end.refuse_seen(fold.test, f"subject {cell.subject}: {checkpoint}")
        front_end = own.front_end
    net = load_checkpoint(model.build(fold.layout), checkpoint, fold.layout)
    if own:
        own.refuse_other_network(net, torch.from_numpy(fold.test.x[:8]), checkpoint)
    decoder = Decoder(model, fold.layout, net, front_end=_calibrated(cell, fold, front_end))
    return _stored(decoder, _size(decoder))


def _start(inputs: Mapping[str, Artefact], cell: Cell, fold: Fold, new: Model | None) -> tuple[Decoder, Size]:
    """The new network, or else the result of the step before. It will have seen this fold's trials."""
    if new is None:
        decoder, size = Decoder.from_artefact(inputs["source"]), inputs["source"].facts["size"]
    else:
        torch.manual_seed(cell.seed_for("initial weights"))
        decoder = Decoder(new, fold.layout, new.build(fold.layout))
        size = _size(decoder)
    return replace(decoder, front_end=_having_seen(cell, fold, decoder)), size


def _having_seen(cell: Cell, fold: Fold, decoder: Decoder) -> FrontEnd:
    front_end = decoder.front_end or _calibrated(cell, fold, FrontEnd.of(fold.train, fold.mixing))
    return front_end.including([fold.train, fold.validation])


def _calibrated(cell: Cell, fold: Fold, front_end: FrontEnd) -> FrontEnd:
    """A subject's own decoder keeps their calibration. One that is trained on others keeps nobody's."""
    if front_end.preprocessing.fitted_on != "calibration":
        return front_end
    return front_end.with_mixing(None if cell.split.shares_training else fold.calibration(cell.subject))


def _notes(inputs: Mapping[str, Artefact], *own: str) -> dict[str, list[str]]:
    """What results should say of how the decoder was made, in this step or an earlier one."""
    earlier = inputs["source"].facts.get("notes", []) if "source" in inputs else []
    return {"notes": notes} if (notes := list(dict.fromkeys([*earlier, *own]))) else {}


def _size(decoder: Decoder) -> Size:
    macs = count_macs(decoder.net, len(decoder.layout.channels), decoder.layout.samples)
    return {"parameters": count_parameters(decoder.net), "macs": macs}


def _stored(decoder: Decoder, size: Size, **history: Any) -> Artefact:
    artefact = decoder.to_artefact()
    return Artefact(artefact.arrays, {**artefact.facts, "size": size, **history})
