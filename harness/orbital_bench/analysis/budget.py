"""What a device can afford, and by how much a decoder exceeds that."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ByteSize, Field, PositiveFloat, PositiveInt

from orbital_bench.deploy.counts import Counts
from orbital_bench.errors import InputError
from orbital_bench.options import Options

KB = 1024
SIZE = r"^\s*(\d*\.?\d+)\s*((?:[kKM]i?)?B?|[km]b)\s*$"


class Memory(ByteSize):
    """As on a microcontroller's data sheet, a KB is 1,024 bytes."""

    byte_sizes = {"b": 1} | {
        prefix + ending: KB**power for power, prefix in enumerate("km", 1) for ending in ("", "b", "i", "ib")
    }


def _whole_size(written: Any) -> Any:
    """`ByteSize` ignores what follows a number, so that `1,5MB` would be one byte."""
    if type(written) is not int and not re.match(SIZE, str(written)):
        raise ValueError(f"'{written}' is no size; write bytes, or as in 64KB or 1.5MB (a KB is 1,024 bytes)")
    return written


Size = Annotated[Memory, BeforeValidator(_whole_size), Field(gt=0)]


def size_in_words(size: float) -> str:
    return f"{size / KB:,.1f}".removesuffix(".0") + " KB" if size >= KB else f"{size:,.0f} bytes"


def count_in_words(count: float) -> str:
    return f"{count / 1e6:,.2f}".rstrip("0").rstrip(".") + " M" if count >= 1e6 else f"{count:,.0f}"


WORDS: dict[str, tuple[Callable[[float], str], str, str]] = {
    "instructions_per_second": (count_in_words, "instructions a second", ""),
    "ram": (size_in_words, "of RAM", " bytes"),
    "flash": (size_in_words, "of flash", " bytes"),
    "electrodes": (count_in_words, "electrodes", ""),
}
"""For each limit: how an amount is rounded, what it is of, and its unit when it is given exactly."""


@dataclass(frozen=True)
class Excess:
    """Why a decoder is not inside the budget."""

    factor: float
    """Its need over the limit that it exceeds most. Infinite if it was not counted."""
    words: str
    """To follow the decoder's name."""
    note: str | None = None
    """The emulator's sentence on why it was not counted, with the remedy."""

    def __str__(self) -> str:
        return f"{self.words}. {self.note.removesuffix('.')}" if self.note else self.words


class Budget(Options):
    """The most that the recommended decoder may need. A limit that is left out does not apply."""

    instructions_per_second: PositiveFloat | None = None
    """On the emulated microcontroller, with the front end, at the hop that it is counted at."""
    ram: Size | None = None
    """With the stack, as in `64KB`. A KB is 1,024 bytes."""
    flash: Size | None = None
    """Code and weights."""
    electrodes: PositiveInt | None = None

    @classmethod
    def of(cls, suite: Mapping[str, Any]) -> Self:
        """Of a run's stored suite. Release 0.1.0 had none."""
        return cls.model_validate(suite.get("budget") or {})

    @property
    def limits(self) -> dict[str, float]:
        return {key: limit for key, limit in self if limit is not None}

    @property
    def counted(self) -> bool:
        """Whether it takes an emulated microcontroller to know what fits."""
        return bool(self.limits.keys() - {"electrodes"})

    def __str__(self) -> str:
        return ", ".join(f"{WORDS[key][0](limit)} {WORDS[key][1]}" for key, limit in self.limits.items())

    def require_counting(self, emulated: bool, remedy: str) -> None:
        """Or no candidate could be inside it, which would show only after all the training."""
        if self.counted and not emulated:
            raise InputError(f"budget: no profiling target counts instructions, RAM and flash. {remedy}")

    def excess(self, electrodes: int, counts: Counts | None, note: str | None = None) -> Excess | None:
        """None for a decoder that fits. One that was not counted does not."""
        needs: dict[str, float] = {"electrodes": electrodes}
        if counts:
            needs |= {"instructions_per_second": counts.per_second, "ram": counts.ram, "flash": counts.flash}
        over = {key: limit for key, limit in self.limits.items() if needs.get(key, 0) > limit}
        listed = " and ".join(_against(key, needs[key], limit) for key, limit in over.items())
        if self.counted and not counts:
            return Excess(math.inf, f"needs {listed}, and " * bool(over) + "was not counted", note)
        if not over:
            return None
        return Excess(max(needs[key] / limit for key, limit in over.items()), f"needs {listed}")


def _against(key: str, need: float, limit: float) -> str:
    rounded, noun, unit = WORDS[key]
    amounts = rounded(need), rounded(limit)
    if amounts[0] == amounts[1]:
        amounts = f"{math.ceil(need):,}{unit}", f"{math.floor(limit):,}{unit}"
    return f"{amounts[0]} {noun} (the limit is {amounts[1]})"
