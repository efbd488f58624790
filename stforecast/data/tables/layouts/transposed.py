"""A column for each date or time, and a row for each sensor or for each time of day."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stforecast.data.tables import headings
from stforecast.data.tables.readings import Readings, Request
from stforecast.data.tables.sensor_columns import sensor_columns, with_sensors
from stforecast.data.tables.time_columns import MIDNIGHT, joined
from stforecast.data.tables.time_of_day import numbered_clock
from stforecast.data.tables.value_columns import free_columns, gather
from stforecast.io.spelling import kind_of
from stforecast.io.table import Table, lower_text

# A full year or a time of day, since an id such as 1-2-3 could be a date too.
DATED = re.compile(
    r"\d{4}[-/.]\d|\d[-/., ]+\d{4}|[a-z][-/. ]+\d{4}|\d{8}t|:|^\d\d?/\d\d?/\d\d$", re.IGNORECASE
)


def read(table: Table, request: Request) -> Readings | None:
    if len(table.names) < 3 or table.holding("time"):
        return None
    dated = [i for i, name in enumerate(table.names) if DATED.search(name) and kind_of(name) == "time"]
    if 2 * len(dated) < len(table.names):
        return None
    others = free_columns(table, dated, request)
    times = sorted(set(dated).intersection(free_columns(table, [], request)))
    values = gather(table, [[i] for i in times], request)
    stamps = pa.array([table.names[i] for i in times], pa.large_string())
    readings = Readings(table.source, values, ["value"], ["value"], table.row_names())

    if (clocks := _clocks(table, request)) is not None:
        request.notes.append("Took each column for a day, and each row for a time of day.")
        readings = replace(readings, stamps=clocks)
        ids = sensor_columns(table, clocks, others, request, beside_readings=False)
    else:
        request.notes.append("Took each row for a sensor, since the columns are times.")
        count = len(request.with_earlier("rows", table.rows.tolist()))
        codes = np.arange(count - len(values), count)
        readings = replace(readings, sensors=[*map(str, range(count))], codes=codes)
        one_time = pa.repeat("", len(values))
        ids = sensor_columns(table, one_time, others, request, beside_readings=False) or others[:1]
    if ids:
        readings = with_sensors(readings, table, ids, request)

    rows, columns = np.divmod(np.arange(len(readings.values) * len(times)), len(times))
    if readings.stamps is None:
        return readings.melted(stamps.take(columns)).so_far(request)
    days = pc.replace_substring_regex(lower_text(stamps), MIDNIGHT, "")
    return readings.melted(joined([days.take(columns), readings.stamps.take(rows)], " ")).so_far(request)


def _clocks(table: Table, request: Request) -> pa.Array | None:
    named = table.named(headings.HOUR, headings.CLOCK)
    for column in request.once("clocks", lambda: table.holding("clock") or named):
        return (
            numbered_clock(table, column, request) if table.kind(column) == "number" else table.text(column)
        )
    return None
