"""What the dataset asks of a format's reader."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orbital_bench.plugins.datasets.files.marks import Origin


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of the `files` dataset that have these names."""

    classes: Mapping[str, str]
    """Each plain mark's class."""
    channels: Sequence[str] | None
    unit: str
    rate: float | None
    encoding: str
    marks_from: Origin
    columns: Sequence[str] | None
    stream: str | int | None
    axes: Sequence[str] | None
    count_from: int | None
