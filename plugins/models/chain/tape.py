"""How a network derives the weights that it applies from its parameters, recorded so that it can be redone.

A max-norm limit, a weight norm or a tiled filter is a few operations that never touch the trials.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from orbital_bench.plugins.models.chain.description import Layer


class OutdatedError(Exception):
    """The traced layers cannot stand for the network as it is now."""


@dataclass(frozen=True)
class _Step:
    function: Callable[..., Any]
    arguments: tuple[Any, dict[str, Any]]
    inputs: list[int]
    outputs: list[int]
    with_gradient: bool
    has_effect: bool


class Tape:
    """It knows a tensor by its `id`, and keeps each one alive."""

    def __init__(self, net: nn.Module) -> None:
        named = list(chain(net.named_parameters(), net.named_buffers()))
        self.names = {id(tensor): name for name, tensor in named}
        self.tensors: dict[int, Tensor] = {id(tensor): tensor for _, tensor in named}
        self.steps: list[_Step] = []
        self.writes = self.has_constants = False
        self.repeatable = True
        """False once a value has come from, or gone to, a place that the tape cannot see."""

    def record(self, function: Any, args: Any, kwargs: Any, result: Any, has_effect: bool = False) -> None:
        inputs, outputs = tensors_in((args, kwargs)), tensors_in(result)
        self.tensors |= {id(tensor): self.take(tensor) for tensor in inputs}
        self.tensors |= {id(tensor): tensor for tensor in outputs}
        keys = [id(tensor) for tensor in inputs], [id(tensor) for tensor in outputs]
        self.steps.append(_Step(function, (args, kwargs), *keys, torch.is_grad_enabled(), has_effect))

    def take(self, tensor: Tensor) -> Tensor:
        self.repeatable &= id(tensor) in self.tensors
        return tensor

    def constant(self, tensor: Tensor) -> Tensor:
        self.tensors[id(tensor)], self.has_constants = tensor, True
        return tensor

    def apply(self, function: Callable[[Tensor], Tensor], tensor: Tensor) -> Tensor:
        result = function(tensor)
        self.record(function, (tensor,), {}, result)
        return result

    def holds(self, condition: Callable[[Tensor], bool], tensor: Tensor) -> bool:
        """Whether the condition is true now. If it is, every replay insists on it."""

        def insist(value: Tensor) -> None:
            if not condition(value):
                raise OutdatedError

        if held := condition(tensor):
            self.record(insist, (tensor,), {}, None, has_effect=True)
        return held


class Replay:
    """Gives the traced layers the present weights of `net`, of which the tape saw a copy."""

    def __init__(self, tape: Tape, layers: Sequence[Layer | None], net: nn.Module) -> None:
        self.tape, self.layers = tape, layers
        needed = {id(weight) for layer in layers if layer for weight in layer.weights().values()}
        self.steps: list[_Step] = []
        for step in reversed(tape.steps):
            # What is written to may be a view of anything.
            if tape.writes or step.has_effect or needed.intersection(step.outputs):
                needed.update(step.inputs)
                self.steps.insert(0, step)
        self.places = {key: owner_of(net, name) for key, name in tape.names.items() if key in needed}

    def training(self) -> list[Any]:
        """The weights reach the parameters, which change as the network's own pass would change them."""
        return self._run({key: getattr(*place) for key, place in self.places.items()}, True)

    @torch.no_grad()
    def frozen(self) -> list[Any]:
        """The network stays as it is. The weights may be views of its parameters."""
        read = Tensor.clone if self.tape.writes else Tensor.detach
        return self._run({key: read(getattr(*place)) for key, place in self.places.items()}, False)

    def _run(self, values: dict[int, Tensor], gradients: bool) -> list[Any]:
        def present(tensor: Tensor) -> Tensor:
            return values.get(id(tensor), tensor)

        for step in self.steps:
            args, kwargs = tree_map_only(Tensor, present, step.arguments)
            with torch.set_grad_enabled(gradients and step.with_gradient and torch.is_grad_enabled()):
                values.update(zip(step.outputs, tensors_in(step.function(*args, **kwargs)), strict=True))
        return [layer and layer.with_weights(present) for layer in self.layers]


def owner_of(net: nn.Module, name: str) -> tuple[Any, str]:
    """The module that holds the parameter or buffer of that full name, and its name there."""
    *path, last = name.split(".")
    return reduce(getattr, path, net), last


def tensors_in(values: Any) -> list[Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]
