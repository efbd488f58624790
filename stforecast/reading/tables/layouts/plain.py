"""The usual table, with the times down its rows. It is long if a column names the sensors, and else wide."""

import numpy as np

from stforecast.io.table import Table, matches
from stforecast.notes import Notes
from stforecast.reading.tables import headings
from stforecast.reading.tables.decision import Decision
from stforecast.reading.tables.doubts import unclear
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.layouts.long import decide_long
from stforecast.reading.tables.layouts.wide import decide_wide
from stforecast.reading.tables.row_times import STEP_NUMBER, StepColumn, whole_text
from stforecast.reading.tables.sensor_columns import NO_IDS, find_ids
from stforecast.reading.tables.time_columns import find_times
from stforecast.reading.tables.value_columns import free_columns
from stforecast.reading.time.dates import SERIAL_DAYS

STEP_NAMES = "t|time|ds|interval begin"  # the last two are Nixtla's and SUMO's
DISTINCT_STEPS = 0.75  # at most this share of the rows, and the steps repeat
WEEK = 7  # days


def decide(table: Table, given: Given, notes: Notes) -> Decision:
    times = _named_steps(table, given) or find_times(table, given, notes) or _repeated_steps(table, given)
    if times is None:
        if given.columns(table.source, table.names, "sensor_column"):
            raise unclear(
                table,
                "no column holds dates and times",
                "Name it, or the column of steps, with --time-column.",
            )
        return decide_wide(table, None, NO_IDS, given, notes)
    ids = find_ids(table, times.stamps(table), free_columns(table, times.columns, given), given, notes)
    if ids.columns:
        return decide_long(table, times, ids, given, notes)
    if isinstance(times, StepColumn) and _repeats(table, times.columns[0]):
        raise unclear(table, "its steps repeat", "Name the column of ids with --sensor-column.")
    return decide_wide(table, times, ids, given, notes)


def _named_steps(table: Table, given: Given) -> StepColumn | None:
    """--time-column may name whole numbers that are no dates."""
    columns = given.columns(table.source, table.names, "time_column")
    if len(columns) != 1 or not _holds_whole_numbers(table, columns[0]) or table.holding("time"):
        return None
    steps = StepColumn(columns=(columns[0],))
    numbers = steps.stamps(table).to_numpy()
    # A simulator's seconds may be as large as a spreadsheet's days, but come further apart.
    are_seconds = (
        given.options.start and numbers.min() < SERIAL_DAYS[1] and np.gcd.reduce(np.diff(numbers)) > WEEK
    )
    return steps if numbers.min() < SERIAL_DAYS[0] or are_seconds else None


def _repeated_steps(table: Table, given: Given) -> StepColumn | None:
    """Those of a long table, under a name that says so."""
    others = given.present(table.names, "sensor_column", "value_column")
    for column in table.named(headings.STEP, STEP_NAMES):
        if column not in others and _holds_whole_numbers(table, column) and _repeats(table, column):
            return StepColumn(columns=(column,))
    return None


def _holds_whole_numbers(table: Table, column: int) -> bool:
    return table.kind(column) == "number" and bool(matches(whole_text(table, column), STEP_NUMBER).all())


def _repeats(table: Table, column: int) -> bool:
    return len(table.column(column).unique()) <= DISTINCT_STEPS * len(table.rows)
