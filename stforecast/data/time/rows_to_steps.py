"""Rows onto their grid: repeats merged, gaps left missing, and several rows to a step averaged."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stforecast.data.tables.readings import Readings, Request, chunks
from stforecast.data.time.grid import Grid
from stforecast.errors import InputError
from stforecast.io.limits import check_memory
from stforecast.io.spelling import counted, shown


def merge_repeats(
    readings: Readings, times: pd.DatetimeIndex, grid: Grid, request: Request
) -> tuple[Readings, Grid]:
    """One row for each time and sensor. Repeats may fill each other's empty cells, but must not disagree."""
    moments = pd.factorize(grid.moments)[0] if grid.averages else grid.moments
    keys = pd.Index(moments * len(readings.sensors) + readings.tracks)
    if keys.is_unique:
        return readings, grid

    values, rows = readings.values, np.flatnonzero(keys.duplicated(keep=False))
    check_memory(3 * len(rows) * values[0].nbytes, f"{readings.source}: its repeated rows", "Remove them.")
    repeats = pd.DataFrame(values[rows].reshape(len(rows), -1), copy=False).groupby(keys[rows])
    low, high = (each.to_numpy().reshape(-1, *values.shape[1:]) for each in (repeats.min(), repeats.max()))
    groups = repeats.ngroup().to_numpy()
    if (differ := low < high).any():
        group, column, channel = map(int, np.unravel_index(differ.argmax(), differ.shape))
        raise _conflict(readings, times, rows[groups == group], column, channel)
    values[rows] = low[groups]

    kept = np.flatnonzero(~keys.duplicated())
    request.notes.append(f"Dropped {counted(len(keys) - len(kept), 'repeated row')}.")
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
    if not grid.averages:
        target[keys] = values
        return placed
    cells, target = values.reshape(len(values), -1), target.reshape(len(target), -1)
    for columns in chunks(cells.T):
        means = pd.DataFrame(cells[:, columns], dtype=np.float64).groupby(keys).mean()
        target[means.index, columns] = means
    return placed
