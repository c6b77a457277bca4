"""A table as every output shows it. It is built once, and each format only lays it out."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

LONGEST_STEM = 40


class Compound(str):
    """A cell that says several things. In a CSV each has a column of its own."""

    parts: Mapping[str, str]
    """By the words that follow the column's heading. Under "" is what keeps the heading as it is."""

    def __new__(cls, text: str, parts: Mapping[str, str]) -> Self:
        cell = super().__new__(cls, text)
        cell.parts = parts
        return cell


@dataclass(frozen=True)
class Table:
    name: str
    """A file stem. What a user named goes through `stem`."""
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """Plain text, never markup."""
    notes: Sequence[str] = ()

    def is_numeric(self, column: int) -> bool:
        """Such a column is aligned to the right."""
        return column > 0 and any(re.match(r"\[?[+-]?\d|–$", row[column]) for row in self.rows)


def stem(*names: str) -> str:
    """For a file's name on any system, and for LaTeX. A name that had to change ends in its digest."""

    def safe(name: str) -> str:
        kept = "-".join(re.findall(r"\w+", name, re.ASCII))[:LONGEST_STEM]
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
        return name if kept == name else f"{kept}-{digest}".removeprefix("-")

    return "-".join(map(safe, names))


def spreadsheet_text(text: str) -> str:
    """A CSV cell that no spreadsheet takes for a formula. A signed number stays a number."""
    formula = text.startswith(("=", "+", "-", "@", "\t", "\r")) and not re.fullmatch(r"[+-]\d+(\.\d+)?", text)
    return f"'{text}" if formula else text
