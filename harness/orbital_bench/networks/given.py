"""The network that a user names on the command line, with their weights in it."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from torch import nn

from orbital_bench.data.layout import Layout
from orbital_bench.errors import InputError
from orbital_bench.extension import registry
from orbital_bench.extension.kinds.model import Model
from orbital_bench.networks.checkpoint import load_checkpoint
from orbital_bench.options import first_fault


def given_network(model: str, options: Mapping[str, Any], checkpoint: Path, layout: Layout) -> nn.Module:
    """`model` is `file.py:factory`, a model plugin's name, or a braindecode class's."""
    if ":" in model:
        return load_checkpoint(_from_factory(model, options, layout), checkpoint, layout)
    known = model in registry.of_kind(Model)
    spec = (
        {"name": model, **options} if known else {"name": "braindecode", "model": model, "options": options}
    )
    try:
        plugin = registry.create(Model, spec)
    except ValidationError as error:
        raise InputError(f"--model {model}: {first_fault(error)}") from error
    return load_checkpoint(plugin.build(layout), checkpoint, layout)


def _from_factory(reference: str, options: Mapping[str, Any], layout: Layout) -> nn.Module:
    file, _, name = reference.rpartition(":")
    factory = getattr(registry.import_file(Path(file)), name, None)
    if not callable(factory):
        raise InputError(f"--model {reference}: {file} has no function or class '{name}'")
    # braindecode's names for the shape, for a factory that asks for them.
    shape = {"n_chans": len(layout.channels), "n_times": layout.samples, "n_outputs": len(layout.classes)}
    asked = {key: value for key, value in shape.items() if key in inspect.signature(factory).parameters}
    try:
        net = factory(**asked | dict(options))
    except Exception as error:
        raise InputError(
            f"--model {reference} failed: {error!r}; give its arguments with --option"
        ) from error
    if not isinstance(net, nn.Module):
        raise InputError(f"--model {reference} returned a {type(net).__name__}, not a torch module")
    return net
