"""Wide tables, long tables and arrays, as readings."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stforecast.data.tables import headings
from stforecast.data.tables.numbers import read_numbers
from stforecast.data.tables.readings import Readings, Request, no_column
from stforecast.data.tables.roles import flagged, sensor_columns, stamps_of, step_column, time_columns
from stforecast.errors import InputError, InputWarning
from stforecast.io.arrays import as_numbers
from stforecast.io.limits import check_memory, check_sensors, check_shape
from stforecast.io.spelling import counted, id_key, kind_of, listed, plain, shown
from stforecast.io.table import Array, Table, lower_text

GENERIC_VALUE = "value|values|y|reading|target"


def from_table(table: Table, request: Request) -> Readings:
    if not len(table.rows):
        raise InputError(f"{table.source}: it has no rows of readings. Export it again.")
    if len(table.names) > 2 and all(map(_is_time, table.names[-2:])):
        raise InputError(
            f"{table.source}: its columns are times, such as {shown(table.names[-1])}. "
            "Give each time a row: transpose the table, or make it long (time, sensor, value)."
        )
    times = time_columns(table, request)
    if not times and (step := step_column(table)) is not None:
        steps = lower_text(table.column(step)).cast(pa.int64())
        free = [i for i in range(len(table.names)) if i != step]
        ids = sensor_columns(table, steps, free, request)
        if not ids:
            raise InputError(
                f"{table.source}: its steps repeat. Name the column of ids with --sensor-column."
            )
        return replace(
            _long(table, steps, ids, [i for i in free if i not in ids], request), counts_steps=True
        )
    stamps = stamps_of(table, times) if times else None
    free = [i for i in range(len(table.names)) if i not in times]
    if ids := sensor_columns(table, stamps, free, request):
        return _long(table, stamps, ids, [i for i in free if i not in ids], request)
    return _wide(table, stamps, free, request)


def _is_time(name: str) -> bool:
    """An id such as 1-2-3 could be a date too."""
    return kind_of(name) in ("time", "clock") and bool(re.search(r"\d{4}|\d[:h]\d|m$", name))


def _filled(table: Table, column: int) -> pa.Array:
    return lower_text(table.column(column)).drop_null()


def _counts_rows(table: Table, column: int) -> bool:
    cells = _filled(table, column)
    whole = pc.all(pc.match_substring_regex(cells, r"^\d+(?:\.0)?$")).as_py()
    return bool(whole) and len(cells) == len(table.rows)


def _without_helpers(table: Table, free: list[int], request: Request) -> list[int]:
    """Without the row numbers, totals and calendar fields that a spreadsheet gathers."""
    counters = [i for i in table.named(headings.COUNTER) if table.names[i] or i < 2] + table.named(
        headings.TIME
    )
    counters = [i for i in counters if i in free and _counts_rows(table, i)]
    counters = [i for i in counters if len(table.column(i).unique()) == len(table.rows) or not table.names[i]]
    helpers = set(counters + table.named(headings.CALENDAR) + table.named(headings.TOTAL)).intersection(free)
    kept = [i for i in free if i not in helpers]
    if not any(table.kind(i) in ("number", "empty") for i in kept):  # a lone "total" is the reading
        return [i for i in free if i not in counters or table.names[i]]
    if names := [table.names[i] for i in sorted(helpers) if table.names[i]]:
        request.notes.append(f"Left out {listed(names)}: not readings.")
    return kept


def _wide(table: Table, stamps: pa.Array | None, free: list[int], request: Request) -> Readings:
    options = request.options
    if not table.channels and (target := flagged(table, "--value-column", options.value_column, request)):
        values = _gather(table, [[target[0], *_inputs(table, request)]], request)  # one sensor's channels
        channels = [table.names[target[0]], *options.input_columns]
        return Readings(table.source, values, channels[:1], channels, table.row_names(), stamps)

    columns = _sensor_readings(table, _without_helpers(table, free, request), stamps is not None)
    levels = table.channels or ["value"] * len(table.names)
    keys = [(table.names[i], levels[i]) for i in columns]
    place = dict(zip(keys, columns, strict=True))
    if len(place) < len(keys):
        refuse_repeated_ids(table.source, [key[0] for key, n in Counter(keys).items() if n > 1] * 2)
    sensors = list(dict.fromkeys(sensor for sensor, _ in keys))
    names = list(dict.fromkeys(channel for _, channel in keys))
    if len(names) > 1 and options.value_column is None and not names[0].isdigit():
        raise InputError(f"{table.source}: it has the channels {listed(names)}. Choose with --value-column.")
    picked, channels = _channels(table.source, names, request)
    check_sensors(table.source, len(sensors))
    grid = [[None if c is None else place.get((sensor, names[c])) for c in picked] for sensor in sensors]
    if not table.headed:
        sensors = [str(i) for i in range(len(sensors))]
        request.notes.append("There is no header, so the sensors are numbered from 0 (--header).")
    elif stamps is None and table.block is None and sensors[0].isdigit():
        request.notes.append("Took the first row for sensor ids (--header).")
    readings = Readings(
        table.source, _gather(table, grid, request), sensors, channels, table.row_names(), stamps
    )
    return (
        readings if stamps is not None or not len(table.blank_rows) else _with_gaps(readings, table, request)
    )


def _with_gaps(readings: Readings, table: Table, request: Request) -> Readings:
    """Without times, dropping a row of empty cells would move every later reading one step."""
    places = np.searchsorted(table.rows, table.blank_rows)
    where = replace(table, rows=np.insert(table.rows, places, table.blank_rows)).row_names()
    request.notes.append(f"Took {counted(len(places), 'row')} of empty cells for missing steps.")
    values = np.insert(readings.values, places, np.nan, axis=0)
    return replace(readings, values=values, where=where)


def _sensor_readings(table: Table, free: list[int], timed: bool) -> list[int]:
    columns, words = [], []
    for i in free:
        kind = table.kind(i)
        if not table.names[i] and kind in ("number", "empty"):
            if len(cells := _filled(table, i)):
                raise InputError(
                    f"{table.source}: column {i + 1} holds {shown(cells[0])} but has no name. "
                    "Give it its sensor's id in the header, or remove it."
                )
        elif kind in ("number", "empty"):
            columns.append(i)
        elif kind == "text" and pc.any(pc.match_substring_regex(_filled(table, i), r"^[-+]?\.?\d")).as_py():
            columns.append(i)  # readings among words: parsing names the first word
        elif not timed or kind == "text":  # the end of each interval, say, needs no warning
            words.append(table.names[i])
    if not columns:
        raise InputError(
            f"{table.source}: no column holds readings; it has {listed(table.names)}. "
            "Give a table with a column of times and a column of numbers for each sensor."
            + (" If its cells were not split, give --separator." if table.separator and len(free) < 3 else "")
        )
    if words:
        warnings.warn(f"{table.source}: left out {listed(words)}: no numbers there.", InputWarning, 2)
    return columns


def _long(
    table: Table, stamps: pa.Array | None, ids: list[int], free: list[int], request: Request
) -> Readings:
    if stamps is None:
        raise InputError(f"{table.source}: no column holds dates and times. Name it with --time-column.")
    codes, sensors = table.labels(ids[0])
    for column in ids[1:]:
        more, names = table.labels(column)
        codes, pairs = pd.factorize(codes * len(names) + more)
        sensors = [f"{sensors[pair // len(names)]}+{names[pair % len(names)]}" for pair in pairs]
    check_sensors(table.source, len(sensors))
    _warn_of_twins(table.source, sensors)

    inputs = _inputs(table, request)
    target = _target(table, [i for i in free if i not in inputs], codes, request)
    values = _gather(table, [[target, *inputs]], request)
    channels = [table.names[target], *request.options.input_columns]
    # Sorted, so that shuffling the rows changes nothing. Numbers sort as numbers.
    order = sorted(
        (i for i, sensor in enumerate(sensors) if sensor),
        key=lambda i: (len(sensors[i]) if sensors[i].isdigit() else np.inf, sensors[i]),
    )
    rank = np.full(len(sensors), -1)
    rank[order] = np.arange(len(order))
    codes = rank[codes]
    readings = Readings(
        table.source, values, [sensors[i] for i in order], channels, table.row_names(), stamps, codes
    )
    if (nameless := codes < 0).any():
        if (lost := nameless & ~np.isnan(values).all(axis=(1, 2))).any() or nameless.all():
            raise InputError(f"{table.where(int(lost.argmax()), ids[0])}: no sensor id. Fill it in.")
        return readings.take(np.flatnonzero(~nameless))
    return readings


def _warn_of_twins(source: str, sensors: list[str]) -> None:
    """Ids are kept as typed, so a slip of the keyboard makes another sensor."""
    alike = Counter(map(id_key, sensors))
    if twins := sorted((sensor for sensor in sensors if alike[id_key(sensor)] > 1), key=id_key):
        warnings.warn(
            f"{source}: {listed(twins, 4)} look alike, and count as different sensors.", InputWarning, 2
        )


def _target(table: Table, free: list[int], codes: np.ndarray, request: Request) -> int:
    wanted = request.options.value_column
    if columns := flagged(table, "--value-column", wanted, request):
        return columns[0]
    free = [i for i in _without_helpers(table, free, request) if table.names[i]]
    generic = [i for i in table.named(GENERIC_VALUE) if i in free]
    if wanted and not generic:  # another quantity must not stand in for the one that a run forecasts
        raise no_column(table.source, "--value-column", wanted, table.names)

    def varies(column: int) -> bool:
        """Coordinates and lane counts are numbers too, but each sensor has one."""
        cells = lower_text(table.column(column)).dictionary_encode().indices.fill_null(-1).to_numpy()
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
    return choices[0]


def _inputs(table: Table, request: Request) -> list[int | None]:
    found = [flagged(table, "--input-columns", name, request) for name in request.options.input_columns]
    return [columns[0] if columns else None for columns in found]


def _gather(table: Table, grid: Sequence[Sequence[int | None]], request: Request) -> np.ndarray:
    """float32 [row, sensor, channel] from the column of each sensor and channel; None gives NaN."""
    columns = [column for channels in grid for column in channels]
    check_memory(4 * len(table.rows) * len(columns), f"{table.source}: its {len(table.rows):,} rows")
    present = [column for column in columns if column is not None]
    values = read_numbers(table, present, request.options.decimal)
    if len(present) < len(columns):
        padded = np.full((len(values), len(columns)), np.nan, np.float32)
        padded[:, [column is not None for column in columns]] = values
        values = padded
    return values.reshape(len(values), len(grid), -1)


def _channels(source: str, names: list[str], request: Request) -> tuple[list[int | None], list[str]]:
    """The places and names of the target and the further inputs among `names`."""
    wanted, inputs = request.options.value_column, request.options.input_columns

    def find(flag: str, name: str) -> int | None:
        for i, other in enumerate(names):
            if plain(other) == plain(name):
                return i
        if flag == "--value-column" and len(names) > 1:
            raise no_column(source, flag, name, names)
        request.absent(source, flag, name, names)
        return None

    if wanted is None and len(names) > 1:
        request.notes.append(f"Took channel {names[0]} of {len(names)}; --value-column chooses another.")
    target = (wanted and find("--value-column", wanted)) or 0
    return [target, *(find("--input-columns", name) for name in inputs)], [names[target], *inputs]


def from_array(array: Array, request: Request) -> Readings:
    source, values = array.source, array.values
    if not isinstance(values, np.ndarray) or not 1 <= values.ndim <= 3 or not values.size:
        raise InputError(
            f"{source}: it holds {'an array' if isinstance(values, np.ndarray) else 'a sparse matrix'} of "
            f"shape {values.shape}. Readings are an array of [time, sensor] or [time, sensor, channel]."
        )
    values = as_numbers(source, values).reshape(*values.shape, *[1] * (3 - values.ndim))
    steps, count, depth = values.shape
    picked, channels = _channels(source, [str(i) for i in range(depth)], request)
    check_shape(source, steps, count, len(picked))
    sensors = array.ids or [str(i) for i in range(count)]
    if len(sensors) != count:
        raise InputError(f"{source}: it has {len(sensors):,} ids for {count:,} sensors. Save it again.")
    refuse_repeated_ids(source, sensors)
    chosen = np.empty((steps, count, len(picked)), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for channel, place in enumerate(picked):
            chosen[:, :, channel] = np.nan if place is None else values[:, :, place]
    return Readings(source, chosen, sensors, channels, lambda row: f"{source}, row {row + 1}", array.stamps)


def refuse_repeated_ids(source: str, ids: Sequence[str]) -> None:
    if len(set(ids)) < len(ids):
        repeated = next(sensor for sensor, count in Counter(ids).items() if count > 1)
        raise InputError(f"{source}: the sensor id {shown(repeated)} is repeated. Give each sensor its own.")
