"""From a source of readings to one validated series."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from stforecast.data import catalogue
from stforecast.data.assembly import to_series
from stforecast.data.files import read_path
from stforecast.data.health.raw import RawScreen
from stforecast.data.large.reading import is_large, read_large
from stforecast.data.options import ReadOptions
from stforecast.data.series import Series
from stforecast.data.tables.layouts import from_table
from stforecast.data.tables.layouts.array import from_array
from stforecast.data.tables.readings import Readings, Request, check_ids
from stforecast.data.time.feed import Feed
from stforecast.data.tsl import is_tsl_dataset, tsl_frame, tsl_name
from stforecast.errors import InputError
from stforecast.io.spelling import counted
from stforecast.io.table import Array, from_frame

DEFAULTS = ReadOptions()


def read_series(
    source: Any,
    options: ReadOptions = DEFAULTS,
    *,
    freq: pd.Timedelta | None = None,
    feed: Feed | None = None,
    sensors: Sequence[str] = (),
    screen: RawScreen | None = None,
) -> Series:
    """Read a file, a folder, a catalogue name, a DataFrame or a tsl dataset.

    `freq` is the interval of the trained run that the readings are for. With it, a single row or rows with
    gaps can be placed, and columns that `options` name for the training data need not be there.
    The run's `sensors` settle how these are named, and its `screen` what is no reading. A `feed` mends the
    rows that a forecast is to follow.
    """
    request = Request(options, freq, feed=feed, run_sensors=sensors, run_screen=screen)
    if isinstance(source, pd.Series):
        source = source.to_frame("value" if source.name is None else source.name)
    if isinstance(source, pd.DataFrame):
        return _series(from_table(from_frame(source, "the DataFrame"), request), request)
    if is_tsl_dataset(source):
        if source.mask is not None:
            request.options = _defaulted(options, zeros="real")
        return _series(from_table(from_frame(tsl_frame(source), tsl_name(source)), request), request)
    if entry := catalogue.entry_of(source):
        return _published(entry, request)
    if hasattr(source, "__array__"):
        return _series(from_array(Array("the array", source.__array__()), request), request)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"cannot read readings from a {type(source).__name__}. Give a path, a DataFrame or a tsl dataset."
        )
    path = Path(source).expanduser()
    if not os.path.lexists(path):
        catalogue.refuse_near_miss(str(source))
    series = read_large(path, request) if is_large(path) else to_series(read_path(path, request), request)
    return _told_of_zeros(series, options)


def _defaulted(options: ReadOptions, **defaults: str | None) -> ReadOptions:
    return options.model_copy(update={key: getattr(options, key) or value for key, value in defaults.items()})


def _published(entry: catalogue.Entry, request: Request) -> Series:
    request.options = _defaulted(request.options, zeros="missing", start=entry.start, freq="5min")
    readings = read_path(catalogue.obtain(entry, entry.readings), request)
    if entry.ids:
        path = catalogue.obtain(entry, entry.ids)
        check_ids(str(path), ids := path.read_text("utf-8-sig", "replace").split(), len(readings.sensors))
        readings = replace(readings, sensors=ids)
    return replace(_series(readings, request, entry.close_gaps), split=entry.split)


def _series(readings: Readings, request: Request, close_gaps: bool = False) -> Series:
    return _told_of_zeros(to_series(readings, request, close_gaps), request.options)


def _told_of_zeros(series: Series, options: ReadOptions) -> Series:
    if not (found := series.zeros_found).count or options.zeros:
        return series
    zeros = counted(found.count, "zero")
    if series.zeros[0] == "missing":
        note = f"Took {zeros} as missing; --zeros real keeps them as readings."
    else:
        note = f"Took {zeros} as readings, as those of a count are; --zeros missing leaves them out."
    return replace(series, notes=(*series.notes, note))
