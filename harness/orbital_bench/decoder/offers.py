"""Ask the model plugins what they offer for a network."""

import inspect
from collections.abc import Iterator
from typing import Any

from orbital_bench.decoder.model import Model
from orbital_bench.extension import registry


def offers(method: str, *arguments: Any, example: Any) -> Iterator[Any]:
    """Other people's plugins are asked first, since the built-in ones have an offer for most networks."""
    models = sorted(
        registry.of_kind(Model).values(), key=lambda one: one.__module__.startswith("orbital_bench.")
    )
    asked = set()
    for model in models:
        ask = getattr(model, method)
        # The built-in models share their methods, and tracing once is enough.
        key = getattr(ask, "__func__", ask) if model.__module__.startswith("orbital_bench.") else ask
        if key not in asked:
            asked.add(key)
            if (offer := offer_of(ask, *arguments, example=example)) is not None:
                yield offer


def offer_of(ask: Any, *arguments: Any, example: Any) -> Any:
    return (
        ask(*arguments, example=example)
        if "example" in inspect.signature(ask).parameters
        else ask(*arguments)
    )
