"""Rows that say when they end, as in a list of road works, events or school holidays."""

from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from stforecast.data.options import ReadOptions
from stforecast.data.series import DAY
from stforecast.errors import InputError
from stforecast.io.table import Table, lower_text
from stforecast.notes import Notes
from stforecast.reading.tables.row_times import joined
from stforecast.reading.time.dates import parse_times, read_times
from stforecast.reading.time.zones import in_zone

END = r"(?:.* )?(?:end|until|till\b|to\b|finish|last\b|bis\b|fin\b|tot\b|til\b).*"


class Durations(NamedTuple):
    lasting: pd.TimedeltaIndex
    date_order: str | None  # which the ends may show, where the starts do not


def durations(table: Table, starts: pa.Array, options: ReadOptions, notes: Notes) -> Durations | None:
    """Of each row, if the table has ends; NaT for a blank one. An end that is a date is the last day."""
    dates, clocks = ([i for i in table.named(END) if table.kind(i) == kind] for kind in ("time", "clock"))
    if not dates and not clocks:
        return None
    count, where = len(starts), table.row_names()
    # Together, so that day and month have one order in both.
    both = pa.concat_arrays([lower_text(starts), table.text(dates[0]) if dates else lower_text(starts)])
    parsed = read_times(both, options, lambda row: where(row % count), notes)
    times = in_zone(parsed.instants, options.timezone)
    first, last = times[:count].tz_localize(None), times[count:].tz_localize(None)
    if clocks:
        days = pa.array(last.strftime("%Y-%m-%d"), pa.large_string(), from_pandas=True)
        last = parse_times(joined([days, table.text(clocks[0])], " "), options, where, notes).tz_localize(
            None
        )
        last = last.where((last > first) | bool(dates), last + DAY)  # past midnight
    elif first.dropna().is_normalized and last.dropna().is_normalized:
        last += DAY
    else:  # with their offsets, since the clocks may change in between
        first, last = times[:count], times[count:]
    if (backwards := last < first).any():
        raise InputError(f"{where(int(backwards.argmax()))}: it ends before it starts. Correct its times.")
    return Durations(last - first, parsed.date_order)
