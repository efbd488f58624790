"""Rows of text, from a CSV or a spreadsheet, as a table: without titles, blank rows, totals and footers."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stforecast.errors import InputError
from stforecast.io.header import HEAD_COLUMNS, HEAD_ROWS, Header, find_header, is_comment, is_total
from stforecast.io.limits import check_sensors
from stforecast.io.opened import Hints
from stforecast.io.spelling import counted, kind_of, shown, tidy
from stforecast.io.table import Table

BATCH = 2**11  # cells held as Python strings at once: few, or the garbage collector keeps visiting them
FOOT_ROWS = 10
ROW = pa.large_list(pa.large_string())


def _batches(source: str, records: Iterable[list[str]]) -> Iterator[pa.Array]:
    batch, cells = [], 0
    for record in records:
        batch.append(record)
        cells += len(record) + 1
        if cells >= BATCH:
            check_sensors(source, len(record) - 1)
            yield pa.array(batch, ROW)
            batch, cells = [], 0
    yield pa.array(batch, ROW)


class Sheet:
    def __init__(self, source: str, records: Iterable[list[str]], separator: str | None = None) -> None:
        """A spreadsheet has no `separator`. Its rows may end early, and a CSV's may not."""
        self.source, self.separator = source, separator
        self.records = pa.concat_arrays(list(_batches(source, records)))
        self.starts = self.records.offsets.to_numpy()[:-1]
        self.widths = np.diff(self.records.offsets.to_numpy())

    def row(self, row: int) -> list[str]:
        return [tidy(cell) for cell in self.records[int(row)].as_py()]

    def column(self, column: int, rows: np.ndarray) -> pa.Array:
        return self.records.values.take(
            pa.array(self.starts[rows] + column, mask=self.widths[rows] <= column)
        )

    def table(self, hints: Hints) -> Table:
        rows = np.flatnonzero(self.widths)
        head = {}
        for row in map(int, rows):
            if any(cells := self.row(row)):
                head[row] = cells
            if len(head) == HEAD_ROWS:
                break
        if not head:
            raise InputError(f"{self.source}: the file is empty. Download or export it again.")
        check_sensors(self.source, max(map(len, head.values())) - 1)
        header = find_header(head, hints)
        check_sensors(self.source, header.width - header.timed)
        notes = list(header.notes)
        bare = header.names is None and header.body == min(head) and self.separator  # nothing lies above
        rows, blank = self._body(rows if bare else rows[rows >= header.body], header, notes)
        names = self._fit(rows, header, notes)

        columns = list(range(len(names)))
        if header.names is not None:  # margins, spacers and a separator that ends each line
            columns = [i for i in columns if names[i] or self._filled(i, rows).any()]
        elif hints.graph or header.timed or not self.separator:  # else they are sensors without a reading
            columns = columns[header.margin :]
        return Table(
            self.source,
            [names[i] for i in columns] if header.names else [str(i) for i in range(len(columns))],
            rows + 1,
            lru_cache(maxsize=4)(lambda i: self.column(columns[i], rows)),
            headed=header.names is not None,
            channels=header.channels and [(header.channels + [""] * len(names))[i] for i in columns],
            separator=self.separator,
            blank_rows=blank + 1,
            notes=notes,
        )

    def _filled(self, column: int, rows: np.ndarray) -> np.ndarray:
        return self._matches(column, rows, r"[^\s\x{a0}\x00\x1a]")

    def _matches(self, column: int, rows: np.ndarray, pattern: str) -> np.ndarray:
        found = pc.match_substring_regex(self.column(column, rows), pattern)
        return found.fill_null(False).to_numpy(zero_copy_only=False)

    def _body(self, rows: np.ndarray, header: Header, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The rows of data, and those before the last that hold only separators."""
        odd = ~self._matches(header.key, rows, r"^\s*[-+.]?\d|\d:\d\d") | self._matches(0, rows, r"^\s*[#T]")
        if name := (header.names or [])[header.key :][:1]:  # files that were joined end to end
            again = pc.starts_with(self.column(header.key, rows), name[0] or " ")
            odd |= again.fill_null(False).to_numpy(zero_copy_only=False)
        odd[-FOOT_ROWS:] = True
        keep, blank, remarks = np.ones(len(rows), bool), [], []
        for i in np.flatnonzero(odd):
            cells = self.row(rows[i])
            if not (filled := [cell for cell in cells if cell.strip("\x1a")]):
                keep[i] = False
                if len(cells) >= header.width:
                    blank.append(rows[i])
            elif header.repeats(cells) or is_total(cells, header.key) or _is_remark(cells, header):
                keep[i] = False
                remarks.append(f"row {rows[i] + 1}, {shown(filled[0])}")
        if remarks:
            notes.append(
                f"Left out {counted(len(remarks), 'row')} of remarks or totals, such as {remarks[-1]}."
            )
        rows = rows[keep]
        return rows, np.array([row for row in blank if len(rows) and row < rows[-1]], np.int64)

    def _fit(self, rows: np.ndarray, header: Header, notes: list[str]) -> list[str]:
        """A name for each column. A row with a cell too few or too many would shift its readings."""
        widths, names = self.widths[rows], header.names or []
        if not len(rows):
            return names
        named = max((i + 1 for i, name in enumerate(names) if name), default=0)
        usual = int(np.bincount(widths).argmax()) if self.separator else int(widths.max())
        width = max(named, min(usual, len(names))) if names and self.separator else max(usual, named)
        if not names and self.separator and width > 1 and not self._filled(width - 1, rows).any():
            width -= 1
            notes.append("Each row ends in a separator, which was not taken for one more column.")
        wrong = (widths < max(named, min(usual, width))) & (self.separator is not None)
        for column in range(width, min(int(widths.max()), width + 64)):
            wrong |= self._filled(column, rows)
        if wrong.any():
            row = rows[wrong.argmax()]
            if row == rows[-1] and self.widths[row] < width:
                remedy = "The file seems cut off: export it again, or remove that row."
            else:
                remedy = "Give each row one cell for each column, and quote cells that hold the separator."
            raise InputError(
                f"{self.source}, row {row + 1}: it has {counted(int(self.widths[row]), 'cell')}, "
                f"and the table {counted(width, 'column')}. {remedy}"
            )
        return (names + [""] * width)[:width]


def _is_remark(cells: list[str], header: Header) -> bool:
    filled = [cell for cell in cells if cell]
    if is_comment(cells, header.key) or all(len(cell) > 2 and not cell.strip("-=_*") for cell in filled):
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
