"""From a source of readings to one validated series."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from stforecast.data import catalogue
from stforecast.data.options import ReadOptions
from stforecast.data.quantities import measure_of_unit
from stforecast.data.series import Series
from stforecast.errors import InputError
from stforecast.io.spelling import counted
from stforecast.io.table import Array, as_pandas, from_frame
from stforecast.notes import Notes
from stforecast.reading.assembly import to_series
from stforecast.reading.files import read_path
from stforecast.reading.large.reading import is_large, read_large
from stforecast.reading.raw_screen import RawScreen
from stforecast.reading.second_look import second_look
from stforecast.reading.tables.given import Given, Trained
from stforecast.reading.tables.layouts.array import from_array
from stforecast.reading.tables.reader import from_table
from stforecast.reading.tables.readings import Readings, check_ids
from stforecast.reading.time.feed import Feed
from stforecast.reading.tsl import is_tsl_dataset, tsl_frame, tsl_name

DEFAULTS = ReadOptions()


def read_series(
    source: Any,
    options: ReadOptions = DEFAULTS,
    *,
    freq: pd.Timedelta | None = None,
    feed: Feed | None = None,
    sensors: Sequence[str] = (),
    screen: RawScreen | None = None,
    unit: str | None = None,
    accepted: bool = False,
) -> Series:
    """Read a file, a folder, a catalogue name, a DataFrame, an Arrow table or a tsl dataset.

    `freq` is the interval of the trained run that the readings are for. With it, a single row or rows with
    gaps can be placed, and columns that `options` name for the training data need not be there.
    The run's `sensors` settle how these are named, and its `screen` what is no reading. A `feed` mends the
    rows that a forecast is to follow. `unit` is `--unit`, which may say what is measured. A source that a
    run was trained on is `accepted`, and is not refused for columns that are in doubt.
    """
    stated = tuple(map(measure_of_unit, unit.split("+"))) if unit else ()
    run = None if freq is None else Trained(freq, tuple(sensors), screen)
    given = Given(options, run, accepted=accepted, stated=stated)
    if is_tsl_dataset(source) and source.mask is not None:
        given = given.with_options(zeros=options.zeros or "real")
    entry = catalogue.entry_of(source)
    if entry:
        given = given.with_options(
            zeros=options.zeros or entry.zeros,
            start=options.start or entry.start,
            freq=options.freq or entry.freq,
            header=options.header or entry.header,
        )
        series = _published(entry, given, feed)
    elif isinstance(source, str | os.PathLike):
        series = _from_path(source, given, feed)
    else:
        notes = Notes()
        series = to_series(_in_memory(source, given, notes), given, notes, feed)
    if given.run is None:
        series = second_look(series, given.options)
    return _told_of_zeros(series, given.options)


def _in_memory(source: Any, given: Given, notes: Notes) -> Readings:
    source = as_pandas(source)
    if isinstance(source, pd.Series):
        source = source.to_frame("value" if source.name is None else source.name)
    if isinstance(source, pd.DataFrame):
        return from_table(from_frame(source, "the DataFrame"), given, notes)
    if is_tsl_dataset(source):
        return from_table(from_frame(tsl_frame(source), tsl_name(source)), given, notes)
    if hasattr(source, "__array__"):
        return from_array(Array("the array", source.__array__()), given, notes)
    raise InputError(
        f"cannot read readings from a {type(source).__name__}. Give a path, a DataFrame or a tsl dataset."
    )


def _from_path(source: str | os.PathLike[str], given: Given, feed: Feed | None) -> Series:
    path = Path(source).expanduser()
    if not os.path.lexists(path):
        catalogue.refuse_near_miss(str(source))
    if not given.options.transpose and is_large(path):  # a piece must hold whole steps
        return read_large(path, given, feed)
    notes = Notes()
    return to_series(read_path(path, given, notes), given, notes, feed)


def _published(entry: catalogue.Dataset, given: Given, feed: Feed | None) -> Series:
    notes = Notes()
    readings = read_path(catalogue.obtain(entry, entry.readings), given, notes)
    if entry.ids:
        path = catalogue.obtain(entry, entry.ids)
        ids = path.read_text("utf-8-sig", "replace").split()
        check_ids(str(path), ids, len(readings.sensors))
        readings = replace(readings, sensors=ids)
    series = to_series(readings, given, notes, feed, entry.close_gaps)
    return replace(series, split=entry.split, unit=entry.unit)


def _told_of_zeros(series: Series, options: ReadOptions) -> Series:
    if not (found := series.zeros_found).count or options.zeros:
        return series
    zeros = counted(found.count, "zero")
    if series.zeros[0] == "missing":
        note = f"Took {zeros} as missing; --zeros real keeps them as readings."
    else:
        note = f"Took {zeros} as readings, as those of a count are; --zeros missing leaves them out."
    return replace(series, notes=(*series.notes, note))
