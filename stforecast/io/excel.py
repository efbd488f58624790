"""Excel workbooks. Formulas are not run: a cell gives the value that Excel last saved for it."""

import datetime
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

from stforecast.io.header import HEAD_ROWS
from stforecast.io.limits import check_memory, check_unpacked
from stforecast.io.opened import Opened
from stforecast.io.sheet import Sheet
from stforecast.io.spelling import kind_of, label, shown
from stforecast.io.table import Table

HALF_SECOND = datetime.timedelta(milliseconds=500)


def read_excel(opened: Opened) -> Table:
    import openpyxl

    unpacked = sum(member.file_size for member in zipfile.ZipFile(opened.file).infolist())
    check_unpacked(opened.source, opened.size, unpacked)
    check_memory(unpacked, f"{opened.source}: its cells", "Save it as Parquet.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        book = openpyxl.load_workbook(opened.file, read_only=True, data_only=True, keep_links=False)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        ranks = {name: _rank(sheet, opened.hints.graph) for name, sheet in sheets.items()}
        likely = [name for name in sheets if ranks[name] == max(ranks.values())]
        name = opened.choose(list(sheets), likely, "sheet")
        table = Sheet(opened.source, _records(sheets[name])).table(opened.hints)
    if len(sheets) > 1 and opened.hints.table is None:
        table.notes.append(f"Read the sheet {shown(name)}, the only one that holds such a table.")
    return table


def _rank(sheet: Any, graph: bool) -> tuple[bool, ...]:
    """Readings have times and numbers, and a graph has numbers alone. A cover sheet has neither."""
    rows = [set(map(kind_of, cells[:40])) for cells in islice(_records(sheet), HEAD_ROWS)]
    timed = sum({"time", "number"} <= kinds for kinds in rows) > 1
    numbers = sum("number" in kinds for kinds in rows) > 1
    return numbers, timed != graph, any(rows), sheet.sheet_state == "visible"


def _records(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs declare a wrong size
    for cells in sheet.iter_rows(values_only=True):
        yield [_text(cell) for cell in cells]


def _text(cell: object) -> str:
    """Excel keeps a time as a fraction of a day, so that 08:05 may come back as 08:04:59.999."""
    if isinstance(cell, datetime.time):
        return _text(datetime.datetime.combine(datetime.date.min, cell))[11:]
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if isinstance(cell, datetime.datetime):
        return (cell + HALF_SECOND).isoformat(" ", "seconds")
    return label(cell)
