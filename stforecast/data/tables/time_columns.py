"""Which columns of a table hold the time."""

import shlex
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from stforecast.data.series import DAY
from stforecast.data.tables import headings
from stforecast.data.tables.readings import Request
from stforecast.data.tables.time_of_day import numbered_clock
from stforecast.data.tables.value_columns import free_columns
from stforecast.data.time.languages import MONTH_WORD
from stforecast.errors import InputError
from stforecast.io.spelling import COUNTED_TIME, listed, shown
from stforecast.io.table import Table, lower_text, matches

MIDNIGHT = r"[t ]+(?:0?0:00(?::00(?:\.0+)?)?|12:00(?::00)? ?am)$"
WORDY_DATE = rf"\b\d\d?[-./ ]+(?:de )?{MONTH_WORD}[-./ a-z]+(?:19|20)\d\d\b"  # in any language
HALF = r"^[ap]\.?m\.?$"


def row_times(table: Table, request: Request) -> tuple[pa.Array | None, list[int]]:
    """Each row's time as one cell, if the table has times, and the columns that hold something else."""
    columns = time_columns(table, request)
    return _joined_times(table, columns, request) if columns else None, free_columns(table, columns, request)


def time_columns(table: Table, request: Request) -> list[int]:
    """One column, a date and a time of day, the fields from year to minute, or none."""
    return request.once("time columns", lambda: _time_columns(table, request))


def headed_utc(table: Table, request: Request) -> bool:
    """Whether the name of the times' column says that they are in UTC."""
    named = set(table.named(headings.UTC))
    return bool(named) and not named.isdisjoint(time_columns(table, request))


def _time_columns(table: Table, request: Request) -> list[int]:
    columns = request.columns(table.source, table.names, "--time-column") or _dates(table, request)
    hours = table.named(headings.HOUR)[:1]
    if not columns:
        if len(parts := _date_parts(table)) < 3:
            return []
        hours = hours or table.named("h")[:1]
        columns = parts
    elif len(columns) > 1:
        return columns
    hours += [i for i in table.named(headings.MINUTE) if hours and i not in columns][:1]
    clocks = table.holding("clock") or hours or _numbered(table, columns, request)
    if clocks and (len(columns) > 1 or not _has_time_of_day(table, columns[0])):
        clocks = clocks if clocks is hours else _start(table, clocks, "a time of day", columns)
        columns += clocks + [i for i in table.named("am ?pm|meridiem|period") if table.share(i, HALF) > 0.5]
    return columns


def _date_parts(table: Table) -> list[int]:
    months = sorted(table.named(headings.MONTH), key=lambda i: table.plain_names[i] == "mm")  # or minutes
    return table.named(headings.YEAR)[:1] + months[:1] + table.named(headings.DAY)[:1]


def _numbered(table: Table, dates: list[int], request: Request) -> list[int]:
    """A column that counts through the day. An "interval" that never changes is a length, not a time."""
    columns = [i for i in table.named(headings.CLOCK) if i not in dates and table.kind(i) == "number"]
    if (request.run_freq or DAY) < DAY:
        return columns[:1]
    repeated = columns and len(table.column(dates[-1]).unique()) < len(table.rows)
    return [
        i
        for i in columns
        if table.plain_names[i] == "time" or (repeated and len(table.column(i).unique()) > 1)
    ][:1]


def _dates(table: Table, request: Request) -> list[int]:
    if len(dated := table.holding("time")) > 1:
        # A date that is fixed for a sensor, or the day beside a timestamp, has few distinct values.
        counts = [len(table.column(i).unique()) for i in dated]
        dated = _start(table, [i for i, n in zip(dated, counts, strict=True) if 2 * n > max(counts)], "times")
        request.notes.append(f"Took the times from {shown(table.names[dated[0]])} (--time-column).")
    if dated:
        return dated
    # Numbers are times only under a name that says so. "travel time" holds readings, and they are small.
    named = [i for i in table.named(headings.TIME) if table.kind(i) in ("number", "text")]
    large = [i for i in named if table.share(i, r"^\d{5}|e\+") > 0.5]
    if request.options.start:  # which says that these count steps, unless they count seconds since 1970
        return [i for i in large if table.share(i, COUNTED_TIME) > 0.5][:1]
    unnamed = table.names and (not (table.headed and table.names[0]) or 0 in table.named(headings.COUNTER))
    if unnamed and not large and table.share(0, COUNTED_TIME) > 0.5:
        return [0]
    words = [i for i in named if table.kind(i) == "text"]
    return (large or words or [i for i in table.holding("text") if table.share(i, WORDY_DATE) > 0.9])[:1]


def _start(table: Table, columns: list[int], what: str, date: Sequence[int] = ()) -> list[int]:
    if len(columns) <= 1:
        return columns
    starts = [i for i in table.named(r"(?:.* )?(?:start|begin|from|debut|von|fra\b|van\b).*") if i in columns]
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


def joined(parts: list[pa.Array], mark: str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, pa.scalar(mark, pa.large_string()))


def _joined_times(table: Table, columns: list[int], request: Request) -> pa.Array:
    if len(columns) == 1:
        return table.column(columns[0])

    def cells(column: int) -> pa.Array:
        return pc.replace_substring_regex(table.text(column), r"^(\d+)[.,]0+$", r"\1")

    if table.share(columns[-1], HALF) > 0.5:
        return joined([lower_text(_joined_times(table, columns[:-1], request)), cells(columns[-1])], " ")
    in_parts = len(columns) >= 3 and table.share(columns[0], r"^\d{1,4}(?:[.,]0+)?$") > 0.5
    dates, clocks = (columns[:3], columns[3:]) if in_parts else (columns[:1], columns[1:])
    if in_parts and set(dates) == set(_date_parts(table)):  # named, so their order is known
        year, month, day = map(cells, _date_parts(table))
        date = joined(
            [pc.replace_substring_regex(pc.utf8_lpad(year, 2, "0"), r"^(\d\d)$", r"20\1"), month, day], "-"
        )
    else:
        date = pc.replace_substring_regex(joined(list(map(cells, dates)), "-"), MIDNIGHT, "")
    if len(clocks) == 1 and table.kind(clocks[0]) == "number":
        return joined([date, numbered_clock(table, clocks[0], request)], " ")
    return (
        joined([date, joined([pc.utf8_lpad(cells(i), 2, "0") for i in clocks], ":")], " ") if clocks else date
    )
