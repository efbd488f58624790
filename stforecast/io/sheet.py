"""Rows of text, as a CSV or a spreadsheet holds them: titles, blank rows and footers included."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from stforecast.io.formulas import unescape_formulas
from stforecast.io.limits import check_sensors
from stforecast.io.spelling import tidy
from stforecast.io.table import matches
from stforecast.notes import Notes

BATCH = 2**11  # cells held as Python strings at once: few, or the garbage collector keeps visiting them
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
    def __init__(
        self, source: str, records: Iterable[list[str]], separator: str | None = None, first: int = 0
    ) -> None:
        """A spreadsheet has no `separator`. Its rows may end early, and a CSV's may not."""
        self.source, self.separator = source, separator
        self.first = first  # rows of the file before this piece
        self.records = pa.concat_arrays(list(_batches(source, records)))
        if separator is not None:
            cells = unescape_formulas(self.records.values)
            self.records = pa.LargeListArray.from_arrays(self.records.offsets, cells)
        self.starts = self.records.offsets.to_numpy()[:-1]
        self.widths = np.diff(self.records.offsets.to_numpy())
        self.notes = Notes()

    def row(self, row: int) -> list[str]:
        cells = self.records[int(row)].values.to_numpy(zero_copy_only=False).tolist()
        simple = (text := "".join(cells)).isascii() and "\0" not in text
        return list(map(str.strip if simple else tidy, cells))

    def column(self, column: int, rows: np.ndarray) -> pa.Array:
        return self.columns([column], rows)

    def columns(self, columns: Sequence[int], rows: np.ndarray) -> pa.Array:
        """One after the other, null where a row ends early."""
        places = np.array(columns, np.int64)[:, None]
        absent = self.widths[rows] <= places
        return self.records.values.take(pa.array((self.starts[rows] + places).ravel(), mask=absent.ravel()))

    def filled(self, column: int, rows: np.ndarray) -> np.ndarray:
        return matches(self.column(column, rows), r"[^\s\x{a0}\x00\x1a]")
