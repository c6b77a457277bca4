"""Small tables with a header, as BIDS has them for events, channels and scans."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import orbital_bench as ob
from orbital_bench.plugins.datasets.files.marks import plain_mark, undecodable

Row = dict[str, str]
"""A table's filled cells by their column's name, in lower case."""

EMPTY = ("", "n/a", "nan")


def rows_of(table: Path, required: str | None, encoding: str) -> dict[int, Row]:
    """The rows by line number. Spreadsheets also save these tables with commas or semicolons."""
    try:
        text = table.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise undecodable(table, encoding) from error
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip("\t,; ")}
    header = lines.pop(min(lines, default=0), "")
    delimiter = next((sign for sign in "\t;," if sign in header), "\t")

    def cells(line: str) -> list[str]:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]

    columns = [name.lower().replace(" ", "_") for name in cells(header)]
    if (required and required not in columns) or any(name and columns.count(name) > 1 for name in columns):
        raise ob.InputError(
            f"{table}: its first line must name each column once, with `{required or 'onset'}` among them "
            f"and tabs between them, but is {header[:80]!r}"
        )
    rows = {}
    for number, line in lines.items():
        if any((values := cells(line))[len(columns) :]):
            raise ob.InputError(
                f"{table}, line {number} has more cells than the first line; put tabs between cells"
            )
        rows[number] = {
            name: cell for name, cell in zip(columns, values, strict=False) if cell.lower() not in EMPTY
        }
    return rows


def seconds_in(rows: dict[int, Row], column: str, table: Path) -> dict[int, float]:
    cells = {line: row[column] for line, row in rows.items() if column in row}
    commas = [cell for cell in cells.values() if "," in cell]
    # In 1,234 beside 987, or beside 9.5, the comma may set off thousands.
    decimal = len(commas) == len(cells) or not all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", one) for one in commas)
    seconds = {}
    for line, cell in cells.items():
        number = cell.replace(",", ".") if decimal else cell
        if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", number):
            raise ob.InputError(
                f"{table}, line {line}: the {column} is {cell!r}; write it in seconds, as in 12.5"
            )
        seconds[line] = float(number)
    return seconds


def marks_of(rows: dict[int, Row], wanted: Collection[str], table: Path) -> dict[int, str]:
    """Each row's `trial_type/value` or `trial_type`; or its `value`, if no row's type is wanted."""
    values = {line: row.get("value", "n/a") for line, row in rows.items()}
    types = {}
    for line, row in rows.items():
        if kind := row.get("trial_type", row.get("stim_type")):
            both = f"{kind}/{row.get('value', 'na')}"
            types[line] = both if plain_mark(both) in wanted else kind
    if any(plain_mark(kind) in wanted for kind in types.values()):
        # A row without a type goes by its value, unless the table numbers types and values differently.
        other = {
            plain_mark(kind) for line, kind in types.items() if plain_mark(kind) != plain_mark(values[line])
        }
        return {
            line: "n/a" if plain_mark(value) in other else value for line, value in values.items()
        } | types
    meanings: dict[str, str] = {}
    for line, kind in list(types.items()):
        if (value := plain_mark(values[line])) in wanted:
            if (first := meanings.setdefault(value, plain_mark(kind))) != plain_mark(kind):
                raise ob.InputError(
                    f"{table}, line {line}: the value {value} stands for both {first} and {kind}; "
                    f"list those that are cues in `dataset.classes`, as in {first}/{value}"
                )
            del types[line]
    return values | types


def untimed(
    marks: dict[int, str], timed: Collection[int], wanted: Collection[str], table: Path
) -> Counter[str]:
    """How often each mark has no onset. A class's mark must have one."""
    lines = [line for line in sorted(marks) if line not in timed]
    for line in lines:
        if plain_mark(marks[line]) in wanted:
            raise ob.InputError(
                f"{table}, line {line}: the trial of {marks[line]} has no onset; "
                "give it one, or delete the line"
            )
    return Counter(plain_mark(marks[line]) for line in lines)
