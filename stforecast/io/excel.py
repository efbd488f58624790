"""Excel workbooks. Formulas are not run: a cell gives the value that Excel last saved for it."""

import datetime
import warnings
import zipfile
from itertools import islice

from stforecast.io.file import OpenFile
from stforecast.io.limits import check_memory, check_unpacked
from stforecast.io.sheet import Sheet
from stforecast.io.spelling import label

HALF_SECOND = datetime.timedelta(milliseconds=500)


class Workbook:
    def __init__(self, opened: OpenFile) -> None:
        import openpyxl

        unpacked = sum(member.file_size for member in zipfile.ZipFile(opened.stream).infolist())
        check_unpacked(opened.source, opened.size, unpacked)
        check_memory(unpacked, f"{opened.source}: its cells", "Save it as Parquet.")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            self.book = openpyxl.load_workbook(
                opened.stream, read_only=True, data_only=True, keep_links=False
            )
        self.file = opened
        self.visible = {sheet.title: sheet.sheet_state == "visible" for sheet in self.book.worksheets}

    def sheet(self, name: str, most_rows: int | None = None) -> Sheet:
        self.book[name].reset_dimensions()  # some programs declare a wrong size
        rows = islice(self.book[name].iter_rows(values_only=True), most_rows)
        with warnings.catch_warnings(action="ignore"):
            return Sheet(self.file.source, ([_text(cell) for cell in cells] for cells in rows))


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
