"""Builds a user's network, and makes it one from `(trials, channels, samples)` to logits."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

import orbital_bench as ob

Axes = tuple[Any, ...]
USUAL: Axes = ("trials", "channels", "samples")
OTHERS: tuple[Axes, ...] = (
    ("trials", 1, "channels", "samples"),
    ("trials", "samples", "channels"),
    ("trials", 1, "samples", "channels"),
    ("trials", "channels", 1, "samples"),
    ("trials", "channels", "samples", 1),
)
SOFTMAXES = [
    getattr(home, name) for home in (torch, Tensor, F, torch.special) for name in ("softmax", "log_softmax")
]


class Adapted(nn.Module):
    def __init__(self, wrapped: nn.Module, axes: Axes) -> None:
        super().__init__()
        self.wrapped, self.axes = wrapped, axes
        self.final_softmax: int | None = None
        """Which of the softmaxes in a pass, counted from 1, makes the outputs."""
        self.hidden_softmax = False
        """Whether it gives probabilities by no call that Python sees."""

    def arranged(self, x: Tensor) -> Tensor:
        if self.axes.index("samples") < self.axes.index("channels"):
            x = x.transpose(1, 2).contiguous()
        for place, axis in enumerate(self.axes):
            x = x.unsqueeze(place) if axis == 1 else x
        return x

    def forward(self, x: Tensor) -> Tensor:
        trials = self.arranged(x)
        if self.hidden_softmax:
            outputs = _logits_behind(self.wrapped, trials)
        else:
            with _Softmaxes(self.final_softmax) if self.final_softmax else nullcontext():
                outputs = self.wrapped(trials)
        # A bare `squeeze()` drops the axis of a single trial.
        return outputs.reshape(x.shape[0], -1)


def _logits_behind(net: nn.Module, x: Tensor) -> Tensor:
    """Sees into TorchScript, but below autograd, where a softmax cannot be left out."""
    with torch.jit.optimized_execution(False), ob.LastSoftmax() as softmax:
        probabilities = net(x)
    if softmax.seen and softmax.seen[1] is probabilities:
        return softmax.seen[0]
    return probabilities.clamp(min=torch.finfo(probabilities.dtype).tiny).log()


class _Softmaxes(TorchFunctionMode):
    """Keeps the result of each softmax, be it a layer or a call, and leaves out the `skipped` one."""

    def __init__(self, skipped: int | None = None) -> None:
        super().__init__()
        self.skipped, self.results = skipped, list[Tensor]()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in SOFTMAXES:
            return func(*args, **(kwargs or {}))
        if len(self.results) + 1 == self.skipped:
            self.results.append(args[0] if args else kwargs["input"])
        else:
            self.results.append(func(*args, **(kwargs or {})))
        return self.results[-1]


def construct(
    name: str, factory: Callable[..., Any], options: Mapping[str, Any], layout: ob.Layout
) -> nn.Module:
    # braindecode's names for the shape, for a factory that asks for them.
    shape = {"n_chans": len(layout.channels), "n_times": layout.samples, "n_outputs": len(layout.classes)}
    try:
        asked = {key: value for key, value in shape.items() if key in inspect.signature(factory).parameters}
        net = factory(**asked | dict(options))
    except Exception as error:
        raise ob.InputError(
            f"{name} failed: {error!r}; give its arguments with --option, or in a suite under `options`"
        ) from error
    if not isinstance(net, nn.Module):
        raise ob.InputError(f"{name} returned a {type(net).__name__}, not a torch module")
    return net


def adapted(name: str, net: nn.Module, axes: Axes | None, layout: ob.Layout) -> tuple[nn.Module, int]:
    """`net` itself if it needs nothing, and the number of its outputs. It is left in training mode."""
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(3, len(layout.channels), layout.samples, generator=generator)
    x = x.to(next((one.dtype for one in net.parameters() if one.is_floating_point()), x.dtype))
    net.eval()
    with torch.no_grad():
        wrapper = Adapted(net, axes or _axes_taken(name, net, x))
        with _Softmaxes() as softmaxes:
            outputs = _outputs(name, wrapper, x)
        if softmaxes.results and torch.equal(softmaxes.results[-1].flatten(), outputs.flatten()):
            wrapper.final_softmax = len(softmaxes.results)
        else:
            wrapper.hidden_softmax = bool((outputs >= 0).all() and (outputs.sum(1) - 1).abs().max() < 1e-4)
        changed = wrapper.axes != USUAL or wrapper.final_softmax or wrapper.hidden_softmax
        ready = wrapper if changed or net(x[:1]).shape != outputs[:1].shape else net
    ready.train()
    return ready, outputs.shape[1]


def _axes_taken(name: str, net: nn.Module, x: Tensor) -> Axes:
    """The usual axes if the network takes them. Any others must leave no doubt."""
    taken, faults = {}, []
    for axes in (USUAL, *OTHERS):
        try:
            taken[axes] = _outputs(name, Adapted(net, axes), x)
        except ob.InputError as error:
            faults.append(error)
        if USUAL in taken:
            return USUAL
    if not taken:
        raise ob.InputError(
            f"{faults[0]}. With axes {_written(OTHERS[0])}: {faults[1].__cause__}. Check its options, the "
            "channels and the window"
        )
    (first, outputs), *others = taken.items()
    for axes, other in others:
        if other.shape != outputs.shape or not torch.allclose(other, outputs, atol=1e-5):
            raise ob.InputError(
                f"{name} takes both {_written(first)} and {_written(axes)}; say which it was written for, "
                "with `axes` in a suite, or by arranging the trials in its `forward`"
            )
    return first


def _outputs(name: str, wrapper: Adapted, x: Tensor) -> Tensor:
    try:
        outputs = wrapper.wrapped(wrapper.arranged(x.clone()))
        if not isinstance(outputs, Tensor):
            raise TypeError(f"it returns a {type(outputs).__name__}, not one tensor of logits")
        if outputs.ndim < 2 or len(outputs) != len(x) or outputs[0].numel() != outputs.shape[1]:
            raise TypeError(f"{len(x)} trials give the shape {tuple(outputs.shape)}, not (trials, classes)")
        return outputs.flatten(1)
    except Exception as error:
        raise ob.InputError(
            f"{name} fails on trials of {x.shape[1]} channels × {x.shape[2]} samples, with axes "
            f"{_written(wrapper.axes)}: {error}"
        ) from error


def _written(axes: Axes) -> str:
    return f"[{', '.join(map(str, axes))}]"
