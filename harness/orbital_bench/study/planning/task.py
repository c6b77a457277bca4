"""A pure piece of work, named by everything that can change its result."""

import gc
import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any

from pydantic import BaseModel

from orbital_bench.artefact import Artefact
from orbital_bench.extension import registry
from orbital_bench.extension.plugin import Plugin
from orbital_bench.study.planning.fingerprint import code_of
from orbital_bench.threads import one_thread

STAGES = "orbital_bench.study.stages"


def task_name(*parts: str | int) -> str:
    """The stage, and then what it works on."""
    return "/".join(map(str, parts))


@dataclass(frozen=True, eq=False)
class Task:
    """A worker calls `function(inputs, device, **options, **local)`, which returns an `Artefact`."""

    name: str
    function: str
    """As `module:name`, so that planning imports none of what a stage needs."""
    options: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, "Task"] = field(default_factory=dict)
    local: Mapping[str, Any] = field(default_factory=dict)
    """Arguments that stay out of the key: where things are on this machine."""
    identity: Any = None
    """What else the result depends on, such as the bytes of a file or the device measured."""
    device: str | None = None
    """The kind of device that computes it. None if it only reads files."""
    exclusive: bool = False
    """It runs on this machine, after all the others."""
    cost_class: str = ""
    """What, beside the function, sets how long it takes."""
    duration: float | None = None
    """Seconds, where the suite sets them and the machine does not."""

    @property
    def alone(self) -> bool:
        """Whether it takes timings, which anything beside it would disturb. Counts are exact."""
        return self.exclusive and self.duration is not None

    @property
    def kind(self) -> tuple[str, str, bool]:
        """Tasks of one kind take about as long as each other."""
        return self.function, self.cost_class, self.exclusive

    @property
    def code(self) -> tuple[frozenset[str], frozenset[str]]:
        """The modules where its code starts, and the libraries that its plugins list."""
        plugins = {type(plugin) for plugin in plugins_in(self.options)}
        modules = {
            self.function.partition(":")[0],
            *(name for plugin in plugins for name in registry.modules_of(plugin)),
            *(module.__name__ for plugin in plugins_in(self.options) for module in plugin.modules_used()),
        }
        libraries = {library for plugin in plugins for library in plugin.libraries}
        return frozenset(modules), frozenset(libraries)

    @cached_property
    def key(self) -> str:
        description = {
            "function": self.function,
            "options": self.options,
            "inputs": {name: task.key for name, task in self.inputs.items()},
            "identity": self.identity,
            "device": self.device,
            "code": code_of(*self.code).digest,
        }
        return hashlib.sha256(json.dumps(description, sort_keys=True, default=_plain).encode()).hexdigest()[
            :32
        ]


def call(function: str, inputs: Mapping[str, Artefact], device: str, options: Mapping[str, Any]) -> Artefact:
    # Reference cycles hold the last task's trials, and with torch loaded Python rarely looks for them.
    # Freezing what survives keeps the next look short.
    gc.collect()
    gc.freeze()
    module, _, name = function.partition(":")
    with one_thread():
        return getattr(import_module(module), name)(inputs, device, **options)


def _plain(value: BaseModel) -> dict[str, Any]:
    return value.spec() if isinstance(value, Plugin) else value.model_dump(mode="json")


def plugins_in(value: Any) -> Iterator[Plugin]:
    if isinstance(value, Plugin):
        yield value
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from plugins_in(item)
