"""The loss that training and recovery minimise."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar, Self

from orbital_bench.extension.plugin import Plugin

if TYPE_CHECKING:
    from torch import Tensor

    from orbital_bench.robustness.threat import Threat
    from orbital_bench.training.batch import Batch


class Objective(Plugin):
    kind = "objective"
    label: ClassVar[str | None] = None
    """What follows the width in a variant's name, as in S25-TRADES. By default, the plugin's name."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The mean loss of a batch. The loop adds the anchor penalty."""

    def against(self, threat: Threat) -> Self:
        """This objective under the suite's threat. One that ignores it survives a change of threat."""
        return self
