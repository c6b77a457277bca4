"""A backend that runs the whole decoder as C on an emulated processor, and so counts where others time."""

from __future__ import annotations

from abc import abstractmethod
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Protocol

from pydantic import PositiveInt

from orbital_bench.deploy.backend import Backend
from orbital_bench.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from orbital_bench.deploy.board.engine import Engine, Graph
    from orbital_bench.deploy.c.program import CProgram
    from orbital_bench.deploy.counts import Counts


class Firmware(Protocol):
    """A built program. Every signal is in microvolts, and is pushed from a reset."""

    def decide(self, signals: np.ndarray) -> np.ndarray:
        """From `(signals, channels, samples)` to the logits that each one's last sample gave."""

    def count(self, signal: np.ndarray) -> Counts:
        """What it takes to push `(channels, samples)`, which hold at least two decisions."""


class Emulator(Backend):
    """It is given C in the place of a graph, and recorded signal in the place of trials."""

    hop: PositiveInt | None = None
    """Recorded samples from one decision to the next. By default the fewest that fit and last 50 ms."""

    @abstractmethod
    def build(self, program: CProgram) -> AbstractContextManager[Firmware]:
        """Raises `InputError` for a program that the processor cannot hold."""

    def load(self, graph: Graph) -> Engine:
        raise InputError(f"the {self.name} backend runs a whole decoder, and no graph; call `build`")
