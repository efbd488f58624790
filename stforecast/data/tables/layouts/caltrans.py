"""Caltrans PeMS station exports, which have no header."""

from dataclasses import replace

from stforecast.data.tables.layouts import long
from stforecast.data.tables.readings import Readings, Request
from stforecast.io.table import Table

# The fields that every station row starts with. Those of each lane follow.
FIELDS = (
    *("timestamp", "station", "district", "freeway", "direction", "lane type", "length"),
    *("samples", "observed", "flow", "occupancy", "speed"),
)
CODES = {"direction": "^[nsew]$", "lane type": "^(?:cd|ch|ff|fr|hv|ml|or)$"}


def read(table: Table, request: Request) -> Readings | None:
    if table.headed or table.typed or len(table.names) < len(FIELDS):
        return None
    if any(table.share(FIELDS.index(name), codes) < 0.5 for name, codes in CODES.items()):
        return None
    if (value := request.options.value_column) is None:
        request.notes.append(
            "Took the flow of a Caltrans PeMS export; --value-column speed is another choice."
        )
    columns = {"time_column": "timestamp", "sensor_column": "station", "value_column": value or "flow"}
    named = replace(table, names=list(FIELDS), headed=True)
    readings = long.read(named, replace(request, options=request.options.model_copy(update=columns)))
    return readings and replace(readings, date_order="mdy")
