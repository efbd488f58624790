"""Caltrans PeMS station exports, which have no header."""

from dataclasses import replace

from stforecast.io.table import Table
from stforecast.notes import NoteKind, Notes
from stforecast.reading.tables.decision import Decision
from stforecast.reading.tables.given import ColumnOption, Given
from stforecast.reading.tables.layouts.long import decide_long
from stforecast.reading.tables.row_times import TimeColumns
from stforecast.reading.tables.sensor_columns import find_ids
from stforecast.reading.tables.value_columns import free_columns

# The fields that every station row starts with. Those of each lane follow.
FIELDS = (
    *("timestamp", "station", "district", "freeway", "direction", "lane type", "length"),
    *("samples", "observed", "flow", "occupancy", "speed"),
)
CODES = {"direction": "^[nsew]$", "lane type": "^(?:cd|ch|ff|fr|hv|ml|or)$"}
BY_POSITION: tuple[ColumnOption, ...] = ("sensor_column", "value_column", "input_columns")
TIMES = TimeColumns(columns=(0,), date=(0,), date_order="mdy")


def decide(table: Table, given: Given, notes: Notes) -> Decision | None:
    if table.headed or table.typed or len(table.names) < len(FIELDS):
        return None
    if any(table.share(FIELDS.index(name), codes) < 0.5 for name, codes in CODES.items()):
        return None
    positions = {option: given.present(table.names, option) for option in BY_POSITION}
    if any(column >= len(FIELDS) for columns in positions.values() for column in columns):
        return None  # a lane's field, which has no name here
    for option, columns in positions.items():
        if columns:
            names = tuple(FIELDS[column] for column in given.columns(table.source, table.names, option))
            given = given.with_options(**{option: names})
    value = given.options.value_column
    if value is None:
        text = "Took the flow of a Caltrans PeMS export; --value-column speed is another choice."
        notes.add(NoteKind.VALUE_COLUMN, text, ["flow"])
    named = replace(table, names=list(FIELDS), headed=True)
    given = given.with_options(value_column=value or "flow")
    if not given.columns(table.source, FIELDS, "sensor_column"):
        given = given.with_options(sensor_column="station")
    ids = find_ids(named, TIMES.stamps(named), free_columns(named, TIMES.columns, given), given, notes)
    return decide_long(named, TIMES, ids, given, notes, "a Caltrans PeMS station export")
