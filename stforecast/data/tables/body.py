"""The table in a sheet, without its titles, blank rows, totals and footers."""

import re
from functools import lru_cache
from itertools import islice

import numpy as np

from stforecast.data.tables import headings
from stforecast.data.tables.header import HEAD_COLUMNS, HEAD_ROWS, Header, find_header
from stforecast.errors import InputError
from stforecast.io.limits import check_sensors
from stforecast.io.sheet import Sheet
from stforecast.io.spelling import counted, kind_of, plain, shown
from stforecast.io.table import Table, matches

FOOT_ROWS = 10


def to_table(sheet: Sheet, headed: str | None, graph: bool) -> Table:
    """`headed` is the value of --header, and `graph` says that the table is read for a graph."""
    rows = np.flatnonzero(sheet.widths)
    filled = ((row, cells) for row in map(int, rows) if any(cells := sheet.row(row)))
    head = dict(islice(filled, HEAD_ROWS))
    if not head:
        raise InputError(f"{sheet.source}: the file is empty. Download or export it again.")
    header = find_header(head, headed, graph)
    check_sensors(sheet.source, header.width - header.timed)
    notes = list(header.notes)
    bare = header.names is None and header.body == min(head) and sheet.separator  # nothing lies above
    rows, blank = _data_rows(sheet, rows if bare else rows[rows >= header.body], header, notes)
    names = _column_names(sheet, rows, header, notes)

    columns = list(range(len(names)))
    if header.names is not None:  # margins, spacers and a separator that ends each line
        columns = [i for i in columns if names[i] or sheet.filled(i, rows).any()]
    elif graph or header.timed or not sheet.separator:  # else they are sensors without a reading
        columns = columns[header.margin :]
    levels = [*(header.channels or ()), *[""] * len(names)]
    return Table(
        sheet.source,
        [names[i] for i in columns] if header.names else [str(i) for i in range(len(columns))],
        rows + 1,
        lru_cache(maxsize=4)(lambda i: sheet.column(columns[i], rows)),
        headed=header.names is not None,
        channels=header.channels and [levels[i] for i in columns],
        stacked=lambda some, places: sheet.columns([columns[i] for i in some], rows[places]),
        separator=sheet.separator,
        blank_rows=blank + 1,
        notes=notes + sheet.notes,
    )


def _data_rows(
    sheet: Sheet, rows: np.ndarray, header: Header, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of data, and those before the last that hold only separators."""
    keys = sheet.column(header.key, rows)
    odd = ~matches(keys, r"^\s*[-+.]?\d|\d:\d\d") | matches(sheet.column(0, rows), r"^\s*[#T]")
    if name := (header.names or [])[header.key :][:1]:  # files that were joined end to end
        odd |= matches(keys, "^" + re.escape(name[0][:40] or " "))
    odd[-FOOT_ROWS:] = True
    keep, blank, remarks = np.ones(len(rows), bool), [], []
    for i in np.flatnonzero(odd):
        cells = sheet.row(rows[i])
        if not (first := next((cell for cell in cells if cell.strip("\x1a")), "")):
            keep[i] = False
            if len(cells) >= header.width:
                blank.append(rows[i])
        elif header.repeats(cells) or _is_total(cells, header.key) or _is_remark(cells, header):
            keep[i] = False
            remarks.append(f"row {rows[i] + 1}, {shown(first)}")
    if remarks:
        notes.append(f"Left out {counted(len(remarks), 'row')} of remarks or totals, such as {remarks[-1]}.")
    rows = rows[keep]
    return rows, np.array([row for row in blank if len(rows) and row < rows[-1]], np.int64)


def _column_names(sheet: Sheet, rows: np.ndarray, header: Header, notes: list[str]) -> list[str]:
    """A name for each column. A row with a cell too few or too many would shift its readings."""
    widths, names = sheet.widths[rows], header.names or []
    if not len(rows):
        return names
    named = max((i + 1 for i, name in enumerate(names) if name), default=0)
    usual = int(np.bincount(widths).argmax()) if sheet.separator else int(widths.max())
    width = max(named, min(usual, len(names))) if names and sheet.separator else max(usual, named)
    if not names and sheet.separator and width > 1 and not sheet.filled(width - 1, rows).any():
        width -= 1
        notes.append("Each row ends in a separator, which was not taken for one more column.")
    needed = max(named, min(usual, width))
    while usual < needed <= widths.max() and not sheet.filled(needed - 1, rows).any():
        needed -= 1  # most rows leave out a last column that is empty throughout
    wrong = (widths < needed) & (sheet.separator is not None)
    for column in range(width, min(int(widths.max()), width + 64)):
        wrong |= sheet.filled(column, rows)
    if wrong.any():
        row = rows[wrong.argmax()]
        if row == rows[-1] and sheet.widths[row] < width:
            remedy = "The file seems cut off: export it again, or remove that row."
        else:
            remedy = "Give each row one cell for each column, and quote cells that hold the separator."
        raise InputError(
            f"{sheet.source}, row {row + 1}: it has {counted(int(sheet.widths[row]), 'cell')}, "
            f"and the table {counted(width, 'column')}. {remedy}"
        )
    return (names + [""] * width)[:width]


def _is_remark(cells: list[str], header: Header) -> bool:
    filled = list(filter(None, cells))
    if _is_comment(cells, header.key) or all(len(cell) > 2 and not cell.strip("-=_*") for cell in filled):
        return True
    kinds = [kind_of(cell) for cell in filled[:HEAD_COLUMNS]]
    if header.width < 2 or not header.numeric or filled[0][0].isdigit() or kinds[0] != "text":
        return False
    if filled[0].endswith(":") or len(filled) == 1:
        return True
    if len(cells) < header.width:  # a sentence with a comma in it, unless ids lead the rows
        return header.key == 0 or ": " in filled[0]
    return header.timed and all(
        kind == "text" and not cell[0].isdigit() for kind, cell in zip(kinds, filled, strict=False)
    )


def _is_comment(cells: list[str], key: int) -> bool:
    """An id may start with # too, but then the row goes on."""
    if not cells[0].startswith(("#", "//")) or kind_of(cells[0]) == "empty":
        return False
    return key == 0 or len(cells) <= key or kind_of(cells[key]) not in ("time", "number")


def _is_total(cells: list[str], key: int) -> bool:
    first = next(cell for cell in cells if cell)
    dated = len(cells) > key and kind_of(cells[key]) == "time"  # then "Total" is a sensor of a long table
    return not dated and bool(headings.TOTAL.fullmatch(plain(first)))
