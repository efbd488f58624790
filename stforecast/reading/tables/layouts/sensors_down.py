"""With --transpose: a row for each sensor, and a column for each step from --start."""

import shlex
from dataclasses import dataclass

import numpy as np

from stforecast.errors import InputError
from stforecast.io.limits import check_sensors
from stforecast.io.place import Place
from stforecast.io.spelling import shown
from stforecast.io.table import Table
from stforecast.notes import NoteKind, Notes
from stforecast.reading.tables import headings
from stforecast.reading.tables.decision import Decision
from stforecast.reading.tables.doubts import unclear
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.measures import reading_columns
from stforecast.reading.tables.readings import Readings, check_ids
from stforecast.reading.tables.seen import Seen
from stforecast.reading.tables.sensor_columns import IdColumns, sensor_ids
from stforecast.reading.tables.time_columns import find_times
from stforecast.reading.tables.value_columns import find_values, free_columns


@dataclass(frozen=True, kw_only=True)
class SensorsDown(Decision):
    def read(self, table: Table, seen: Seen, notes: Notes) -> Readings:
        values = self.values.read(table, seen)  # [sensor, step, 1]
        if self.ids.columns:
            sensors = self._ids(table)
        else:  # a row of empty cells is a silent sensor, and keeps its number
            values = np.insert(values, np.searchsorted(table.rows, table.blank_rows), np.nan, axis=0)
            sensors = [str(number) for number in range(len(values))]
        check_sensors(table.source, len(sensors))
        source, steps = table.source, [self.names[column] for column in self.values.target_columns]
        return Readings(
            source,
            np.ascontiguousarray(values.swapaxes(0, 1)),
            sensors,
            ["value"],
            where=lambda step: Place(source, column=steps[step]),
        )

    def _ids(self, table: Table) -> list[str]:
        codes, ids = sensor_ids(table, self.ids.columns)
        if (codes < 0).any():
            raise InputError(f"{table.where(int(codes.argmin()))}: it has no sensor id. Fill it in.")
        sensors = [ids[code] for code in codes]
        check_ids(table.source, sensors)
        return sensors


def decide(table: Table, given: Given, notes: Notes) -> Decision | None:
    options = given.options
    if not options.transpose:
        return None
    if find_times(table, given, notes):
        if given.run:  # its recent readings may come in a plain table
            return None
        raise unclear(table, "each of its rows has a time, so they are no sensors", "Leave out --transpose.")
    if table.channels or options.value_column or options.input_columns:
        raise InputError(
            f"{table.source}: with --transpose, a table has only one channel. Give a long table."
        )

    free = free_columns(table, [], given)
    ids = given.columns(table.source, table.names, "sensor_column") or _id_column(table, free)
    steps = reading_columns(table, [column for column in free if column not in ids], given, notes)
    for column in steps:
        if table.kind(column) == "text":
            name = table.names[column]
            remedy = (
                f"Name all the columns of ids (--sensor-column), or give --drop-columns {shlex.quote(name)}."
            )
            raise unclear(table, f"its column {shown(name)} holds no readings", remedy)
    if not steps:
        raise unclear(table, "no column holds readings", "If its cells were not split, give --separator.")
    if table.headed and not table.typed:
        notes.add(NoteKind.HEADER, "Took the first row for headings, not for a sensor (--header).", ["yes"])
    return SensorsDown(
        layout="a row for each sensor, and a column for each step",
        names=tuple(table.names),
        ids=IdColumns(tuple(ids)),
        values=find_values(table, [[column] for column in steps], given, notes),
    )


def _id_column(table: Table, free: list[int]) -> list[int]:
    """The first, if it holds words, or its heading is blank or says so."""
    named = table.named(headings.SENSOR, headings.ID, headings.COUNTER)
    return [column for column in free[:1] if column in named or table.kind(column) == "text"]
