"""A row for each day and site, and a column for each time of day."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stforecast.data.series import DAY
from stforecast.data.tables.clock_headings import clock_columns
from stforecast.data.tables.numbers import read_numbers
from stforecast.data.tables.readings import Readings, Request
from stforecast.data.tables.sensor_columns import sensor_columns, with_sensors
from stforecast.data.tables.time_columns import MIDNIGHT, joined, row_times
from stforecast.data.tables.time_of_day import spell_clocks
from stforecast.data.tables.value_columns import free_columns, gather, with_inputs
from stforecast.data.time.timing import expected_interval, spell_interval
from stforecast.errors import InputError
from stforecast.io.spelling import shown
from stforecast.io.table import Table, lower_text, matches

DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-3]\d)(?!\d)")


def read(table: Table, request: Request) -> Readings | None:
    if (expected_interval(request) or DAY / 2) >= DAY or not (clocks := clock_columns(table, request)):
        return None
    if request.columns(table.source, table.names, "--value-column"):  # such as the daily total
        return None
    stamps, free = row_times(table, request)
    if any(map(DATE.search, table.names)) and not table.holding("time"):  # "Site / Date: 2024-03-01"
        stamps, free = None, free_columns(table, [], request)
    if stamps is None and not clocks.certain:
        return None
    days = _one_day(table, request) if stamps is None else lower_text(stamps)
    days = pc.replace_substring_regex(days, MIDNIGHT.removesuffix("$") + r" ?(?:z|utc|[-+][\d:]+)?$", "")
    if matches(days, r":|^\d{9}").any():  # the rows have their own times of day
        return None
    first, last = (shown(table.names[i]) for i in (clocks.columns[0], clocks.columns[-1]))
    repeated = request.once("days repeat", lambda: 4 * len(days.unique()) <= 3 * len(days))
    if not (clocks.certain or expected_interval(request) or repeated):
        if _jagged(read_numbers(table, clocks.columns, request.options.decimal, settled=request.settled)):
            request.notes.append(
                f"Took {first} to {last} for sensors, since they show no daily pattern (--freq)."
            )
            return None
        raise InputError(
            f"{table.source}: the columns {first} to {last} may be times of day or sensors. Give --freq "
            f"{spell_interval(DAY / len(clocks.columns))} for times of day, or --freq 1d for sensors."
        )
    request.notes.append(f"Took the columns {first} to {last} for times of day, each dated by its start.")

    places, names, _ = with_inputs(table.source, table.names, clocks.columns[:1], request)
    values = gather(table, [[column, *places[1:]] for column in clocks.columns], request)
    readings = Readings(table.source, values, ["value"], ["value", *names[1:]], table.row_names(), days)
    others = [i for i in free if i not in clocks.columns and i not in places]
    if ids := sensor_columns(table, days, others, request, beside_readings=False):
        readings = with_sensors(readings, table, ids, request)
    assert readings.stamps is not None
    rows, steps = np.divmod(np.arange(len(readings.values) * len(clocks.columns)), len(clocks.columns))
    times = joined([readings.stamps.take(rows), spell_clocks(clocks.seconds).take(steps)], " ")
    return readings.melted(times).so_far(request)


def _jagged(days: np.ndarray) -> bool:
    """Over a week or more, the mean of one time of day is close to that of the next. A sensor's is not."""
    means = pd.DataFrame(days).mean()
    return len(days) >= 7 and means.diff().var() > means.var()


def _one_day(table: Table, request: Request) -> pa.Array:
    """A file for each day has its date in a heading or in its name."""
    file = re.split(r"[/\\]", table.source)[-1]
    if not (
        found := next(filter(None, map(DATE.search, [*table.names, file, request.options.start or ""])), None)
    ):
        raise InputError(
            f"{table.source}: its columns are times of day, but no column holds the date. Name it with "
            "--time-column, or if all rows are of one day, give that day to --start."
        )
    return pa.repeat(pa.scalar("-".join(found.groups()), pa.large_string()), len(table.rows))
