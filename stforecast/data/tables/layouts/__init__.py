"""The ways in which a table arranges its readings. A new layout is one file here, and one line in LAYOUTS."""

from collections.abc import Callable
from dataclasses import replace

from stforecast.data.tables.layouts import (
    bast,
    caltrans,
    long,
    numbered_steps,
    times_across,
    transposed,
    wide,
)
from stforecast.data.tables.readings import NoReadings, Readings, Request
from stforecast.data.tables.time_columns import headed_utc
from stforecast.errors import InputError
from stforecast.io.table import Table

# Tried in order. Each gives None for a table that is not its own.
LAYOUTS: list[Callable[[Table, Request], Readings | None]] = [
    caltrans.read,
    bast.read,
    transposed.read,
    times_across.read,
    numbered_steps.read,
    long.read,
    wide.read,
]


def from_table(table: Table, request: Request) -> Readings:
    if not len(table.rows):
        raise NoReadings(f"{table.source}: it has no rows of readings. Export it again.")
    layouts = request.once("layouts", LAYOUTS.copy)
    for read in layouts:
        if readings := read(table, request):
            layouts[:] = [read]  # for the file's later pieces
            request.notes.extend(table.notes)
            return replace(readings, in_utc=headed_utc(table, request))
    raise InputError(
        f"{table.where(0)}: the rows from here on are not laid out as the earlier ones. "
        "Check their dates and times, or name the columns with --time-column and --sensor-column."
    )
