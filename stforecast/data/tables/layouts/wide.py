"""A row for each time, and a column for each sensor."""

from collections import Counter
from dataclasses import replace

import numpy as np

from stforecast.data.tables.readings import Readings, Request, check_ids
from stforecast.data.tables.time_columns import row_times
from stforecast.data.tables.value_columns import (
    as_channels,
    gather,
    named_targets,
    pick_channels,
    without_helpers,
)
from stforecast.errors import InputError, warn
from stforecast.io.limits import check_sensors
from stforecast.io.spelling import counted, listed, shown
from stforecast.io.table import Table


def read(table: Table, request: Request) -> Readings:
    stamps, free = row_times(table, request)
    options = request.options
    if not table.channels and (targets := named_targets(table.source, table.names, request, lapses=True)):
        return as_channels(table, targets, stamps, request)

    columns = _sensor_readings(table, without_helpers(table, free, request), stamps is not None)
    levels = table.channels or ["value"] * len(table.names)
    keys = [(table.names[i], levels[i]) for i in columns]
    place = dict(zip(keys, columns, strict=True))
    if len(place) < len(keys):
        check_ids(table.source, [key[0] for key, n in Counter(keys).items() if n > 1] * 2)
    sensors = list(dict.fromkeys(sensor for sensor, _ in keys))
    names = list(dict.fromkeys(channel for _, channel in keys))
    if len(names) > 1 and options.value_column is None and not names[0].isdigit():
        raise InputError(f"{table.source}: it has the channels {listed(names)}. Choose with --value-column.")
    picked, channels, count = pick_channels(table.source, names, request)
    check_sensors(table.source, len(sensors))
    grid = [[None if c is None else place.get((sensor, names[c])) for c in picked] for sensor in sensors]
    if not table.headed:
        sensors = [str(i) for i in range(len(sensors))]
        request.notes.append("There is no header, so the sensors are numbered from 0 (--header).")
    elif stamps is None and not table.typed and sensors[0].isdigit():
        request.notes.append("Took the first row for sensor ids (--header).")
    values = gather(table, grid, request)
    readings = Readings(table.source, values, sensors, channels, table.row_names(), stamps, targets=count)
    return _with_gaps(readings, table, request) if stamps is None and len(table.blank_rows) else readings


def _with_gaps(readings: Readings, table: Table, request: Request) -> Readings:
    """Without times, dropping a row of empty cells would move every later reading one step."""
    places = np.searchsorted(table.rows, table.blank_rows)
    where = replace(table, rows=np.insert(table.rows, places, table.blank_rows)).row_names()
    request.notes.append(f"Took {counted(len(places), 'row')} of empty cells for missing steps.")
    values = np.insert(readings.values, places, np.nan, axis=0)
    return replace(readings, values=values, where=where)


def _sensor_readings(table: Table, free: list[int], timed: bool) -> list[int]:
    columns, words = [], []
    for i in [i for i in free if table.names[i] or table.text(i).null_count < len(table.rows)]:
        kind = table.kind(i)
        if not table.names[i] and kind == "number":
            raise InputError(
                f"{table.source}: column {i + 1} holds {shown(table.text(i).drop_null()[0])} "
                "but has no name. Give it its sensor's id in the header, or remove it."
            )
        if kind in ("number", "empty") or (kind == "text" and table.share(i, r"^[-+]?\.?\d")):
            columns.append(i)  # of readings among words, parsing names the first word
        elif not timed or kind == "text":  # the end of each interval, say, needs no warning
            words.append(table.names[i])
    if not columns:
        raise InputError(
            f"{table.source}: no column holds readings; it has {listed(table.names)}. "
            "Give a table with a column of times and a column of numbers for each sensor."
            + (" If its cells were not split, give --separator." if table.separator and len(free) < 3 else "")
        )
    if words:
        warn(f"{table.source}: left out {listed(words)}: no numbers there.")
    return columns
