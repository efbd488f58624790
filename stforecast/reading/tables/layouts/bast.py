"""The hourly files of Germany's federal counting stations (BASt), whose hour 01 runs from 00:00 to 01:00."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stforecast.errors import InputError
from stforecast.io.table import Table, matches
from stforecast.notes import NoteKind, Notes
from stforecast.reading.tables.decision import Decision
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.layouts.long import decide_long
from stforecast.reading.tables.readings import Readings
from stforecast.reading.tables.row_times import RowTimes, joined, whole_text
from stforecast.reading.tables.sensor_columns import find_ids
from stforecast.reading.tables.time_of_day import HOUR, spell_clocks
from stforecast.reading.tables.value_columns import free_columns

FIELDS = ("zst", "datum", "stunde")
DATE = r"^\d{5,6}(?:[.,]0+)?$"
HOUR_NUMBER = r"^(?:0?[1-9]|1\d|2[0-4])(?:[.,]0+)?$"
DATED_SHARE = 0.9  # of the rows; a wrong date is named later


@dataclass(frozen=True, kw_only=True)
class BastHours(RowTimes):
    def stamps(self, table: Table) -> pa.Array:
        date, hour = self.columns
        hours = whole_text(table, hour)
        wrong = ~matches(hours.fill_null("1"), HOUR_NUMBER)
        if wrong.any():
            raise InputError(
                f"{table.where(int(wrong.argmax()), hour)}: it is no hour from 1 to 24. Correct it."
            )
        clocks = spell_clocks(np.arange(-1, 24) * HOUR).take(hours.cast(pa.int8()))
        days = pc.utf8_lpad(whole_text(table, date), 6, "0")  # a spreadsheet drops the 0 of 090315
        return joined([days, clocks], " ")

    def spelled(self, readings: Readings) -> Readings:
        return replace(readings, date_order="ymd")


def decide(table: Table, given: Given, notes: Notes) -> Decision | None:
    if not all(map(table.named, FIELDS)):
        return None
    station, date, hour = (table.named(name)[0] for name in FIELDS)
    if table.share(date, DATE) < DATED_SHARE or table.share(hour, HOUR_NUMBER) < 1:
        return None
    notes.add(
        NoteKind.LAYOUT, "Read BASt's hours 01 to 24 as those that start from 00:00 to 23:00.", ["BASt"]
    )
    totals = tuple(table.names[i] for i in table.named("kfz r[12]"))  # the other columns are their classes
    given = given.with_options(
        sensor_column=given.options.sensor_column or table.names[station],
        keep_columns=given.options.keep_columns or totals,
    )
    times = BastHours(columns=(date, hour))
    ids = find_ids(table, times.stamps(table), free_columns(table, times.columns, given), given, notes)
    if not ids.columns:  # a run's --sensor-column names none of these
        return None
    return decide_long(table, times, ids, given, notes, "a BASt hourly file")
