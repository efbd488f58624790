"""A row for each time and sensor."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from stforecast.data.tables import headings
from stforecast.data.tables.measures import likely_target, reading_columns, side_of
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
    sides = [] if targets else _unnamed_target(table, free, sensor_ids(table, ids)[0], request)
    places, channels, count = with_inputs(table.source, table.names, targets or sides[:1], request)
    values = gather(table, [places, *([side, *places[1:]] for side in sides[1:])], request)
    readings = Readings(table.source, values, [], channels, table.row_names(), stamps, targets=count)
    readings = with_sensors(readings, table, ids)
    if len(sides) < 2:
        return readings
    sensors = [f"{sensor}+{table.names[side]}" for sensor in readings.sensors for side in sides]
    return replace(readings.melted(), sensors=sensors, channels=["value", *channels[1:]])


def _unnamed_target(table: Table, free: list[int], codes: np.ndarray, request: Request) -> list[int]:
    """The column of readings, or one for each direction or lane."""
    inputs = request.columns(table.source, table.names, "--input-columns")
    free = reading_columns(table, [i for i in free if table.names[i] and i not in inputs], request)
    generic = [i for i in table.named(GENERIC_VALUE) if i in free]

    def varies(column: int) -> bool:
        """Coordinates and lane counts are numbers too, but each sensor has one."""
        cells = table.text(column).dictionary_encode().indices.fill_null(-1).to_numpy()
        owners, cells = codes[cells >= 0], cells[cells >= 0]
        return len(pd.unique(owners * len(codes) + cells)) > len(pd.unique(owners))

    numbers = [
        i for i in free if table.kind(i) == "number" and not headings.ID.fullmatch(table.plain_names[i])
    ]
    measured = {side_of(table.names[i]) for i in numbers}
    if len(numbers) > 1 and len(measured) == 1 and None not in measured:
        request.notes.append(f"Took {listed([table.names[i] for i in numbers])} for sensors at each site.")
        return numbers
    choices = generic or (list(filter(varies, numbers)) if len(numbers) > 1 else []) or numbers or free
    if not (names := [table.names[i] for i in choices]):
        raise InputError(f"{table.source}: no column holds readings. Export it with them.")
    if len(names) > 1:
        raise InputError(
            f"{table.source}: the readings could be any of {listed(names, 15)}. "
            f"Name the one to forecast, as in --value-column {likely_target(names[:100])}."
        )
    if len(free) > 1:
        request.notes.append(f"Took the readings from {shown(table.names[choices[0]])} (--value-column).")
    return choices
