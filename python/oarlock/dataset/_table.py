"""Reads a table of numbers, as programs and spreadsheets write it."""

import csv
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from oarlock.dataset import common
from oarlock.dataset._idx import DataError


def _number(cell: str) -> float:
    """Where a comma is within a cell, it is the decimal one."""
    try:
        return math.nan if "_" in cell else float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def _cells(line: str, count: int) -> list[str]:
    """By the first separator that gives enough."""
    splits = [next(csv.reader([line], delimiter=d, skipinitialspace=True)) for d in ";\t,"]
    splits = [[cell.strip() for cell in cells] for cells in splits] + [line.split()]
    for cells in splits:
        while cells and not cells[-1]:
            cells.pop()
    return next((cells for cells in splits if len(cells) == count), max(splits, key=len))


def read_table(path: str, columns: Sequence[str]) -> NDArray[np.float64]:
    """A first line without numbers is a header. If it names these columns, it gives their order."""
    lines = enumerate(common._text_lines(path), 1)
    try:
        rows = [(n, _cells(line, len(columns))) for n, line in lines if line.strip(" \t,;")]
    except csv.Error as error:
        raise DataError(f"{path}: expected a table, but {error}") from None
    order = list(range(len(columns)))
    if rows and all(math.isnan(_number(cell)) for cell in rows[0][1]):
        names = [cell.strip('"').upper() for cell in rows.pop(0)[1]]
        if sorted(names) == sorted(columns):
            order = list(map(names.index, columns))
    if not rows:
        raise DataError(f"{path}: expected lines of {len(columns)} numbers, but got none")
    for number, cells in rows:
        odd = [cell for cell in cells if not math.isfinite(_number(cell))]
        if odd or len(cells) != len(columns):
            found = f"{odd[0]!r:.40}" if odd else len(cells)
            raise DataError(
                f"{path}: expected {len(columns)} numbers, but line {number} has {found}"
            )
    return np.array([[_number(cells[index]) for index in order] for _, cells in rows])
