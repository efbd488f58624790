"""The usual table, with the times down its rows. It is long if a column names the sensors, and else wide."""

from stforecast.data.tables import headings
from stforecast.data.tables.decision import Decision
from stforecast.data.tables.given import Given
from stforecast.data.tables.layouts.long import decide_long
from stforecast.data.tables.layouts.wide import decide_wide
from stforecast.data.tables.row_times import STEP_NUMBER, StepColumn
from stforecast.data.tables.sensor_columns import NO_IDS, find_ids
from stforecast.data.tables.time_columns import find_times
from stforecast.data.tables.value_columns import free_columns
from stforecast.errors import InputError
from stforecast.io.table import Table, matches
from stforecast.notes import Notes


def decide(table: Table, given: Given, notes: Notes) -> Decision:
    times = find_times(table, given, notes) or _step_column(table)
    if times is None:
        if given.columns(table.source, table.names, "sensor_column"):
            raise InputError(f"{table.source}: no column holds dates and times. Name it with --time-column.")
        return decide_wide(table, None, NO_IDS, given, notes)
    ids = find_ids(table, times.stamps(table), free_columns(table, times.columns, given), given, notes)
    if ids.columns:
        return decide_long(table, times, ids, given, notes)
    if isinstance(times, StepColumn):
        raise InputError(f"{table.source}: its steps repeat. Name the column of ids with --sensor-column.")
    return decide_wide(table, times, ids, given, notes)


def _step_column(table: Table) -> StepColumn | None:
    for column in table.named(headings.STEP, "t|time"):
        cells = table.text(column)
        if matches(cells, STEP_NUMBER).all() and 2 * len(cells.unique()) <= len(cells):
            return StepColumn(columns=(column,))
    return None
