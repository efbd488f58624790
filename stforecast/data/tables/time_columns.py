"""Which columns of a table hold the time."""

import pyarrow as pa
import pyarrow.compute as pc

from stforecast.data.tables import headings
from stforecast.data.tables.readings import Request
from stforecast.data.tables.value_columns import free_columns
from stforecast.errors import InputError
from stforecast.io.spelling import COUNTED_TIME, listed, shown
from stforecast.io.table import Table, lower_text, matches

MIDNIGHT = r"[t ]+(?:0?0:00(?::00(?:\.0+)?)?|12:00(?::00)? ?am)$"
HALF = r"^[ap]\.?m\.?$"


def row_times(table: Table, request: Request) -> tuple[pa.Array | None, list[int]]:
    """Each row's time as one cell, if the table has times, and the columns that hold something else."""
    columns = time_columns(table, request)
    return _joined_times(table, columns) if columns else None, free_columns(table, columns, request)


def time_columns(table: Table, request: Request) -> list[int]:
    """One column, a date and a time of day, the fields from year to minute, or none."""
    columns = request.columns(table.source, table.names, "--time-column") or _dates(table, request)
    hours = table.named(headings.HOUR)[:1]
    minutes = table.named("minute|min")[:1] if hours else []
    if not columns:
        fields = [table.named(name) for name in ("year", "month", "day")]
        return [found[0] for found in fields] + hours + minutes if all(fields) else []
    if len(columns) > 1:
        return columns
    clocks = _start(table, table.holding("clock"), "a time of day")[:1] or hours + minutes
    clocks = clocks or [i for i in table.named("time") if i not in columns and table.kind(i) == "number"]
    if clocks and not _has_time_of_day(table, columns[0]):
        columns += clocks + [i for i in table.named("am ?pm|meridiem|period") if table.share(i, HALF) > 0.5]
    return columns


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
    return (large or [i for i in named if table.kind(i) == "text"])[:1]


def _start(table: Table, columns: list[int], what: str) -> list[int]:
    if len(columns) <= 1:
        return columns
    starts = [i for i in table.named(r"(?:.* )?(?:start|begin|from|debut|von).*") if i in columns]
    if len(starts) != 1:
        raise InputError(
            f"{table.source}: columns {listed([table.names[i] for i in columns])} each hold {what}. "
            "Choose with --time-column NAME, or --time-column DATE+TIME."
        )
    return starts


def _has_time_of_day(table: Table, column: int) -> bool:
    days = pc.replace_substring_regex(lower_text(table.column(column).unique()), MIDNIGHT, "")
    return bool(matches(days, r":|^\d{9}|^\d{5}[.,]\d*[1-9]\d*$").any())


def _joined_times(table: Table, columns: list[int]) -> pa.Array:
    if len(columns) == 1:
        return table.column(columns[0])

    def joined(parts: list[pa.Array], mark: str) -> pa.Array:
        return pc.binary_join_element_wise(*parts, pa.scalar(mark, pa.large_string()))

    if table.share(columns[-1], HALF) > 0.5:
        return joined([lower_text(_joined_times(table, columns[:-1])), table.text(columns[-1])], " ")
    parts = [pc.replace_substring_regex(table.text(i), r"^(\d+)\.0$", r"\1") for i in columns]
    split = 3 if len(columns) >= 3 and table.share(columns[0], r"^\d{4}(?:\.0)?$") > 0.5 else 1
    date = pc.replace_substring_regex(joined(parts[:split], "-"), MIDNIGHT, "")
    if not parts[split:]:
        return date
    clock = joined([pc.utf8_lpad(part, 2, "0") for part in parts[split:]], ":")
    if table.kind(columns[split]) == "number" and len(parts) == split + 1:
        if matches(clock, "[.,]").any():
            raise InputError(
                f"{table.source}: column {shown(table.names[columns[split]])} has fractions, "
                "which may be of an hour or of a day. Write the time of day as 08:30."
            )
        if matches(clock, r"^\d{3}").any():  # 830 is 08:30
            clock = pc.replace_substring_regex(pc.utf8_lpad(clock, 4, "0"), r"^(\d\d)(\d\d)$", r"\1:\2")
    return joined([date, clock], " ")
