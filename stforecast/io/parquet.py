"""Parquet, a few columns at a time, so that the file is never in memory beside its series."""

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from stforecast.io.file import OpenFile, Pieces, refusing_damage
from stforecast.io.limits import SMALL, check_memory, check_size, piece_rows
from stforecast.io.spelling import label
from stforecast.io.table import Table, column_name, flatten, is_number
from stforecast.progress import tracked

BATCH_CELLS = 2**23
WORKING_SPACE = 64  # bytes for each row, to sort and place it
OPEN_COLUMNS = 64  # while a column is being read, it holds a page and a dictionary of up to 1 MB each


def read_parquet(opened: OpenFile) -> Table | Pieces[Table]:
    from pyarrow import parquet

    buffer = SMALL // OPEN_COLUMNS if opened.options.scratch else 0  # which is a row group's whole column
    file = parquet.ParquetFile(opened.stream, pre_buffer=False, buffer_size=buffer)
    columns, rows = _Columns(opened.source, file.schema_arrow), file.metadata.num_rows
    if opened.options.scratch and rows:
        check_size(4 * rows * len(columns.numeric), f"{opened.source}: its {rows:,} rows")
        return Pieces(_in_pieces(opened, file, columns))
    check_memory(rows * WORKING_SPACE, f"{opened.source}: its {rows:,} rows")

    def read(places: Sequence[int]) -> pa.RecordBatch:
        fields = [columns.fields[i] for i in places]
        with refusing_damage(opened.source):
            table = file.read(fields, use_threads=False)
            _check_rows(table.num_rows, rows)
            table.validate(full=True)
            cells = [table.column(table.schema.get_all_field_indices(name)[0]) for name in fields]
            return pa.record_batch([each.combine_chunks() for each in cells], fields)

    return columns.table(range(rows), read)


def parquet_cells(path: Path) -> int:
    from pyarrow import parquet

    metadata = parquet.read_metadata(path)
    return int(metadata.num_rows * max(metadata.num_columns, 8))  # a long table's rows cost the most


class _Columns:
    def __init__(self, source: str, schema: pa.Schema) -> None:
        self.source, self.fields = source, schema.names
        self.numeric = frozenset(i for i, kind in enumerate(schema.types) if is_number(kind))
        self.unusual = {
            i for i, kind in enumerate(schema.types) if pa.types.is_decimal(kind) or kind == pa.float16()
        }
        self.names, self.channels = [column_name(name) for name in self.fields], None
        if len((schema.pandas_metadata or {}).get("column_indexes", ())) == 2:  # as "('sensor', 'channel')"
            pairs = [ast.literal_eval(name) if name.startswith("(") else (name, "") for name in self.names]
            self.names, self.channels = ([label(pair[level]) for pair in pairs] for level in (0, 1))

    def table(self, rows: range, read: Callable[[Sequence[int]], pa.RecordBatch]) -> Table:
        def block(columns: Sequence[int]) -> np.ndarray:
            values = np.empty((len(rows), len(columns)), np.float32)
            size = max(BATCH_CELLS // max(len(rows), 1), 1)
            for first in range(0, len(columns), size):
                batch = read(some := columns[first : first + size])
                if not self.unusual.isdisjoint(some):
                    floats = [flatten(cells).cast(pa.float32(), safe=False) for cells in batch.columns]
                    batch = pa.record_batch(floats, batch.schema.names)
                with np.errstate(over="ignore"):
                    values[:, first : first + size] = batch.to_tensor(null_to_nan=True, row_major=False)
            return values

        return Table(
            self.source,
            self.names,
            np.arange(rows.start, rows.stop) + 1,
            lru_cache(maxsize=4)(lambda column: flatten(read([column]).column(0))),
            channels=self.channels,
            numeric=self.numeric,
            block=block,
        )


def _check_rows(found: int, rows: int) -> None:
    if found != rows:
        raise ValueError(f"{found} of its {rows} rows are there")


def _in_pieces(opened: OpenFile, file: Any, columns: _Columns) -> Iterator[Table]:
    size, first = piece_rows(len(columns.fields)), 0
    narrow = len(columns.fields) <= OPEN_COLUMNS or len(set(columns.fields)) < len(columns.fields)
    for batch in file.iter_batches(size, use_threads=False) if narrow else _unpacked(opened, file, size):
        batch.validate(full=True)
        yield columns.table(range(first, first := first + batch.num_rows), batch.select)
    _check_rows(first, file.metadata.num_rows)


def _unpacked(opened: OpenFile, file: Any, size: int) -> Iterator[pa.RecordBatch]:
    """Rows of many columns. Those are stored one after the other, so they are unpacked to disk first."""
    scratch, fields, starts = opened.scratch(), file.schema_arrow.names, []
    for first in tracked(range(0, len(fields), OPEN_COLUMNS), f"unpacking {Path(opened.source).name}"):
        batches = file.iter_batches(size, columns=fields[first : first + OPEN_COLUMNS], use_threads=False)
        starts.append([scratch.write(_serialised(batch)) for batch in batches])
    whole = pa.py_buffer(scratch.mapped())
    for piece in zip(*starts, strict=True):
        batches = (pa.ipc.open_stream(whole[start:]).read_next_batch() for start in piece)
        yield pa.record_batch([cells for batch in batches for cells in batch.columns], fields)


def _serialised(batch: pa.RecordBatch) -> memoryview:
    batch = batch.replace_schema_metadata()  # pandas' describes every column of the file
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue())
