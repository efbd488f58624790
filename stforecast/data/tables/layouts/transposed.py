"""A row for each sensor, and a column for each date and time."""

import re

import numpy as np
import pyarrow as pa

from stforecast.data.tables import headings
from stforecast.data.tables.readings import Readings, Request
from stforecast.data.tables.sensor_columns import sensor_ids
from stforecast.data.tables.value_columns import free_columns, gather
from stforecast.io.spelling import kind_of
from stforecast.io.table import Table


def read(table: Table, request: Request) -> Readings | None:
    # An id such as 1-2-3 could be a date too.
    times = [
        i
        for i, name in table.words
        if re.search(r"\d{4} \d|\d \d{4}|[a-z] \d{4}|\d{8}t", name) or ":" in table.names[i]
    ]
    times = [i for i in times if kind_of(table.names[i]) == "time"]
    if 2 * len(times) < max(len(table.names), 4) or table.holding("time"):
        return None
    others = free_columns(table, times, request)
    named = [i for i in table.named(headings.SENSOR, headings.ID) if i in others]
    ids = request.columns(table.source, table.names, "--sensor-column") or (named or others)[:1]
    codes, sensors = (
        sensor_ids(table, ids) if ids else (np.arange(len(table.rows)), [*map(str, range(len(table.rows)))])
    )
    request.notes.append("Took each row for a sensor, since the columns are times.")
    times = free_columns(table, [i for i in range(len(table.names)) if i not in set(times)], request)
    values = gather(table, [[i] for i in times], request)
    days = Readings(table.source, values, sensors, ["value"], table.row_names(), codes=codes)
    days = days.without(codes < 0, "no sensor id. Fill it in.")
    stamps = pa.array([table.names[i] for i in times], pa.large_string())
    return days.melted(stamps=stamps.take(np.tile(np.arange(len(times)), len(days.values))))
