"""What the architectures' fast paths share: the traced layers, with the network's present weights."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

import orbital_bench as ob
from orbital_bench.plugins.models.chain.describing import evaluation_trace, training_trace
from orbital_bench.plugins.models.chain.description import BatchNorm, Chain, Dropout, Layer, Obstacle
from orbital_bench.plugins.models.chain.matching import MismatchError
from orbital_bench.plugins.models.chain.tape import OutdatedError, Replay, owner_of
from orbital_bench.plugins.models.chain.tracing import Trace


class ChainAccelerator(ob.Accelerator):
    """It leaves to the network itself whatever the traced layers cannot stand for."""

    def __init__(self, net: nn.Module, example: Tensor, traced: Trace) -> None:
        super().__init__(net)
        self.example, self.chain = example, traced.chain
        self.parts = self.parts_of(traced.chain)
        self.replay = Replay(traced.tape, self.parts, net) if traced.tape.repeatable else None

    @staticmethod
    @abstractmethod
    def parts_of(chain: Chain) -> Any:
        """A named tuple of the chain's layers, with None for one that it lacks. Or a `MismatchError`."""

    @abstractmethod
    def kernel(self, parts: Any) -> nn.Module:
        """The logits, from its own copy of the weights."""

    def frozen(self) -> nn.Module:
        try:
            if self.replay:
                return Frozen(self.kernel(self.parts._make(self.replay.frozen())), self.chain)
            traced = evaluation_trace(self.net, self.example)
            if not isinstance(traced, Obstacle):
                parts = self.parts_of(traced.chain.with_weights(Tensor.detach))
                return Frozen(self.kernel(parts), traced.chain)
        except (OutdatedError, MismatchError):
            pass
        return super().frozen()

    @cached_property
    def training(self) -> "Training | None":
        """None, with a warning that names the layer in the way, if the network must train by itself."""
        found = training_trace(self.net, self.example)
        if isinstance(found, Trace):
            try:
                return Training(self.net, found, self.parts_of(found.chain))
            except MismatchError as mismatch:
                found = mismatch.obstacle
        warnings.warn(f"no training kernel, so training is several times slower: {found}", stacklevel=1)
        return None


class Frozen(nn.Module):
    def __init__(self, kernel: nn.Module, chain: Chain) -> None:
        super().__init__()
        self.kernel, self.chain = kernel, chain
        self.eval()

    def forward(self, x: Tensor) -> Tensor:
        self.chain.refuse_other_trials(x)
        return self.chain.finish(self.kernel(x))

    def vjp(self, x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]] | None:
        """A compiled kernel's two passes without autograd, which takes longer than they do on a trial."""
        self.chain.refuse_other_trials(x)
        kernel: Any = self.kernel
        return kernel.vjp(x) if hasattr(kernel, "vjp") and kernel.takes(x) and not self.chain.ending else None


class Training:
    """The layers of a training pass, tied to the network's parameters, batch norms and dropout."""

    def __init__(self, net: nn.Module, traced: Trace, parts: Any) -> None:
        self.chain, self.traced, self.replay = traced.chain, parts, Replay(traced.tape, parts, net)
        for layer in traced.chain.layers:
            if isinstance(layer, Dropout) and layer not in parts:
                raise _mismatch(layer, "drops out elsewhere than once after a pooling or the logarithm")
        self.modules: dict[str, Any] = {}
        """For each part that is a batch norm or dropout, the module that has its present settings."""
        for part, layer in parts._asdict().items():
            if isinstance(layer, BatchNorm):
                self.modules[part] = _norm_of(net, traced, layer)
            elif layer in traced.dropouts:
                self.modules[part] = getattr(*owner_of(net, traced.dropouts[layer]))

    def takes(self, x: Tensor) -> bool:
        return x.shape[1:] == (self.chain.channels, self.chain.samples)

    def parts(self) -> Any:
        layers = zip(self.traced._fields, self.replay.training(), strict=True)
        return self.traced._make(
            replace(layer, p=self.modules[part].p)
            if isinstance(layer, Dropout) and part in self.modules
            else layer
            for part, layer in layers
        )


def _norm_of(net: nn.Module, traced: Trace, layer: BatchNorm) -> Any:
    """The module whose running statistics the layer updates, if it keeps them as torch's own do."""
    mean, variance = (traced.tape.names.get(id(each), "") for each in (layer.mean, layer.variance))
    if mean.endswith("running_mean") and variance == mean.removesuffix("mean") + "var":
        module, _ = owner_of(net, mean)
        usual = getattr(module, "momentum", "") in (None, layer.momentum)
        if usual and getattr(module, "eps", None) == layer.eps and hasattr(module, "num_batches_tracked"):
            return module
    raise _mismatch(layer, "does not keep its running statistics as torch's batch norms do")


def _mismatch(layer: Layer, reason: str) -> MismatchError:
    return MismatchError(Obstacle(layer.name, reason), 0)


def normalised(x: Tensor, layer: BatchNorm | None, module: Any) -> Tensor:
    """A batch norm's training pass."""
    if layer is None:
        return x
    module.num_batches_tracked += 1
    momentum = 1 / float(module.num_batches_tracked) if module.momentum is None else module.momentum
    statistics = module.running_mean, module.running_var
    return F.batch_norm(x, *statistics, layer.weight, layer.bias, True, momentum, module.eps)


def dropped(x: Tensor, layer: Dropout | None) -> Tensor:
    """Dropout's training pass."""
    return x if layer is None else (F.dropout2d if layer.whole_maps else F.dropout)(x, layer.p)
