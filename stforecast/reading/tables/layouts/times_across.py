"""A row for each day and site, and a column for each time of day."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stforecast.data.intervals import spell_interval
from stforecast.data.series import DAY
from stforecast.errors import InputError
from stforecast.io.spelling import shown
from stforecast.io.table import Table, lower_text, matches
from stforecast.notes import NoteKind, Notes
from stforecast.reading.tables.clock_headings import clock_columns
from stforecast.reading.tables.decision import Decision
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.readings import Readings
from stforecast.reading.tables.row_times import MIDNIGHT, RowTimes, joined
from stforecast.reading.tables.seen import Seen
from stforecast.reading.tables.sensor_columns import find_ids
from stforecast.reading.tables.time_columns import find_times
from stforecast.reading.tables.time_of_day import spell_clocks
from stforecast.reading.tables.value_columns import find_values, free_columns, with_inputs
from stforecast.reading.time.timing import expected_interval

DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-3]\d)(?!\d)")
ZONED_MIDNIGHT = MIDNIGHT.removesuffix("$") + r" ?(?:z|utc|[-+][\d:]+)?$"
TIME_OF_DAY = r":|^\d{9}"
DISTINCT_DAYS = 0.75  # at most this share of the rows, and the days repeat


@dataclass(frozen=True, kw_only=True)
class TimesAcross(Decision):
    seconds: tuple[int, ...]  # since midnight, of each column of readings
    day: str | None  # of all rows, where no column holds it

    def read(self, table: Table, seen: Seen, notes: Notes) -> Readings:
        values, days = self.values.read(table, seen), _days(table, self.times, self.day)
        readings = Readings(
            table.source, values, ["value"], list(self.values.channels), table.row_names(), days
        )
        readings = self.ids.attach(readings, table, seen)
        assert readings.stamps is not None
        rows, steps = np.divmod(np.arange(len(readings.values) * len(self.seconds)), len(self.seconds))
        times = joined([readings.stamps.take(rows), spell_clocks(np.array(self.seconds)).take(steps)], " ")
        return replace(readings.melted(times), open_ended=True)

    def check(self, piece: Table, seen: Seen) -> None:
        super().check(piece, seen)
        timed = matches(_days(piece, self.times, self.day), TIME_OF_DAY)
        if timed.any():
            raise InputError(
                f"{piece.where(int(timed.argmax()))}: its date has a time of day, and the earlier rows' have "
                "none. Correct it."
            )


def decide(table: Table, given: Given, notes: Notes) -> Decision | None:
    interval = expected_interval(given)
    if interval and interval >= DAY:
        return None
    clocks = clock_columns(table, given)
    if clocks is None or given.columns(table.source, table.names, "value_column"):  # such as the daily total
        return None
    times = find_times(table, given, notes)
    if any(map(DATE.search, table.names)) and not table.holding("time"):  # "Site / Date: 2024-03-01"
        times = None
    if times is None and not clocks.certain:
        return None
    day = None if times else _one_day(table, given)
    days = _days(table, times, day)
    if matches(days, TIME_OF_DAY).any():  # the rows have their own
        return None

    span = " to ".join(shown(table.names[i]) for i in (clocks.columns[0], clocks.columns[-1]))
    days_repeat = len(days.unique()) <= DISTINCT_DAYS * len(days)
    if not (clocks.certain or interval or days_repeat):
        raise InputError(
            f"{table.source}: the columns {span} may be times of day or sensors. Give --freq "
            f"{spell_interval(DAY / len(clocks.columns))} for times of day, or --freq 1d for sensors."
        )
    text = f"Took the columns {span} for times of day, each dated by its start."
    notes.add(NoteKind.LAYOUT, text, ["times across"])

    channels = with_inputs(table.source, table.names, clocks.columns[:1], given)
    grid = [[column, *channels.places[1:]] for column in clocks.columns]
    free = free_columns(table, times.columns if times else (), given)
    others = [i for i in free if i not in clocks.columns and i not in channels.places]
    return TimesAcross(
        layout="a row for each day, and a column for each time of day",
        names=tuple(table.names),
        times=times,
        values=find_values(table, grid, given, notes, ["value", *channels.names[1:]]),
        ids=find_ids(table, days, others, given, notes, beside_readings=False),
        seconds=tuple(clocks.seconds.tolist()),
        day=day,
    )


def _days(table: Table, times: RowTimes | None, day: str | None) -> pa.Array:
    if times is None:
        return pa.repeat(pa.scalar(day, pa.large_string()), len(table.rows))
    return pc.replace_substring_regex(lower_text(times.stamps(table)), ZONED_MIDNIGHT, "")


def _one_day(table: Table, given: Given) -> str:
    """A file for each day has its date in a heading or in its name."""
    file = re.split(r"[/\\]", table.source)[-1]
    for text in [*table.names, file, given.options.start or ""]:
        found = DATE.search(text)
        if found:
            return "-".join(found.groups())
    raise InputError(
        f"{table.source}: its columns are times of day, but no column holds the date. Name it with "
        "--time-column, or if all rows are of one day, give that day to --start."
    )
