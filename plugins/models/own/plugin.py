"""The user's own network as a suite names it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

import orbital_bench as ob

if TYPE_CHECKING:
    from torch import nn

Axis = Literal["trials", "channels", "samples", 1]


class Own(ob.Model):
    """A torch class or a factory of your own, from a file given with --plugin."""

    name = "own"
    libraries = ("numba", "torch")

    network: str
    """The name of the class, or of a function that returns the network."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Its arguments. It also gets n_chans, n_times and n_outputs if it names them."""
    axes: tuple[Axis, ...] | None = None
    """Of its input, such as [trials, 1, channels, samples]. By default, those that it runs on."""
    file: str | None = None
    """Which of the given files has it, where several do. Naming a file here does not run it."""

    @field_validator("axes")
    @classmethod
    def _has_each_axis(cls, axes: tuple[Axis, ...] | None) -> tuple[Axis, ...] | None:
        named = sorted(axis for axis in axes or () if axis != 1)
        if axes is not None and (named != ["channels", "samples", "trials"] or axes[0] != "trials"):
            raise ValueError("write trials first, then channels, samples and any axes of size 1")
        return axes

    @model_validator(mode="after")
    def _knows_its_file(self) -> Self:
        """A stored decoder can then say which file it needs."""
        object.__setattr__(self, "file", _file_of(self._module()))
        return self

    def modules_used(self) -> list[ModuleType]:
        return [self._module()]

    def _module(self) -> ModuleType:
        # Of two files with one name, as from two folders in a notebook, the later one counts.
        offering = {_file_of(one): one for one in self.given_modules() if self.network in _networks(one)}
        if self.file in offering:
            return offering[self.file]
        if len(offering) == 1:
            return offering.popitem()[1]
        if offering:
            raise ob.InputError(f"{' and '.join(offering)} both have {self.network}; choose one with `file`")
        file = self.file or "FILE.py"
        known = [name for module in self.given_modules() for name in _networks(module)]
        raise ob.InputError(
            f"the network '{self.network}' is in none of the files given; add `--plugin {file}`, or in "
            f"Python `plugin='{file}'`" + (f"; {ob.suggestion(self.network, known)}" if known else "")
        )

    def build(self, layout: ob.Layout) -> nn.Module:
        net, outputs = self.made_by(_networks(self._module())[self.network], layout)
        if outputs != len(layout.classes):
            raise ob.InputError(
                f"{self.network} has {outputs} outputs, but the classes are {', '.join(layout.classes)}; "
                "it needs one logit for each"
            )
        return net

    def made_by(self, factory: Callable[..., Any], layout: ob.Layout) -> tuple[nn.Module, int]:
        """The factory's network, from `(trials, channels, samples)` to logits, and how many those are."""
        from orbital_bench.plugins.models.own.adapting import adapted, construct

        return adapted(
            self.network, construct(self.network, factory, self.options, layout), self.axes, layout
        )


def _networks(module: ModuleType) -> dict[str, Callable[..., Any]]:
    """Torch classes, and the user's own functions. A suite must not get to call a library's function."""
    folder = module.__name__.partition(".")[0]
    return {
        name: value
        for name, value in vars(module).items()
        if callable(value)
        and (
            isinstance(value, partial)
            or str(getattr(value, "__module__", "")).partition(".")[0] == folder
            or any(base.__module__ == "torch.nn.modules.module" for base in getattr(value, "__mro__", ()))
        )
    }


def _file_of(module: ModuleType) -> str:
    return Path(str(module.__file__)).name
