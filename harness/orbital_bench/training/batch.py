"""What an objective sees of a training or validation step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

from torch import Tensor, nn

from orbital_bench.decoder.accelerator import Accelerator
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.decoder.fast_path import fast_path
from orbital_bench.errors import RunError
from orbital_bench.robustness.electrodes.signal import Electrodes
from orbital_bench.robustness.logits import Wrapped

# A parent's weights are fixed, so all its batches share one kernel.
_teachers: WeakKeyDictionary[nn.Module, nn.Module] = WeakKeyDictionary()


class Batch:
    """Trials `x` and labels `y`, with the network on its fastest path."""

    progress = 1.0
    """The share of the recipe's epochs that came before this one. In validation it is 1."""

    def __init__(
        self,
        accelerator: Accelerator,
        x: Tensor,
        y: Tensor,
        summary: Tensor | None = None,
        parent: Decoder | None = None,
    ) -> None:
        self.x, self.y = x, y
        self.parent = parent
        """The decoder that the variant started from, with its weights fixed. None for a new network."""
        self._accelerator, self._summary = accelerator, summary

    @cached_property
    def frozen(self) -> nn.Module:
        """The network in evaluation mode with its weights fixed: the one to attack."""
        return self._accelerator.frozen()

    @cached_property
    def teacher(self) -> nn.Module:
        """The parent's network on its fastest path."""
        if self.parent is None:
            raise RunError("this objective needs a teacher; give its variant a `from` or a `teacher`")
        if (net := self.parent.net) not in _teachers:
            _teachers[net] = fast_path(net, self.x).frozen()
        return _teachers[net]

    def logits(self, x: Tensor) -> Tensor:
        """The pass that the loss is made of. Each call updates the batch-norm statistics."""
        return self._accelerator.training_logits(x, self._summary if x is self.x else None)


class ValidationBatch(Batch):
    def __init__(self, frozen: nn.Module, x: Tensor, y: Tensor, parent: Decoder | None = None) -> None:
        self.x, self.y, self.frozen, self.parent = x, y, frozen, parent

    def logits(self, x: Tensor) -> Tensor:
        return self.frozen(x)


class RecordedBatch(Batch):
    """Another batch as an attacker at the electrodes sees it: `x` is in microvolts, before the front end.

    If the batch was augmented, `original` is its trials as they were, and `mirrored` swaps the electrodes
    of the rows that were mirrored. What a change does to the original trial is added to the augmented one.
    """

    def __init__(
        self,
        batch: Batch,
        electrodes: Electrodes,
        original: Tensor | None = None,
        mirrored: Callable[[Tensor], Tensor] = lambda x: x,
    ) -> None:
        self.x, self.y, self.progress = mirrored(electrodes.recorded()), batch.y, batch.progress
        self._batch, self._front_end = batch, _FrontEnd(self.x, batch.x, electrodes, original, mirrored)
        self.parent = batch.parent and replace(batch.parent, net=self._front_end.before(batch.parent.net))

    @cached_property
    def frozen(self) -> nn.Module:
        return self._front_end.before(self._batch.frozen)

    @cached_property
    def teacher(self) -> nn.Module:
        return self._front_end.before(self._batch.teacher)

    def logits(self, x: Tensor) -> Tensor:
        return self._batch.logits(self._front_end.inputs(x))


@dataclass(frozen=True, eq=False)
class _FrontEnd:
    """Apart from its batch, or the batch's networks would refer back to it and keep it from being freed."""

    recorded: Tensor
    clean_inputs: Tensor
    electrodes: Electrodes
    original: Tensor | None
    mirrored: Callable[[Tensor], Tensor]

    def before(self, net: nn.Module) -> nn.Module:
        return Wrapped(net, lambda net, x: net(self.inputs(x)))

    def inputs(self, x: Tensor) -> Tensor:
        if x is self.recorded and not x.requires_grad:
            return self.clean_inputs
        # Copies of the batch may follow one another, as where a loss joins clean and attacked trials.
        if x.shape[1:] != self.recorded.shape[1:] or len(x) % len(self.recorded):
            raise RunError(
                "at the electrodes each row is one trial's signal, so an objective must keep them all"
            )
        copies = -1, len(self.recorded)
        change = self.mirrored(x.unflatten(0, copies) - self.recorded.detach())
        inputs = self.electrodes.inputs(change.flatten(0, 1))
        if self.original is None:
            return inputs
        return (self.clean_inputs + self.mirrored(inputs.unflatten(0, copies) - self.original)).flatten(0, 1)
