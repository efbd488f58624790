"""Parquet, a few columns at a time, so that the file is never in memory beside its series."""

import ast
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from stforecast.io.file import OpenFile, refusing_damage
from stforecast.io.limits import check_memory
from stforecast.io.spelling import label
from stforecast.io.table import Table, column_name, flatten, is_number

BATCH_CELLS = 2**23
WORKING_SPACE = 64  # bytes for each row, to sort and place it


def read_parquet(opened: OpenFile) -> Table:
    from pyarrow import parquet

    file = parquet.ParquetFile(opened.stream, pre_buffer=False)
    schema, rows = file.schema_arrow, file.metadata.num_rows
    check_memory(rows * WORKING_SPACE, f"{opened.source}: its {rows:,} rows")
    fields = schema.names

    def read(columns: Sequence[int]) -> list[pa.Array]:
        with refusing_damage(opened.source):
            table = file.read([fields[i] for i in columns], use_threads=False)
            if table.num_rows != rows:
                raise ValueError(f"{table.num_rows} of its {rows} rows are there")
            table.validate(full=True)
            return [flatten(table.column(table.schema.get_all_field_indices(fields[i])[0])) for i in columns]

    def block(columns: Sequence[int]) -> np.ndarray:
        values = np.empty((rows, len(columns)), np.float32)
        size = max(BATCH_CELLS // max(rows, 1), 1)
        for first in range(0, len(columns), size):
            batch = [cells.cast(pa.float32(), safe=False) for cells in read(columns[first : first + size])]
            values[:, first : first + size] = np.array([c.to_numpy(zero_copy_only=False) for c in batch]).T
        return values

    names, channels = [column_name(name) for name in fields], None
    if len((schema.pandas_metadata or {}).get("column_indexes", ())) == 2:  # saved as "('sensor', 'channel')"
        pairs = [ast.literal_eval(name) if name.startswith("(") else (name, "") for name in names]
        names, channels = [label(pair[0]) for pair in pairs], [label(pair[1]) for pair in pairs]
    return Table(
        opened.source,
        names,
        np.arange(1, rows + 1),
        lru_cache(maxsize=4)(lambda column: read([column])[0]),
        channels=channels,
        numeric=frozenset(i for i, kind in enumerate(schema.types) if is_number(kind)),
        block=block,
    )
