"""When each row was read: from its cell or from --start, in the road's local time."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from stforecast.data.intervals import parse_interval, spell_interval
from stforecast.errors import InputError
from stforecast.io.place import Place
from stforecast.io.spelling import counted, shown
from stforecast.notes import NoteKind, Notes
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.readings import Readings
from stforecast.reading.time.dates import YEARS, parse_times, read_times
from stforecast.reading.time.zones import is_utc, localise, parse_zone

COUNTED_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600}


def expected_interval(given: Given) -> pd.Timedelta | None:
    """Between the rows, where a flag or a run says it."""
    options = given.options
    trained = given.run.freq if given.run and not options.resample else None
    return parse_interval("--freq", options.freq) or trained


def row_interval(given: Given) -> pd.Timedelta | None:
    """That of --freq, or else the run's."""
    return parse_interval("--freq", given.options.freq) or (given.run.freq if given.run else None)


def parse_stamps(readings: Readings, given: Given, notes: Notes) -> tuple[Readings, pd.DatetimeIndex]:
    """Each row's time as it is written. Rows with neither a time nor a reading are dropped."""
    assert readings.stamps is not None
    if readings.date_order and not given.options.date_order:
        given = given.with_options(date_order=readings.date_order)
    times, order = read_times(readings.stamps, given.options, readings.where, notes)
    readings = replace(readings, date_order=order or readings.date_order)
    return readings.without(times.isna(), "it has no time. Fill it in, or remove the row."), times.dropna()


def date_rows(readings: Readings, given: Given, notes: Notes) -> tuple[Readings, pd.DatetimeIndex]:
    """Each row's time, on the road's clock."""
    options = given.options
    if readings.stamps is None:
        return readings, _count_from_start(readings, len(readings.values), given)
    if readings.counts_steps:
        steps = _in_steps(readings, given, notes)
        return readings, _count_from_start(readings, int(steps.max()) + 1, given)[steps]
    if options.start:
        notes.add(NoteKind.START, "Ignored --start: the rows have their own times.")
    readings, times = parse_stamps(readings, given, notes)

    by_heading = readings.in_utc and times.tz is None
    if by_heading:
        times = times.tz_localize("UTC")
    if options.timezone is None:
        if is_utc(times) and given.run is None:
            notes.add(NoteKind.ZONE, "The time of day is in UTC; --timezone gives the road's own zone.")
        return readings, times
    zone = parse_zone(options.timezone)
    if by_heading:
        notes.add(
            NoteKind.ZONE, f"Took the times for UTC, as their heading says, and converted them to {zone}."
        )
    if times.tz is not None:
        return readings, times.tz_convert(zone)
    if (local := localise(times, zone, readings.tracks)) is None:
        raise InputError(
            f"{readings.source}: an hour comes twice when the clocks go back, and the rows are in no order "
            "that tells which is which. Export them in order of time, or with UTC offsets."
        )
    why = (
        f"the clocks of {zone} skip its time. If the times are in UTC, name their column time_utc. "
        "Otherwise check --timezone, or leave it out."
    )
    return readings.without(local.isna(), why), local.dropna()


def _in_steps(readings: Readings, given: Given, notes: Notes) -> np.ndarray:
    """From 0. The rows' numbers count steps or, as a simulator's do, seconds."""
    assert readings.stamps is not None
    counts = readings.stamps.to_numpy()
    counts = counts - counts.min()
    freq, stride = row_interval(given), int(np.gcd.reduce(counts))
    unit: str | None = given.options.time_unit
    if freq is None or unit == "steps" or (unit is None and stride <= 1):
        return counts
    in_a_step = {name: freq.total_seconds() / seconds for name, seconds in COUNTED_UNITS.items()}
    fitting = [name for name, size in in_a_step.items() if stride == size]
    if given.run and not stride % in_a_step["seconds"]:  # a few rows may skip steps
        fitting.append("seconds")
    if unit is None and fitting:
        unit = fitting[0]
        notes.add(NoteKind.TIME_UNIT, f"Read the rows' numbers as {unit} (--time-unit).", [unit])
    if unit is None and given.run:  # a few rows of steps, with gaps
        return counts
    if unit not in in_a_step or stride % in_a_step[unit]:
        raise InputError(
            f"{readings.source}: its rows' numbers are {stride:,} apart, which is no step of "
            f"{spell_interval(freq)}. Check --freq, and give --time-unit seconds, minutes, hours or steps."
        )
    return np.round(counts / in_a_step[unit]).astype(np.int64)


def _count_from_start(readings: Readings, steps: int, given: Given) -> pd.DatetimeIndex:
    options, sensors = given.options, len(readings.sensors)
    freq = row_interval(given)
    if options.start is None or freq is None:
        lying = sensors > steps and not (options.transpose or readings.counts_steps)
        raise InputError(
            f"{readings.source}: found {steps:,} rows of {counted(sensors, 'sensor')}, but no dates and "
            "times. Give the first row's time and the interval, as in --start 2018-01-01T00:00 --freq 5min, "
            "or name a column with --time-column."
            + (" If its rows are sensors, add --transpose." if lying else "")
        )
    try:
        start = parse_times(pa.array([options.start]), options, lambda _: Place("--start"))[0]
    except InputError:
        start = pd.NaT
    if pd.isna(start):
        raise InputError(f"--start: {shown(options.start)} is no clear time. Give one like 2018-01-01T00:00.")
    if start.year + steps * freq.total_seconds() / (365 * 86_400) > YEARS[1]:
        raise InputError(f"{readings.source}: its {steps:,} rows would end after {YEARS[1]}. Check --freq.")
    if options.timezone:
        zone = parse_zone(options.timezone)
        start = start.tz_convert(zone) if start.tz else start.tz_localize(zone, True, "shift_forward")
    return pd.date_range(start, periods=steps, freq=freq, unit="ns")
