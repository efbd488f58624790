"""A row for each time and sensor."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from stforecast.data.tables import headings
from stforecast.data.tables.readings import Readings, Request
from stforecast.data.tables.sensor_columns import sensor_columns, sensor_ids
from stforecast.data.tables.time_columns import row_times
from stforecast.data.tables.value_columns import as_channels, named_targets, without_helpers
from stforecast.errors import InputError, warn
from stforecast.io.spelling import id_key, listed, shown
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
    codes, sensors = sensor_ids(table, ids)
    _warn_of_twins(table.source, sensors)
    targets = _targets(table, [i for i in free if i not in ids], codes, request)
    readings = replace(as_channels(table, targets, stamps, request), sensors=sensors, codes=codes)
    return readings.without(codes < 0, f"no sensor id in {shown(table.names[ids[0]])}. Fill it in.")


def _warn_of_twins(source: str, sensors: list[str]) -> None:
    """Ids are kept as typed, so a slip of the keyboard makes another sensor."""
    alike = Counter(map(id_key, sensors))
    if twins := sorted((sensor for sensor in sensors if alike[id_key(sensor)] > 1), key=id_key):
        warn(f"{source}: {listed(twins, 4)} look alike, and count as different sensors.")


def _targets(table: Table, free: list[int], codes: np.ndarray, request: Request) -> list[int]:
    generic = [i for i in table.named(GENERIC_VALUE) if i in free]
    # Another quantity must not stand in for the one that a run forecasts.
    if targets := named_targets(table.source, table.names, request, lapses=bool(generic)):
        return targets
    inputs = request.columns(table.source, table.names, "--input-columns")
    free = [i for i in without_helpers(table, free, request) if table.names[i] and i not in inputs]
    generic = [i for i in generic if i in free]

    def varies(column: int) -> bool:
        """Coordinates and lane counts are numbers too, but each sensor has one."""
        cells = table.text(column).dictionary_encode().indices.fill_null(-1).to_numpy()
        owners, cells = codes[cells >= 0], cells[cells >= 0]
        return len(pd.unique(owners * len(codes) + cells)) > len(pd.unique(owners))

    numbers = [
        i for i in free if table.kind(i) == "number" and not headings.ID.fullmatch(table.plain_names[i])
    ]
    choices = generic or (list(filter(varies, numbers)) if len(numbers) > 1 else []) or numbers or free
    if len(choices) != 1:
        found = listed([table.names[i] for i in choices], 15)
        found = f"the readings could be any of {found}" if choices else "no column holds readings"
        raise InputError(f"{table.source}: {found}. Name the one to forecast with --value-column.")
    if len(free) > 1:
        request.notes.append(f"Took the readings from {shown(table.names[choices[0]])} (--value-column).")
    return choices
