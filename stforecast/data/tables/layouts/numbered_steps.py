"""A long table without times, in which a column counts the steps from --start."""

from dataclasses import replace

import pyarrow as pa

from stforecast.data.tables import headings
from stforecast.data.tables.layouts.long import by_sensor
from stforecast.data.tables.readings import Readings, Request
from stforecast.data.tables.time_columns import time_columns
from stforecast.data.tables.value_columns import free_columns
from stforecast.errors import InputError
from stforecast.io.table import Table, matches

WHOLE = r"^\d{1,7}$"


def read(table: Table, request: Request) -> Readings | None:
    if (step := request.once("step", lambda: _step_column(table))) is None or time_columns(table, request):
        return None
    if not (whole := matches(table.text(step), WHOLE)).all():  # in a later piece
        raise InputError(f"{table.where(int(whole.argmin()), step)}: it is no step's number. Correct it.")
    others = free_columns(table, [step], request)
    if not (readings := by_sensor(table, table.text(step).cast(pa.int64()), others, request)):
        raise InputError(f"{table.source}: its steps repeat. Name the column of ids with --sensor-column.")
    return replace(readings, counts_steps=True)


def _step_column(table: Table) -> int | None:
    for i in table.named(headings.STEP, "t|time"):
        if matches(cells := table.text(i), WHOLE).all() and 2 * len(cells.unique()) <= len(cells):
            return i
    return None
