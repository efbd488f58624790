"""Cells to numbers. The decimal mark is settled once for a table, from the cells that prove it."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stforecast.errors import InputError
from stforecast.io.spelling import shown
from stforecast.io.table import Table, as_text, is_number, lower_text

MARKS = {"point": ".", "comma": ","}
OTHER = {"point": "comma", "comma": "point"}
BATCH = 64  # columns gathered before a write, since one column of a C-ordered array is scattered


def _grammar(decimal: str) -> str:
    mark, group = re.escape(MARKS[decimal]), f"[{MARKS[OTHER[decimal]]} '\u2019]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)"
    return rf"^[-+\x{{2212}}]?(?:(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:e[-+]?\d+)?|inf|infinity)$"


GRAMMARS = {decimal: _grammar(decimal) for decimal in MARKS}


def read_numbers(
    table: Table,
    columns: Sequence[int],
    decimal: str | None,
    dtype: type = np.float32,
    flag: str = "--decimal",
) -> np.ndarray:
    """[row, column], NaN where a cell is missing. `decimal` settles what the cells leave open."""
    if table.block and dtype is np.float32 and table.numeric.issuperset(columns):
        return table.block(columns)
    decimal = _decimal_mark(table, columns, decimal, flag)
    values: np.ndarray = np.empty((len(table.rows), len(columns)), dtype)
    for first in range(0, len(columns), BATCH):
        with np.errstate(over="ignore", invalid="ignore"):
            batch: np.ndarray = np.array(
                [_parse(table, i, decimal) for i in columns[first : first + BATCH]], dtype
            )
        values[:, first : first + BATCH] = batch.T
    return values


def _parse(table: Table, column: int, decimal: str) -> np.ndarray:
    cells = table.column(column)
    if not is_number(cells.type):
        if decimal == "point":
            with suppress(pa.ArrowInvalid):  # most columns are plain, and need no pattern
                return as_text(cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
        text = lower_text(cells)
        wrong = pc.index(pc.match_substring_regex(text, GRAMMARS[decimal]), False).as_py()
        if wrong >= 0:
            cell = text[wrong : wrong + 1]
            mixed = pc.match_substring_regex(cell, GRAMMARS[OTHER[decimal]])[0].as_py()
            raise InputError(
                f"{table.where(wrong, column)}: {shown(cells[wrong])} "
                + (
                    f"has a decimal {OTHER[decimal]}, and other cells a decimal {decimal}. Use one mark."
                    if mixed
                    else "is not a number. Correct it, or leave the cell empty if it is missing."
                )
            )
        cells = pc.replace_substring_regex(text, f"[{MARKS[OTHER[decimal]]} '\u2019+]", "")
        cells = pc.replace_substring(pc.replace_substring(cells, ",", "."), "\u2212", "-")
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _decimal_mark(table: Table, columns: Sequence[int], given: str | None, flag: str) -> str:
    unsure: tuple[int, int, str] | None = None  # the first cell like 1,234
    whole_numbers = False
    for column in columns:
        if column in table.numeric:
            continue
        cells = as_text(table.column(column))
        if whole_numbers and not pc.any(pc.match_substring_regex(cells, "[.,]")).as_py():
            continue
        text = lower_text(cells)
        point, comma = (pc.match_substring_regex(text, GRAMMARS[decimal]) for decimal in MARKS)
        for_point, for_comma = (
            pc.sum(pc.and_not(*pair)).as_py() for pair in [(point, comma), (comma, point)]
        )
        if for_point or for_comma:
            return "point" if for_point >= for_comma else "comma"
        marked = pc.and_(point, pc.match_substring_regex(text, "[.,]"))
        if unsure is None and (row := pc.index(marked, True).as_py()) >= 0:
            unsure = (row, column, text[row].as_py())
        whole_numbers |= bool(pc.any(pc.match_substring_regex(text, r"^[1-9]\d{0,2}$")).as_py())
    if given or unsure is None:
        return given or "point"

    row, column, cell = unsure
    mark = "point" if "." in cell else "comma"
    if mark == "point" and table.separator not in (";", "\t"):
        return "point"
    if table.separator in (";", "\t") and not whole_numbers:  # every number has three decimals
        decimal = mark
    elif table.separator == "," and whole_numbers:  # 987 beside "1,034"
        decimal = "point"
    else:
        raise InputError(
            f"{table.where(row, column)}: the {mark} in {shown(cell)} may mark decimals or thousands. "
            f"Give {flag} {mark} for decimals, or {flag} {OTHER[mark]} for thousands."
        )
    role = "decimals" if decimal == mark else "thousands"
    table.notes.append(
        f"Took the {mark} in {shown(cell)} to mark {role}; {flag} {OTHER[decimal]} says otherwise."
    )
    return decimal
