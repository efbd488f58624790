"""The ways in which a table arranges its readings. A new layout is one file here, and one line in LAYOUTS."""

from collections.abc import Callable

from stforecast.io.table import Table
from stforecast.notes import Notes
from stforecast.reading.tables.decision import Decision
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.layouts import bast, caltrans, dates_across, sensors_down, times_across

# Tried in order. Each gives None for a table that is not its own, and a table that none takes is plain.
LAYOUTS: list[Callable[[Table, Given, Notes], Decision | None]] = [
    caltrans.decide,
    bast.decide,
    dates_across.decide,
    times_across.decide,
    sensors_down.decide,
]
