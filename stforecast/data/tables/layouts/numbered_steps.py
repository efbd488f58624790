"""A long table without times, in which a column counts the steps from --start."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from stforecast.data.tables import headings
from stforecast.data.tables.layouts.long import by_sensor
from stforecast.data.tables.readings import Readings, Request
from stforecast.data.tables.time_columns import time_columns
from stforecast.errors import InputError
from stforecast.io.table import Table, lower_text


def read(table: Table, request: Request) -> Readings | None:
    if (step := _step_column(table)) is None or time_columns(table, request):
        return None
    steps = lower_text(table.column(step)).cast(pa.int64())
    if (
        readings := by_sensor(table, steps, [i for i in range(len(table.names)) if i != step], request)
    ) is None:
        raise InputError(f"{table.source}: its steps repeat. Name the column of ids with --sensor-column.")
    return replace(readings, counts_steps=True)


def _step_column(table: Table) -> int | None:
    for i in table.named(headings.STEP) + table.named("t|time"):
        cells = lower_text(table.column(i))
        whole = pc.all(pc.match_substring_regex(cells, r"^\d{1,7}$"), skip_nulls=False).as_py()
        if whole and 2 * len(cells.unique()) <= len(cells):
            return i
    return None
