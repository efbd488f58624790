"""The regular steps that the rows belong to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stforecast.data.intervals import parse_interval, spell_interval
from stforecast.data.series import DAY, HOUR, localise_grid
from stforecast.errors import InputError, warn
from stforecast.io.limits import check_shape
from stforecast.io.spelling import counted
from stforecast.notes import NoteKind, Notes
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.readings import Readings
from stforecast.reading.time.timing import row_interval

SECOND, MINUTE = 10**9, 60 * 10**9  # in ticks, which are nanoseconds
JITTER = 0.1  # of the interval: how far a logger's clock may be from its step
STRAYS = 3  # so few times, a month or more from all others, are taken for typing mistakes


@dataclass(frozen=True)
class Grid:
    index: pd.DatetimeIndex
    freq: pd.Timedelta
    slots: np.ndarray  # each row's step
    moments: np.ndarray  # equal for rows that repeat each other; finer than `slots` when resampling
    averages: bool  # several rows may belong to one step


def find_grid(
    readings: Readings,
    times: pd.DatetimeIndex,
    given: Given,
    notes: Notes,
    *,
    close_gaps: bool = False,
    on_disk: bool = False,
) -> Grid:
    """A series that is to lie `on_disk` need not fit in memory."""
    options, source = given.options, readings.source
    ticks, wall = times.asi8, times.tz_localize(None).asi8
    usual = usual_interval(ticks, readings.tracks)
    stated = row_interval(given)
    resample = parse_interval("--resample", options.resample)
    asked = resample or stated
    if given.run and asked != given.run.freq:
        raise _other_interval(source, asked, given.run.freq, given)
    freq = asked or usual
    if freq is None:
        raise InputError(
            f"{source}: all its rows have one time, {times[0]}, so it has no interval. "
            "Add rows, or name the right columns with --time-column."
        )
    step = freq.value
    _refuse_strays(readings, times, step)

    # Steps longer than an hour keep their local hour when the clocks change, unless the rows say otherwise.
    on_wall = times.tz is not None and freq > HOUR and bool(resample or not ((wall - wall[0]) % step).any())
    line = wall if on_wall else ticks
    if resample:
        if usual and usual * (1 - JITTER) > resample and given.run is None:
            raise InputError(
                f"{source}: its rows are {spell_interval(usual)} apart, so --resample "
                f"{spell_interval(resample)} would invent readings. Give a longer interval."
            )
        line = line - (line + (0 if on_wall else wall[ticks.argmin()] - ticks.min())) % step
        notes.add(
            NoteKind.RESAMPLED, f"Averaged the readings over each {spell_interval(freq)}, dated by its start."
        )
    elif ((line - line[0]) % step).any():
        line = _snap(readings, times, step, usual, given, notes)
    first = int(line.min())
    slots = (line - first) // step
    stride = int(np.gcd.reduce(slots))
    if stride > 1 and (given.run or not resample) and len(np.unique(slots)) > 3:
        raise _other_interval(source, freq * stride, freq, given)

    if close_gaps and not resample:
        steps, slots = np.unique(slots, return_inverse=True)
    else:
        check_shape(source, int(slots.max()) + 1, len(readings.sensors), len(readings.channels), not on_disk)
        _tell_of_gaps(readings, times, slots, given, notes)
        steps = np.arange(slots.max() + 1)
    index = pd.DatetimeIndex((first + steps * step).view("datetime64[ns]"))
    if times.tz is not None:
        index = localise_grid(index, times) if on_wall else index.tz_localize("UTC").tz_convert(times.tz)
    return Grid(index, freq, slots, ticks if resample else slots, averages=bool(resample))


def _mode(values: np.ndarray) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _rounded(ticks: np.ndarray, unit: int) -> np.ndarray:
    return (ticks + unit // 2) // unit * unit


def usual_interval(ticks: np.ndarray, tracks: np.ndarray) -> pd.Timedelta | None:
    """The usual time from one of a sensor's rows to its next."""
    order = np.lexsort((ticks, tracks))
    gaps = np.diff(ticks[order])[np.diff(tracks[order]) == 0]
    if not (gaps := gaps[gaps > 0]).size:
        gaps = np.diff(np.unique(ticks))
    if not gaps.size:
        return None
    least, step = int(gaps.min()), _mode(gaps)
    if not (gaps % least).any() and np.mean(gaps == least) >= 0.2:  # many rows are missing
        return pd.Timedelta(least)
    if np.mean(gaps % step == 0) < 0.9 and step >= 0.9 * SECOND:  # an unsteady clock
        typical = np.median(gaps)
        step = _mode(_rounded(gaps, MINUTE if typical >= 0.9 * MINUTE else SECOND)) or step
    return pd.Timedelta(step)


def _snap(
    readings: Readings,
    times: pd.DatetimeIndex,
    step: int,
    usual: pd.Timedelta | None,
    given: Given,
    notes: Notes,
) -> np.ndarray:
    ticks, freq = times.asi8, pd.Timedelta(step)
    phase = _mode(_rounded(ticks, MINUTE if step % MINUTE == 0 else min(step, SECOND)) % step)
    snapped = _rounded(ticks - phase, step) + phase
    moved = np.abs(snapped - ticks)
    if (off := moved > min(JITTER * step, HOUR.value // 2)).any():
        if usual and usual != freq:
            raise _other_interval(readings.source, usual, freq, given)
        row = int(off.argmax())
        raise InputError(
            f"{readings.where(row)}: {times[row]} falls between the steps of {spell_interval(freq)} that "
            f"other rows keep. Correct it, give a shorter --freq, or average with "
            f"--resample {spell_interval(freq)}."
            + (" If each row is one sensor's, give --sensor-column." if readings.codes is None else "")
        )
    count = np.count_nonzero(moved) if readings.stands_for is None else readings.stands_for[moved > 0].sum()
    notes.add(
        NoteKind.MOVED,
        f"Moved {counted(count, 'row')} to the nearest step, by at most {moved.max() / SECOND:g} s.",
    )
    return snapped


def _other_interval(source: str, found: pd.Timedelta, wanted: pd.Timedelta, given: Given) -> InputError:
    have, want = spell_interval(found), spell_interval(wanted)
    if given.run is not None:
        return InputError(
            f"{source}: its rows are {have} apart, and the run's {want}. Give readings every {want}."
        )
    remedy = f"Use --resample {want} to average them." if found < wanted else "Leave --freq out."
    return InputError(f"{source}: its rows are {have} apart, but --freq says {want}. {remedy}")


def _refuse_strays(readings: Readings, times: pd.DatetimeIndex, step: int) -> None:
    """One mistyped year must not make a grid of centuries."""
    distinct = np.unique(times.asi8)
    gaps = np.diff(distinct // SECOND)  # three centuries of nanoseconds overflow
    for gap in np.flatnonzero(gaps > max(27 * DAY.value, 50 * step) // SECOND):
        before, after = gap + 1, len(distinct) - gap - 1
        sparse = gaps.sum() > max(100 * len(distinct), 10**5) * (step / SECOND) and gaps[gap] == gaps.max()
        if sparse or (min(before, after) <= STRAYS < max(before, after)):
            stray, near = (gap, gap + 1) if before < after else (gap + 1, gap)
            row, other = (int(np.argmax(times.asi8 == distinct[i])) for i in (stray, near))
            raise InputError(
                f"{readings.where(row)}: {times[row]} is {gaps[gap] // 86_400:,} days from the other rows, "
                f"such as {times[other]}. Correct its date, or remove the row."
            )


def _tell_of_gaps(
    readings: Readings, times: pd.DatetimeIndex, slots: np.ndarray, given: Given, notes: Notes
) -> None:
    steps = int(slots.max()) + 1
    filled = np.unique(slots)
    if not (empty := steps - len(filled)):
        return
    jumps = np.diff(filled)
    last = times[int(np.argmax(slots == filled[jumps.argmax()]))]
    text = f"{empty:,} of {steps:,} steps have no row and count as missing; the longest gap follows {last}."
    if empty > steps / 2 and given.run is None:
        warn(f"{readings.source}: {text}")
    else:
        notes.add(NoteKind.GAPS, text)
