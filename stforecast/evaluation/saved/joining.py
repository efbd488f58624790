"""Finding, for each row of a table of forecasts, what its sensor then read."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stforecast.data.options import ReadOptions
from stforecast.data.sensor_index import SensorIndex
from stforecast.data.series import Series, ZeroRule
from stforecast.data.windows import row_chunks
from stforecast.errors import InputError
from stforecast.faults.screen import Screen
from stforecast.formatting import format_duration
from stforecast.io.spelling import counted, find_name, listed
from stforecast.reading.read import read_series

KEYS = ("timestamp", "sensor", "step")


def with_readings(
    source: str, frame: pd.DataFrame, data: Any, options: ReadOptions, unit: str | None, notes: list[str]
) -> tuple[pd.DataFrame, pd.Timedelta, dict[str, ZeroRule]]:
    """With the columns `target` and `last`, NaN where `data` has no sound reading.

    Also returns its interval, and the rule for the zeros of each channel.
    """
    if lacking := [key for key in KEYS if key not in frame]:
        raise InputError(f"{source}: it has no column '{lacking[0]}' to find its readings by. Add one.")
    names = [*frame["channel"].unique()] if "channel" in frame else []
    series = _read_channels(data, names, options, unit)
    if options.screen:
        series = Screen.fit(series).apply(series).series
    notes += series.notes
    if series.targets != max(len(names), 1):
        raise InputError(
            f"{series.source}: it gives {listed(series.channels)}, and {source} forecasts "
            f"{counted(max(len(names), 1), 'channel')}. Name the readings of each with --value-column."
        )
    by_name = {name: find_name(series.channels, name) for name in names}
    order = by_name if None not in by_name.values() else {name: at for at, name in enumerate(names)}
    channels = frame["channel"].map(order).to_numpy(int) if names else np.zeros(len(frame), int)
    rows, columns = _rows(source, frame, series), _columns(source, frame["sensor"], series, notes)
    if (outside := rows < 0).any():
        notes.append(f"{series.source} has no row for the time of {counted(outside.sum(), 'forecast')}.")
    found, before = ~outside & (columns >= 0), rows - frame["step"].to_numpy()
    last = _last_readings(series, before, columns, channels)
    zeros = {name: series.zeros[channel or 0] for name, channel in (order or {"": 0}).items()}
    return (
        frame.assign(
            target=np.where(found, series.values[rows, columns, channels], np.nan).astype(float),
            last=np.where(found, last, np.nan),
        ),
        series.freq,
        zeros,
    )


def _last_readings(series: Series, rows: np.ndarray, sensors: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """Of each sensor and channel, at or before its row."""
    last, carried = np.full(len(rows), np.nan), series.values[:0]
    order = np.argsort(rows)
    rising = rows[order]
    for part in row_chunks(series.values[: max(rows.max() + 1, 0)]):
        readings = np.concatenate([carried, series.values[part]])
        latest = pd.DataFrame(readings.reshape(len(readings), -1)).ffill().to_numpy().reshape(readings.shape)
        here, carried = order[slice(*rising.searchsorted([part.start, part.stop]))], latest[-1:]
        last[here] = latest[rows[here] - part.stop, sensors[here], channels[here]]
    return last


def _read_channels(data: Any, names: list[str], options: ReadOptions, unit: str | None) -> Series:
    read = partial(read_series, data, unit=unit)
    if not names or options.value_column is not None:
        return read(options)
    try:
        return read(ReadOptions.parse(options.model_dump() | {"value_column": tuple(names)}))
    except InputError:
        with suppress(InputError):  # a wide table does not name its one channel
            if len(names) == 1 and (series := read(options)).channels == ("value",):
                return series
        raise


def _rows(source: str, frame: pd.DataFrame, series: Series) -> np.ndarray:
    """-1 for a time that the series lacks."""
    zoned = isinstance(frame["timestamp"].dtype, pd.DatetimeTZDtype)
    if frame["timestamp"].dtype == object:  # files with different offsets
        frame, zoned = frame.assign(timestamp=pd.to_datetime(frame["timestamp"], utc=True)), True
    times, index = pd.DatetimeIndex(frame["timestamp"]), series.index
    if zoned != (index.tz is not None):
        if str(times.tz or index.tz) == "UTC":
            raise InputError(
                f"{source}: of its times and those of {series.source}, only one has a zone. Give --timezone."
            )
        times, index = times.tz_localize(None), index.tz_localize(None)
    steps, distinct = np.unique(frame["step"]), times.dropna().unique().sort_values()
    if min(len(steps), len(distinct)) > 1:
        interval = (distinct[1:] - distinct[:-1]).min() / np.diff(steps).min()
        if not 0.9 < interval / series.freq < 1.1 and (interval > series.freq or np.diff(steps).min() == 1):
            ours, theirs = (format_duration(each.total_seconds()) for each in (interval, series.freq))
            remedy = "Average those with --resample." if interval > series.freq else "Give readings as close."
            raise InputError(
                f"{source}: its steps are {ours} apart, and those of {series.source} {theirs}. {remedy}"
            )
    once = np.flatnonzero(~index.duplicated(keep=False))  # autumn repeats an hour of the wall clock
    rows = np.append(once, -1)[index[once].get_indexer(times)]
    if (rows < 0).all():
        raise InputError(
            f"{source}: it forecasts {times.min()} to {times.max()}, and {series.source} has none of those "
            f"times: it runs from {index[0]} to {index[-1]}. Give the readings that followed the forecast."
        )
    return rows


def _columns(source: str, sensors: pd.Series, series: Series, notes: list[str]) -> np.ndarray:
    """-1 for a sensor that the series lacks."""
    index = SensorIndex(series.sensors)
    found = {name: index.find(name) for name in sensors.unique()}
    if absent := [name for name, at in found.items() if at < 0]:
        if len(absent) == len(found):
            raise InputError(
                f"{source}: none of its sensors ({listed(absent, 3)}) is in {series.source} "
                f"({listed(series.sensors, 3)}). Give the readings of the same network."
            )
        notes.append(f"{series.source} lacks the sensors {listed(absent, 5)}.")
    return sensors.map(found).to_numpy(int)
