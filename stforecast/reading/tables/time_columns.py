"""Which columns of a table hold the time."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from stforecast.data.series import DAY
from stforecast.errors import InputError
from stforecast.io.spelling import COUNTED_TIME, listed, shown
from stforecast.io.table import Table, lower_text, matches
from stforecast.notes import NoteKind, Notes
from stforecast.reading.tables import headings
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.row_times import MIDNIGHT, TimeColumns
from stforecast.reading.tables.time_of_day import find_clock_unit
from stforecast.reading.time.languages import MONTH_WORD

WORDY_DATE = rf"\b\d\d?[-./ ]+(?:de )?{MONTH_WORD}[-./ a-z]+(?:19|20)\d\d\b"  # in any language
HALF = r"^[ap]\.?m\.?$"
DATE_FIELD = r"^\d{1,4}(?:[.,]0+)?$"
LARGE_NUMBER = r"^\d{5}|e\+"
START = r"(?:.* )?(?:start|begin|from|debut|von|fra\b|van\b).*"
MOST, NEARLY_ALL = 0.5, 0.9  # shares of a column's cells


def find_times(table: Table, given: Given, notes: Notes) -> TimeColumns | None:
    """One column, a date and a time of day, or the fields from year to minute."""
    columns = _time_columns(_without_other_roles(table, given), given, notes)
    if not columns:
        return None
    in_utc = not set(table.named(headings.UTC)).isdisjoint(columns)
    if len(columns) == 1:
        return TimeColumns(columns=tuple(columns), date=tuple(columns), in_utc=in_utc)

    half = columns[-1] if table.share(columns[-1], HALF) > MOST else None
    rest = [column for column in columns if column != half]
    in_fields = len(rest) >= 3 and table.share(rest[0], DATE_FIELD) > MOST
    date, clock = (rest[:3], rest[3:]) if in_fields else (rest[:1], rest[1:])
    year_first = in_fields and set(date) == set(_date_fields(table))
    is_numbered = len(clock) == 1 and table.kind(clock[0]) == "number"
    return TimeColumns(
        columns=tuple(columns),
        date=tuple(_date_fields(table) if year_first else date),
        year_first=year_first,
        clock=tuple(clock),
        numbered=find_clock_unit(table, clock[0], given, notes) if is_numbered else None,
        half=half,
        in_utc=in_utc,
    )


def _without_other_roles(table: Table, given: Given) -> Table:
    """A column that is named as ids or readings holds no times, whatever it looks like."""
    named = given.present(table.names, "sensor_column", "value_column")
    named -= given.present(table.names, "time_column")
    if not named or table.channels:
        return table
    timely = table.named(headings.TIME, headings.CALENDAR, headings.CLOCK, headings.MINUTE)
    hidden = {column for column in named if column in timely or table.kind(column) in ("time", "clock")}
    if not hidden:
        return table
    return replace(
        table,
        names=["" if column in hidden else name for column, name in enumerate(table.names)],
        column=lambda column: pa.nulls(len(table.rows)) if column in hidden else table.column(column),
        stacked=None,
    )


def _time_columns(table: Table, given: Given, notes: Notes) -> list[int]:
    named = given.columns(table.source, table.names, "time_column")
    if len(named) > 1:
        return named
    date = named or _date_column(table, given, notes)
    if not date:
        date = _date_fields(table)
        if len(date) < 3:
            return []
    return date + _clock_columns(table, date, given)


def _date_fields(table: Table) -> list[int]:
    months = sorted(table.named(headings.MONTH), key=lambda i: table.plain_names[i] == "mm")  # or minutes
    return table.named(headings.YEAR)[:1] + months[:1] + table.named(headings.DAY)[:1]


def _clock_columns(table: Table, date: list[int], given: Given) -> list[int]:
    """Those that add the time of day to a date that has none."""
    in_fields = len(date) > 1
    hours = table.named(headings.HOUR)[:1]
    if in_fields and not hours:
        hours = table.named("h")[:1]
    if hours:
        hours += [column for column in table.named(headings.MINUTE) if column not in date][:1]
    written = table.holding("clock")
    clocks = written or hours or _counting_through_day(table, date, given)
    if not clocks or (not in_fields and _has_time_of_day(table, date[0])):
        return []
    if written:
        clocks = _start_column(table, written, "a time of day", date)
    return clocks + [i for i in table.named("am ?pm|meridiem|period") if table.share(i, HALF) > MOST]


def _counting_through_day(table: Table, date: list[int], given: Given) -> list[int]:
    """An "interval" that never changes is a length, not a time."""
    columns = [i for i in table.named(headings.CLOCK) if i not in date and table.kind(i) == "number"]
    if not columns or (given.run and given.run.freq < DAY):
        return columns[:1]
    days_repeat = len(table.column(date[-1]).unique()) < len(table.rows)
    for column in columns:
        if table.plain_names[column] == "time" or (days_repeat and len(table.column(column).unique()) > 1):
            return [column]
    return []


def _date_column(table: Table, given: Given, notes: Notes) -> list[int]:
    dated = table.holding("time")
    if len(dated) > 1:
        # A date that is fixed for a sensor, or the day beside a timestamp, has few distinct values.
        counts = {column: len(table.column(column).unique()) for column in dated}
        changing = [column for column in dated if 2 * counts[column] > max(counts.values())]
        dated = _start_column(table, changing, "times")
        name = table.names[dated[0]]
        notes.add(NoteKind.TIME_COLUMN, f"Took the times from {shown(name)} (--time-column).", [name])
    return dated or _unusual_dates(table, given)[:1]


def _unusual_dates(table: Table, given: Given) -> list[int]:
    """Numbers are times only under a name that says so. "travel time" holds readings, and they are small."""
    named = [i for i in table.named(headings.TIME) if table.kind(i) in ("number", "text")]
    large = [i for i in named if table.share(i, LARGE_NUMBER) > MOST]
    if given.options.start:  # which says that these count steps, unless they count seconds since 1970
        return [i for i in large if table.share(i, COUNTED_TIME) > MOST]
    if large:
        return large
    is_index = table.names and (not (table.headed and table.names[0]) or 0 in table.named(headings.COUNTER))
    if is_index and table.share(0, COUNTED_TIME) > MOST:
        return [0]
    words = [i for i in named if table.kind(i) == "text"]
    return words or [i for i in table.holding("text") if table.share(i, WORDY_DATE) > NEARLY_ALL]


def _start_column(table: Table, columns: list[int], what: str, date: Sequence[int] = ()) -> list[int]:
    """Of an interval's start and end, the start."""
    if len(columns) <= 1:
        return columns
    starts = [i for i in table.named(START) if i in columns]
    if not starts and len(columns) == 2 and set(table.named("end|until|to")) & set(columns):
        starts = [i for i in table.named("date|time|date ?time|time ?stamp") if i in columns]
    if len(starts) != 1:
        example = [*date, (starts or columns)[0]]
        raise InputError(
            f"{table.source}: columns {listed([table.names[i] for i in columns])} each hold {what}. "
            f"Choose one, as in --time-column {shlex.quote('+'.join(table.names[i] for i in example))}."
        )
    return starts


def _has_time_of_day(table: Table, column: int) -> bool:
    days = pc.replace_substring_regex(lower_text(table.column(column).unique()), MIDNIGHT, "")
    return bool(matches(days, r":|^\d{9}|^\d{5}[.,]\d*[1-9]\d*$").any())
