"""The table in a sheet, without its titles, blank rows, totals and footers."""

import re
from bisect import bisect_left
from functools import lru_cache
from itertools import islice

import numpy as np

from stforecast.errors import InputError
from stforecast.io.limits import check_sensors
from stforecast.io.sheet import Sheet
from stforecast.io.spelling import counted, kind_of, plain, shown
from stforecast.io.table import Table, matches
from stforecast.notes import NoteKind, Notes
from stforecast.reading.tables import headings
from stforecast.reading.tables.header import HEAD_COLUMNS, HEAD_ROWS, Header, find_header

FOOT_ROWS = 10


def to_table(sheet: Sheet, headed: str | None, graph: bool) -> Table:
    return Body(headed, graph).table(sheet)


class Body:
    """Of a sheet, or of its pieces in turn. The first of those settles the header and the columns."""

    def __init__(self, headed: str | None, graph: bool, transposed: bool = False) -> None:
        """`headed` is the value of --header, and `graph` says that the table is read for a graph."""
        self.headed, self.graph, self.transposed = headed, graph, transposed
        self.header: Header
        self.names: list[str] = []
        self.columns: list[int] = []  # of the sheet, without margins and spacers
        self.usual = 0  # cells in a row
        self.notes = Notes()
        self.remarks, self.remark = 0, ""  # how many rows were left out, and the last of them
        self.blank = np.empty(0, np.int64)  # rows of separators alone that no row of data has followed yet

    def table(self, sheet: Sheet) -> Table:
        """Its notes are those of all the pieces so far."""
        rows = np.flatnonzero(sheet.widths)
        rows, blank = self._data_rows(sheet, rows if sheet.first else self._below_header(sheet, rows))
        if not sheet.first:
            self._find_columns(sheet, rows)
        self._check_cells(sheet, rows)
        header, columns = self.header, self.columns
        levels = [*(header.channels or ()), *[""] * len(self.names)]
        notes = Notes(header.notes)
        if self.remarks:
            text = f"Left out {counted(self.remarks, 'row')} of remarks or totals, such as {self.remark}."
            notes.add(NoteKind.REMARKS, text)
        notes.extend([*self.notes, *sheet.notes])
        return Table(
            sheet.source,
            [self.names[i] for i in columns] if header.names else [str(i) for i in range(len(columns))],
            rows + sheet.first + 1,
            lru_cache(maxsize=4)(lambda i: sheet.column(columns[i], rows)),
            headed=header.names is not None,
            channels=header.channels and [levels[i] for i in columns],
            stacked=lambda some, places: sheet.columns([columns[i] for i in some], rows[places]),
            separator=sheet.separator,
            blank_rows=blank + 1,
            notes=notes,
        )

    def _below_header(self, sheet: Sheet, rows: np.ndarray) -> np.ndarray:
        filled = ((row, cells) for row in map(int, rows) if any(cells := sheet.row(row)))
        head = dict(islice(filled, HEAD_ROWS))
        if not head:
            raise InputError(f"{sheet.source}: the file is empty. Download or export it again.")
        self.header = header = find_header(head, self.headed, self.graph, self.transposed)
        check_sensors(sheet.source, header.width - header.timed)
        bare = header.names is None and header.body == min(head) and sheet.separator  # nothing lies above
        return rows if bare else rows[rows >= header.body]

    def _data_rows(self, sheet: Sheet, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sheet's rows of data, and the file's before the last of them that hold only separators."""
        header = self.header
        keys = sheet.column(header.key, rows)
        odd = ~matches(keys, r"^\s*[-+.]?\d|\d:\d\d") | matches(sheet.column(0, rows), r"^\s*[#T]")
        if name := (header.names or [])[header.key :][:1]:  # files that were joined end to end
            odd |= matches(keys, "^" + re.escape(name[0][:40] or " "))
        odd[-FOOT_ROWS:] = True
        keep, blank = np.ones(len(rows), bool), self.blank.tolist()
        for i in np.flatnonzero(odd):
            cells = sheet.row(rows[i])
            if not (first := next((cell for cell in cells if cell.strip("\x1a")), "")):
                keep[i] = False
                if len(cells) >= header.width:
                    blank.append(sheet.first + rows[i])
            elif header.repeats(cells) or _is_total(cells, header.key) or _is_remark(cells, header):
                keep[i] = False
                self.remarks += 1
                self.remark = f"row {sheet.first + rows[i] + 1}, {shown(first)}"
        rows = rows[keep]
        followed = bisect_left(blank, sheet.first + rows[-1]) if len(rows) else 0
        before, self.blank = np.split(np.array(blank, np.int64), [followed])
        return rows, before

    def _find_columns(self, sheet: Sheet, rows: np.ndarray) -> None:
        header, widths = self.header, sheet.widths[rows]
        names = header.names or []
        if len(rows):
            named = _named(names)
            self.usual = usual = int(np.bincount(widths).argmax()) if sheet.separator else int(widths.max())
            width = max(named, min(usual, len(names))) if names and sheet.separator else max(usual, named)
            if not names and sheet.separator and width > 1 and not sheet.filled(width - 1, rows).any():
                width -= 1
                self.notes.add(
                    NoteKind.LAST_SEPARATOR,
                    "Each row ends in a separator, which was not taken for one more column.",
                )
            names = (names + [""] * width)[:width]
        self.names, self.columns = names, list(range(len(names)))
        if header.names is not None:  # margins, spacers and a separator that ends each line
            self.columns = [i for i in self.columns if names[i] or sheet.filled(i, rows).any()]
        elif self.graph or header.timed or not sheet.separator:  # else they are sensors without a reading
            self.columns = self.columns[header.margin :]

    def _check_cells(self, sheet: Sheet, rows: np.ndarray) -> None:
        """A row with a cell too few or too many would shift its readings."""
        if not len(rows):
            return
        widths, width = sheet.widths[rows], len(self.names)
        needed = max(_named(self.names), min(self.usual, width))
        while self.usual < needed and (needed <= widths.max() or sheet.first):
            if sheet.filled(needed - 1, rows).any():
                break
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
                f"{sheet.source}, row {sheet.first + row + 1}: it has {counted(sheet.widths[row], 'cell')}, "
                f"and the table {counted(width, 'column')}. {remedy}"
            )
        spacers = set(range(width)).difference(self.columns) if sheet.first and self.header.names else ()
        for column in spacers:
            cells = sheet.column(column, rows).filter(sheet.filled(column, rows))
            if len(cells) and kind_of(cells[0].as_py()) == "number":
                raise nameless(sheet.source, column, cells[0])


def nameless(source: str, column: int, cell: object) -> InputError:
    return InputError(
        f"{source}: column {column + 1} holds {shown(cell)} but has no name. "
        "Give it its sensor's id in the header, or remove it."
    )


def _named(names: list[str]) -> int:
    """Columns up to the last that has a name."""
    return max((i + 1 for i, name in enumerate(names) if name), default=0)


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
