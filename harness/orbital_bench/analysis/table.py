"""A table as every output shows it. It is built once, and each format only lays it out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    name: str
    """A file stem: lower-case letters, digits and hyphens."""
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """Plain text, never markup."""
    notes: Sequence[str] = ()

    def is_numeric(self, column: int) -> bool:
        """Such a column is aligned to the right."""
        return column > 0 and any(re.match(r"\[?[+-]?\d|–$", row[column]) for row in self.rows)


def spreadsheet_text(text: str) -> str:
    """A CSV cell that no spreadsheet takes for a formula. A signed number stays a number."""
    formula = text.startswith(("=", "+", "-", "@", "\t", "\r")) and not re.fullmatch(r"[+-]\d+(\.\d+)?", text)
    return f"'{text}" if formula else text
