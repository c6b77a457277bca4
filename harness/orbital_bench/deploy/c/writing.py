"""Values as C, and the templates that hold them."""

import math
import textwrap
from itertools import product
from typing import Any, NamedTuple

import jinja2
import numpy as np

from orbital_bench.data.flat import ROUNDING
from orbital_bench.data.signals import DEVIATION_FLOOR
from orbital_bench.deploy.c.schedule import Step

FLOAT_REGISTERS = 30
"""Of the 32 in a Cortex-M's FPU."""
LONGEST_TILE = 8
TAPS_AT_ONCE = 16


def render(name: str, **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("orbital_bench.deploy.c"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(number=number, numbers=numbers, literal=literal, tile=tile, spacing=spacing)
    templates.globals.update(taps_at_once=TAPS_AT_ONCE, longest_tile=LONGEST_TILE)
    templates.globals.update(least_variance=DEVIATION_FLOOR**2, rounding=ROUNDING)
    return templates.get_template(f"{name}.jinja").render(**values)


def number(value: float) -> str:
    """With the suffix of a float, since one double would bring in software arithmetic."""
    if math.isinf(value):
        return "INFINITY" if value > 0 else "-INFINITY"
    return f"{np.float32(value)!s}f"


def numbers(values: Any) -> str:
    """The inside of an array's braces."""
    values = np.ravel(values)
    text = ", ".join(map(str if values.dtype.kind == "i" else number, values.tolist()))
    return textwrap.fill(text, 110, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)


def literal(text: str) -> str:
    """A string of UTF-8 in which no quote, trigraph or comment can end it or change it."""
    plain = (
        chr(byte) if byte < 128 and (chr(byte).isalnum() or chr(byte) in " _-.+") else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{"".join(plain)}"'


def spacing(sources: np.ndarray) -> int | None:
    """How far apart the groups' sources start, if all are consecutive. Otherwise they need a table."""
    apart = int(sources[1, 0]) if len(sources) > 1 else 0
    regular = apart * np.arange(len(sources))[:, None] + np.arange(sources.shape[1])
    return apart if np.array_equal(sources, regular) else None


class Tile(NamedTuple):
    """Sums that are kept in registers together, so that each value is loaded once for several of them."""

    columns: int
    outputs: int


def tile(step: Step) -> Tile:
    """The one with the fewest loads and multiplications in a hop."""
    layer, made = step.layer, step.made
    assert layer.bias is not None
    counts = [1] if layer.columns else [made.fresh, made.shared_from, made.length - made.shared_to]
    counts, outputs, taps = (
        [count for count in counts if count],
        layer.bias.shape[1],
        min(layer.taps, TAPS_AT_ONCE),
    )

    def instructions(one: Tile) -> int:
        inputs = len({t * layer.stride + k * layer.dilation for t in range(one.columns) for k in range(taps)})
        tiles = sum(math.ceil(count / one.columns) for count in counts)
        return tiles * (math.ceil(outputs / one.outputs) * (inputs + 6) + outputs * taps * (1 + one.columns))

    sizes = product(range(1, min(*counts, LONGEST_TILE) + 1), range(1, min(outputs, LONGEST_TILE) + 1))
    return min((Tile(t, o) for t, o in sizes if t * o + t + o <= FLOAT_REGISTERS), key=instructions)
