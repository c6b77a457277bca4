"""The cells of a text file with a row for each sample, and what stands above them."""

import csv
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

import orbital_bench as ob
from orbital_bench.plugins.datasets.files.marks import undecodable

MOST_CELLS, MOST_COLUMNS = 100_000_000, 1000
HEAD_LINES = 200
"""The samples must begin within these."""
NUMBER = re.compile(r"(?i)[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan)")
UNIT = r"[munµμ]?(?:V|s)|(?:micro|milli|nano)?volts?"
EMPTY = ["", "nan", "NaN", "NAN", "NA", "n/a", "N/A", "#N/A"]


@dataclass(frozen=True)
class Table:
    path: Path
    encoding: str
    preamble: str
    """The lines above the samples."""
    names: list[str] | None
    cells: pd.DataFrame
    """Columns are numbered from 0. The index counts the lines that are not blank."""
    decimal: str

    def numbers(self, column: int, name: str) -> np.ndarray:
        """An empty cell is NaN, and text is refused."""
        numbers = self.numbers_or_nan(column)
        if (text := np.isnan(numbers) & self.cells[column].notna().to_numpy()).any():
            row = self.cells.index[text.argmax()]
            line, _ = next(islice(_lines(self.path, self.encoding), row, None))
            raise ob.InputError(
                f"{self.path}, line {line}: {name} is {str(self.cells[column][row])[:40]!r}; "
                f"write it as a number such as -12{self.decimal}5"
            )
        return numbers

    def is_text(self, column: int) -> bool:
        """Not where numbers are merely miswritten, as with the other decimal sign."""
        cells = self.cells[column]
        return cells.dtype.kind not in "iuf" and not any(map(NUMBER.fullmatch, map(str, cells.dropna())))

    def numbers_or_nan(self, column: int) -> np.ndarray:
        cells = self.cells[column]
        if cells.dtype.kind not in "iuf":
            cells = pd.to_numeric(cells.astype(str).str.replace(self.decimal, "."), errors="coerce")
        return cells.to_numpy(dtype=np.float64)


def read_table(path: Path, encoding: str) -> Table:
    try:
        return _read(path, encoding)
    except UnicodeError as error:
        raise undecodable(path, encoding) from error
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise ob.InputError(f"{path}: its rows differ ({cause}); correct or delete that line") from error


def _read(path: Path, encoding: str) -> Table:
    line_numbers, lines = zip(*islice(_lines(path, encoding), HEAD_LINES), (0, ""), strict=True)
    splits = {sign: [_cells(line, sign) for line in lines] for sign in "\t;, "}
    # Split at its decimal commas, a row has as many numbers as cells, so the comma comes after the others.
    for sign, rows in splits.items():  # noqa: B007
        if len(samples := [index for index, row in enumerate(rows) if _is_sample(row)]) > 1:
            break
    else:
        raise ob.InputError(
            f"{path} has no rows of numbers in its first {HEAD_LINES} lines; a recording has a row for each "
            "sample, with commas, semicolons or tabs between its channels"
        )
    first, width = samples[0], max(len(rows[index]) for index in samples)
    if width > MOST_COLUMNS:
        raise ob.InputError(
            f"{path} has {width} columns; save it with a row for each sample, not each channel"
        )
    names = _header(rows[:first], rows[first])
    forms = {
        match[1]
        for index in samples
        for cell in rows[index]
        if (match := re.fullmatch(r"-?\d+([.,])\d.*", cell))
    }
    decimal, width = "," if forms == {","} else ".", max(width, len(names or ()))
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        cells = pd.read_csv(
            path,
            sep=r"\s+" if sign == " " else sign,
            decimal=decimal,
            encoding=encoding,
            skiprows=line_numbers[first] - 1,
            names=range(width),
            nrows=MOST_CELLS // width + 1,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=EMPTY,
        )
    if cells.size > MOST_CELLS:
        raise ob.InputError(f"{path} has over {MOST_CELLS:,} cells; save it as several runs")
    cells.index += first
    filled = cells.notna().to_numpy()
    used = np.flatnonzero(filled.any(axis=1))
    # A recorder that is stopped leaves its last line unfinished.
    cut = (filled[used[:-1]].all(axis=0) & ~filled[used[-1]]).any()
    width = max(np.flatnonzero(filled.any(axis=0))[-1] + 1, len(names or ()))
    if names and width > len(names):
        raise ob.InputError(
            f"{path}: its header names {len(names)} columns, but its rows have {width}; name each one"
        )
    cells = cells.iloc[: used[-1] + (not cut), :width]
    return Table(path, encoding, "\n".join(lines[:first]), names, cells, decimal)


def _lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    with path.open(encoding=encoding) as file:
        for number, line in enumerate(file, 1):
            if text := line.removeprefix("\ufeff").strip("\n "):
                yield number, text


def _cells(line: str, sign: str) -> list[str]:
    line = " ".join(line.split()) if sign == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=sign, skipinitialspace=True), [])]


def _is_sample(row: list[str]) -> bool:
    numbers = [cell for cell in row if NUMBER.fullmatch(cell)]
    if len(numbers) < max(2, sum(map(bool, row)) / 2) or row[0].startswith(("%", "#")):
        return False
    # Numbered channels in a header, such as `time,1,2,3,marker`.
    return not any(
        numbers == [str(start + index) for index in range(len(numbers))] and (start == 0 or numbers != row)
        for start in (0, 1)
    )


def _header(above: list[list[str]], sample: list[str]) -> list[str] | None:
    """The nearest line above the samples that names several columns. A line of units may lie between."""
    units: list[str] = []
    for row in reversed(above):
        if (
            any(re.fullmatch(rf"[\[(]?({UNIT})[\])]?", cell) for cell in row)
            and not units
            and row is not above[0]
        ):
            units = [cell.strip("[]()") for cell in row]
        elif sum(bool(re.search(r"\w", cell)) for cell in row) > 1 and (
            len(row) == len(sample) or not row[0].startswith(("%", "#"))
        ):
            names = [row[0].lstrip("%# "), *row[1:]]
            for index, unit in enumerate(units[: len(names)]):
                names[index] += f" ({unit})" if re.fullmatch(UNIT, unit) else ""
            return names
    return None
