"""A column for each date or time, and a row for each sensor or for each time of day."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stforecast.io.spelling import kind_of
from stforecast.io.table import Table, lower_text
from stforecast.notes import NoteKind, Notes
from stforecast.reading.tables import headings
from stforecast.reading.tables.decision import Decision
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.readings import Readings
from stforecast.reading.tables.row_times import MIDNIGHT, RowTimes, joined
from stforecast.reading.tables.seen import Seen
from stforecast.reading.tables.sensor_columns import IdColumns, find_ids
from stforecast.reading.tables.time_of_day import NumberedClock, find_clock_unit
from stforecast.reading.tables.value_columns import find_values, free_columns

# A full year or a time of day, since an id such as 1-2-3 could be a date too.
DATED = re.compile(
    r"\d{4}[-/.]\d|\d[-/., ]+\d{4}|[a-z][-/. ]+\d{4}|\d{8}t|:|^\d\d?/\d\d?/\d\d$", re.IGNORECASE
)


@dataclass(frozen=True, kw_only=True)
class ClockColumn(RowTimes):
    """Each row's time of day, without its date."""

    numbered: NumberedClock | None

    def stamps(self, table: Table) -> pa.Array:
        return self.numbered.clocks(table) if self.numbered else table.text(self.columns[0])

    def check(self, piece: Table, seen: Seen) -> None:
        if self.numbered:
            self.numbered.check(piece, seen)

    def spelled(self, readings: Readings) -> Readings:
        return replace(readings, time_unit=self.numbered.unit if self.numbered else None)


@dataclass(frozen=True, kw_only=True)
class DatesAcross(Decision):
    def read(self, table: Table, seen: Seen, notes: Notes) -> Readings:
        readings = Readings(
            table.source, self.values.read(table, seen), ["value"], ["value"], table.row_names()
        )
        if self.times:
            readings = replace(readings, stamps=self.times.stamps(table))
        elif not self.ids.columns:
            first, seen.sensor_rows = seen.sensor_rows, seen.sensor_rows + len(table.rows)
            numbers = [str(number) for number in range(seen.sensor_rows)]
            readings = replace(readings, sensors=numbers, codes=np.arange(first, seen.sensor_rows))
        readings = self.ids.attach(readings, table, seen)

        dates = pa.array([self.names[column] for column in self.values.target_columns], pa.large_string())
        rows, columns = np.divmod(np.arange(len(readings.values) * len(dates)), len(dates))
        if readings.stamps is None:
            stamps = dates.take(columns)
        else:
            days = pc.replace_substring_regex(lower_text(dates), MIDNIGHT, "")
            stamps = joined([days.take(columns), readings.stamps.take(rows)], " ")
        return replace(readings.melted(stamps), open_ended=True)


def decide(table: Table, given: Given, notes: Notes) -> Decision | None:
    if len(table.names) < 3 or table.holding("time"):
        return None
    dated = [i for i, name in enumerate(table.names) if DATED.search(name) and kind_of(name) == "time"]
    if 2 * len(dated) < len(table.names):
        return None
    others = free_columns(table, dated, given)
    kept = sorted(set(dated).intersection(free_columns(table, [], given)))
    values = find_values(table, [[column] for column in kept], given, notes)

    clock = _clock_column(table, given, notes)
    if clock:
        layout = "a column for each day, and a row for each time of day"
        notes.add(NoteKind.LAYOUT, "Took each column for a day, and each row for a time of day.", [layout])
        ids = find_ids(table, clock.stamps(table), others, given, notes, beside_readings=False)
    else:
        layout = "a column for each time, and a row for each sensor"
        notes.add(NoteKind.LAYOUT, "Took each row for a sensor, since the columns are times.", [layout])
        ids = find_ids(table, pa.repeat("", len(table.rows)), others, given, notes, beside_readings=False)
        if not ids.columns:
            ids = IdColumns(tuple(others[:1]))
    return DatesAcross(layout=layout, names=tuple(table.names), values=values, times=clock, ids=ids)


def _clock_column(table: Table, given: Given, notes: Notes) -> ClockColumn | None:
    columns = table.holding("clock") or table.named(headings.HOUR, headings.CLOCK)
    if not columns:
        return None
    column = columns[0]
    numbered = find_clock_unit(table, column, given, notes) if table.kind(column) == "number" else None
    return ClockColumn(columns=(column,), numbered=numbered)
