"""The network that a user names on the command line, with their weights in it."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from torch import nn
from torch.nn.parameter import is_lazy

from orbital_bench.data.layout import Layout
from orbital_bench.decoder.checkpoint import MisfitError, load_checkpoint, read_weights
from orbital_bench.decoder.model import Model
from orbital_bench.errors import InputError
from orbital_bench.extension import registry
from orbital_bench.options import first_fault

MOST_CLASSES = 1000


def given_network(model: str, options: Mapping[str, Any], checkpoint: Path, layout: Layout) -> nn.Module:
    """`model` is `file.py:factory`, a model plugin's name, or a braindecode class's.

    The number of outputs comes from the checkpoint. The layout's number of classes is tried first.
    """
    build = partial(_from_factory, model, options) if ":" in model else _plugin(model, options).build
    net = build(layout)
    try:
        return load_checkpoint(net, checkpoint, layout)
    except MisfitError:
        for count in _class_counts(net, checkpoint):
            other = layout.model_copy(update={"classes": tuple(map(str, range(count)))})
            try:
                net = build(other)
            except InputError:
                continue
            with suppress(MisfitError):
                return load_checkpoint(net, checkpoint, layout)
        raise


def unchecked_layers(net: nn.Module) -> tuple[str, ...]:
    """A note on the layers that have no weights, so that any checkpoint fits them."""
    layers = dict.fromkeys(
        f"{type(layer).__name__} {getattr(layer, 'kernel_size', '')}".strip()
        for layer in net.modules()
        if type(layer).__module__ in (nn.modules.pooling.__name__, nn.modules.activation.__name__)
    )
    note = f"Layers assumed: {', '.join(layers)}. Weights do not show them; --option sets others."
    return (note,) if layers else ()


def _class_counts(net: nn.Module, checkpoint: Path) -> list[int]:
    """Numbers of classes to try: the dimensions of the saved tensors whose shapes `net` lacks."""
    shapes = {value.shape for value in net.state_dict().values() if not is_lazy(value)}
    misfits = (value.shape for value in read_weights(checkpoint).values() if value.shape not in shapes)
    return sorted({size for shape in misfits for size in shape if 0 < size <= MOST_CLASSES})


def _plugin(model: str, options: Mapping[str, Any]) -> Model:
    known = model in registry.of_kind(Model)
    spec = (
        {"name": model, **options} if known else {"name": "braindecode", "model": model, "options": options}
    )
    try:
        return registry.create(Model, spec)
    except ValidationError as error:
        raise InputError(f"--model {model}: {first_fault(error)}") from error


def _from_factory(reference: str, options: Mapping[str, Any], layout: Layout) -> nn.Module:
    file, _, name = reference.rpartition(":")
    factory = getattr(registry.import_file(Path(file)), name, None)
    if not callable(factory):
        raise InputError(f"--model {reference}: {file} has no function or class '{name}'")
    own = registry.of_kind(Model)["own"].model_construct(network=f"--model {reference}", options=options)
    return own.made_by(factory, layout)[0]
