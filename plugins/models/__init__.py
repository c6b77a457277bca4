"""Built-in models."""

from orbital_bench.extension.hooks import Register, hookimpl
from orbital_bench.plugins.models.shallow.plugin import Shallow


@hookimpl
def register_models(register: Register) -> None:
    for model in (Shallow,):
        register(model)
