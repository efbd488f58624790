"""A row for each time, and a column for each sensor."""

import shlex
from dataclasses import replace

import numpy as np

from stforecast.data.tables.body import nameless
from stforecast.data.tables.measures import reading_columns, refuse_measures
from stforecast.data.tables.readings import NoReadings, Readings, Request, check_ids
from stforecast.data.tables.time_columns import row_times
from stforecast.data.tables.value_columns import Channels, gather, named_targets, pick_channels, with_inputs
from stforecast.errors import InputError, warn
from stforecast.io.limits import check_sensors
from stforecast.io.spelling import counted, listed
from stforecast.io.table import Table


def read(table: Table, request: Request) -> Readings:
    stamps, free = row_times(table, request)
    source, names = table.source, table.names
    if not table.channels and (targets := named_targets(source, names, request, lapses=True)):
        places, channels, count = with_inputs(source, names, targets, request)  # those of one sensor
        values = gather(table, [places], request)
        return Readings(source, values, channels[:1], channels, table.row_names(), stamps, targets=count)

    inputs = [] if table.channels else request.columns(source, names, "--input-columns")
    free = [i for i in free if i not in inputs]
    kept = reading_columns(table, free, request)
    for i in (i for i in kept if not names[i] and table.kind(i) == "number"):
        raise nameless(source, i, table.text(i).drop_null()[0])
    columns = request.once("sensor columns", lambda: _sensor_readings(table, kept, stamps is not None))
    if request.settled is not None:
        _check_as_before(table, kept, columns, request)
    check_sensors(source, len({names[i] for i in columns}))
    if table.channels:
        sensors, grid, (_, channels, count) = _by_channel(table, table.channels, columns, request)
    else:
        check_ids(source, sensors := [names[i] for i in columns])
        if not request.options.keep_columns:
            refuse_measures(source, sensors, left_out=len(free) - len(kept))
        (_, *shared), (_, *named), count = with_inputs(source, names, columns[:1], request)
        grid, channels = [[i, *shared] for i in columns], ["value", *named]
    if not table.headed:
        sensors = [str(i) for i in range(len(sensors))]
        request.notes.append("There is no header, so the sensors are numbered from 0 (--header).")
    elif stamps is None and not table.typed and sensors[0].isdigit():
        request.notes.append("Took the first row for sensor ids (--header).")
    values = gather(table, grid, request)
    readings = Readings(table.source, values, sensors, channels, table.row_names(), stamps, targets=count)
    return _with_gaps(readings, table, request) if stamps is None and len(table.blank_rows) else readings


def _by_channel(
    table: Table, levels: list[str], columns: list[int], request: Request
) -> tuple[list[str], list[list[int | None]], Channels]:
    """Under two rows of headings: the sensors, and the column of each one's chosen channels."""
    keys = [(table.names[i], levels[i]) for i in columns]
    check_ids(table.source, [" ".join(key) for key in keys])
    sensors, names = (list(dict.fromkeys(level)) for level in zip(*keys, strict=True))
    if len(names) > 1 and request.options.value_column is None and not names[0].isdigit():
        raise InputError(f"{table.source}: it has the channels {listed(names)}. Choose with --value-column.")
    place, channels = dict(zip(keys, columns, strict=True)), pick_channels(table.source, names, request)
    chosen = [None if c is None else names[c] for c in channels.places]
    return (
        sensors,
        [[None if name is None else place.get((sensor, name)) for name in chosen] for sensor in sensors],
        channels,
    )


def _with_gaps(readings: Readings, table: Table, request: Request) -> Readings:
    """Without times, dropping a row of empty cells would move every later reading one step."""
    places = np.searchsorted(table.rows, table.blank_rows)
    where = replace(table, rows=np.insert(table.rows, places, table.blank_rows)).row_names()
    count = len(request.with_earlier("blank rows", table.blank_rows.tolist()))
    request.notes.append(f"Took {counted(count, 'row')} of empty cells for missing steps.")
    values = np.insert(readings.values, places, np.nan, axis=0)
    return replace(readings, values=values, where=where)


def _holds_readings(table: Table, column: int) -> bool:
    """Of readings among words, parsing names the first word."""
    kind = table.kind(column)
    return kind in ("number", "empty") or (kind == "text" and table.share(column, r"^[-+]?\.?\d") > 0)


def _check_as_before(table: Table, free: list[int], sensors: list[int], request: Request) -> None:
    """A file's first piece has said which columns are sensors, and this one may show otherwise."""
    filled, taken = [i for i in free if table.names[i] and table.kind(i) != "empty"], set(sensors)
    read = set(request.with_earlier("with readings", (i for i in filled if _holds_readings(table, i))))
    for i in (i for i in filled if (i in read) != (i in taken)):
        found = "numbers after rows of nothing but words" if i in read else "words after empty rows"
        raise InputError(
            f"{table.where(0, i)}: from about here it has {found}. If it is a sensor, empty the cells "
            f"with words. Otherwise give --drop-columns {shlex.quote(table.names[i])}."
        )


def _sensor_readings(table: Table, free: list[int], timed: bool) -> list[int]:
    columns, words = [], []
    for i in [i for i in free if table.names[i] or table.text(i).null_count < len(table.rows)]:
        if _holds_readings(table, i):
            columns.append(i)
        elif not timed or table.kind(i) == "text":  # the end of each interval, say, needs no warning
            words.append(table.names[i])
    if not columns:
        raise (InputError if len(table.rows) > 1 else NoReadings)(
            f"{table.source}: no column holds readings; it has {listed(table.names)}. "
            "Give a table with a column of times and a column of numbers for each sensor."
            + (" If its cells were not split, give --separator." if table.separator and len(free) < 3 else "")
        )
    if words:
        warn(f"{table.source}: left out {listed(words)}: no numbers there.")
    return columns
