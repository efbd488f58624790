"""Rows onto their grid: repeats merged, gaps left missing, and several rows to a step averaged."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stforecast.data.tables.readings import CHUNK, Readings, Request
from stforecast.data.time.grid import Grid
from stforecast.errors import InputError
from stforecast.io.spelling import counted, shown


def _groups(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows sorted by key, and where each key starts among them."""
    order = np.argsort(keys, kind="stable")
    return order, np.flatnonzero(np.r_[True, np.diff(keys[order]) != 0])


def _columns(values: np.ndarray, rows: int) -> list[slice]:
    size = max(CHUNK // rows, 1)
    return [slice(first, first + size) for first in range(0, values.shape[1], size)]


def merge_repeats(
    readings: Readings, times: pd.DatetimeIndex, grid: Grid, request: Request
) -> tuple[Readings, Grid]:
    """One row for each time and sensor. Repeats may fill each other's empty cells, but must not disagree."""
    moments = grid.moments if grid.moments is grid.slots else pd.factorize(grid.moments)[0]
    keys = moments * len(readings.sensors) + readings.tracks
    order, starts = _groups(keys)
    if len(starts) == len(keys):
        return readings, grid

    values, sizes = readings.values, np.diff(starts, append=len(keys))
    rows = order[np.repeat(sizes > 1, sizes)]
    sizes = sizes[sizes > 1]
    bounds = np.cumsum(sizes) - sizes
    conflicts = []
    for columns in _columns(values, len(rows)):
        part = values[rows, columns]
        low, high = np.fmin.reduceat(part, bounds), np.fmax.reduceat(part, bounds)
        if (differ := low < high).any():
            group, column, channel = map(int, np.unravel_index(differ.argmax(), differ.shape))
            conflicts.append((group, columns.start + column, channel))
        else:
            values[rows[bounds], columns] = low
    if conflicts:
        group, column, channel = min(conflicts)
        raise _conflict(readings, times, rows[bounds[group] :][: sizes[group]], column, channel)

    request.notes.append(f"Dropped {counted(len(keys) - len(starts), 'repeated row')}.")
    kept = np.sort(order[starts])
    return readings.take(kept), replace(grid, slots=grid.slots[kept], moments=grid.moments[kept])


def _conflict(
    readings: Readings, times: pd.DatetimeIndex, rows: np.ndarray, column: int, channel: int
) -> InputError:
    cells = readings.values[:, column, channel]
    rows = rows[~np.isnan(cells[rows])]
    first, second = int(rows[0]), int(rows[np.argmax(cells[rows] != cells[rows[0]])])
    time = times[first]
    if time.tz is None and time.hour <= 3 and time.day_of_week == 6 and time.month in (4, 10, 11):
        hint = "If the clocks went back that night, give --timezone."
    elif times.is_normalized:
        hint = "If another column holds the time of day, give --time-column DATE+TIME."
    elif readings.codes is None:
        hint = "If each row is one sensor's, name the column of ids with --sensor-column."
    else:
        hint = "If two columns name a sensor together, give --sensor-column FIRST+SECOND."
    earlier = readings.where(first).removeprefix(readings.source + ", ")
    return InputError(
        f"{readings.where(second)}: sensor {shown(readings.sensor(first, column))} reads {cells[second]!s} "
        f"at {time}, but {cells[first]!s} in {earlier}. Remove one of the two. {hint}"
    )


def place(readings: Readings, grid: Grid) -> np.ndarray:
    """float32 [time, sensor, channel]. A table that is already on its grid is not copied."""
    values, steps = readings.values, len(grid.index)
    if readings.codes is None and np.array_equal(grid.slots, np.arange(steps)):
        return values
    placed = np.full((steps, len(readings.sensors), values.shape[2]), np.nan, np.float32)
    keys = grid.slots if readings.codes is None else grid.slots * len(readings.sensors) + readings.codes
    target = placed.reshape(-1, *values.shape[1:])
    order, starts = _groups(keys)
    if len(starts) == len(keys):
        target[keys] = values
        return placed
    for columns in _columns(values, len(values)):
        part = values[order, columns]
        total = np.add.reduceat(np.nan_to_num(part), starts, dtype=np.float64)
        count = np.add.reduceat(~np.isnan(part), starts, dtype=np.int64)
        target[keys[order[starts]], columns] = np.where(count > 0, total / np.maximum(count, 1), np.nan)
    return placed
