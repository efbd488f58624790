"""A row for each time and sensor."""

from dataclasses import replace
from functools import cache

import pandas as pd
import pyarrow as pa

from stforecast.data.tables import headings
from stforecast.data.tables.measures import likely_target, measure_of, reading_columns, side_of
from stforecast.data.tables.readings import Readings, Request
from stforecast.data.tables.sensor_columns import sensor_columns, sensor_ids, with_sensors
from stforecast.data.tables.time_columns import row_times
from stforecast.data.tables.value_columns import gather, named_targets, with_inputs
from stforecast.errors import InputError
from stforecast.io.spelling import listed, shown
from stforecast.io.table import Table

GENERIC_VALUE = "value|values|y|reading|target"


def read(table: Table, request: Request) -> Readings | None:
    return by_sensor(table, *row_times(table, request), request)


def by_sensor(table: Table, stamps: pa.Array | None, free: list[int], request: Request) -> Readings | None:
    """None if none of the `free` columns, those that hold no time, names the sensors."""
    if not (ids := sensor_columns(table, stamps, free, request)):
        return None
    if stamps is None:
        raise InputError(f"{table.source}: no column holds dates and times. Name it with --time-column.")
    free = [i for i in free if i not in ids]
    # Another quantity must not stand in for the one that a run forecasts.
    targets = named_targets(table.source, table.names, request, lapses=bool(table.named(GENERIC_VALUE)))
    sides = [] if targets else _unnamed_target(table, free, ids, request)
    places, channels, count = with_inputs(table.source, table.names, targets or sides[:1], request)
    values = gather(table, [places, *([side, *places[1:]] for side in sides[1:])], request)
    readings = Readings(table.source, values, [], channels, table.row_names(), stamps, targets=count)
    readings = with_sensors(readings, table, ids, request)
    if len(sides) < 2:
        return readings
    sensors = [f"{sensor}+{table.names[side]}" for sensor in readings.sensors for side in sides]
    measure = measure_of(table.names[sides[0]])
    return replace(readings.melted(), sensors=sensors, channels=[measure or "value", *channels[1:]])


def _unnamed_target(table: Table, free: list[int], ids: list[int], request: Request) -> list[int]:
    """The column of readings, or one for each direction or lane. Each piece of a file adds evidence."""
    inputs = request.columns(table.source, table.names, "--input-columns")
    free = reading_columns(table, [i for i in free if table.names[i] and i not in inputs], request)
    generic = [i for i in table.named(GENERIC_VALUE) if i in free]

    codes = cache(lambda: sensor_ids(table, ids)[0])

    def varies(column: int) -> bool:
        """Coordinates and lane counts are numbers too, but each sensor has one."""
        cells = table.text(column).dictionary_encode().indices.fill_null(-1).to_numpy()
        owners, cells = codes()[cells >= 0], cells[cells >= 0]
        return len(pd.unique(owners * len(table.rows) + cells)) > len(pd.unique(owners))

    named = [i for i in free if not headings.ID.fullmatch(table.plain_names[i])]
    numbers = sorted(request.with_earlier("numbers", (i for i in named if table.kind(i) == "number")))
    measured = {side_of(table.names[i]) for i in numbers}
    if sided := len(numbers) > 1 and len(measured) == 1 and None not in measured:
        choices = numbers
    elif generic or len(numbers) < 2:
        choices = generic or numbers or free
    else:
        unproven = set(numbers).difference(request.with_earlier("varying", ()))
        choices = sorted(request.with_earlier("varying", filter(varies, unproven))) or numbers
    if not choices:
        raise InputError(f"{table.source}: no column holds readings. Export it with them.")
    earlier = request.once("targets", lambda: choices)
    names = [table.names[i] for i in sorted({*earlier, *choices})]
    if choices != earlier or (len(names) > 1 and not sided):
        raise InputError(
            f"{table.source}: the readings could be any of {listed(names, 15)}. "
            f"Name the one to forecast, as in --value-column {likely_target(names[:100])}."
        )
    if sided:
        request.notes.append(f"Took {listed(names)} for sensors at each site.")
    elif len(free) > 1:
        request.notes.append(f"Took the readings from {shown(table.names[choices[0]])} (--value-column).")
    return choices
