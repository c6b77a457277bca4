"""A table as every output shows it. It is built once, and each format only lays it out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    name: str
    """A file stem: lower-case letters, digits and hyphens."""
    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    """Plain text, never markup."""
    notes: tuple[str, ...] = ()
