"""Caltrans PeMS station exports, which have no header."""

from dataclasses import replace

from stforecast.data.tables.layouts import from_table
from stforecast.data.tables.readings import Readings, Request
from stforecast.io.table import Table

# The fields that every station row starts with. Those of each lane follow.
FIELDS = (
    *("timestamp", "station", "district", "freeway", "direction", "lane type", "length"),
    *("samples", "observed", "flow", "occupancy", "speed"),
)
LANE_TYPES = {"CD", "CH", "FF", "FR", "HV", "ML", "OR"}


def is_station_export(table: Table) -> bool:
    if table.headed or len(table.names) < len(FIELDS) or not len(table.rows):
        return False
    direction, lane_type = (str(table.column(i)[0]).strip().upper() for i in (4, 5))
    return direction in ("N", "S", "E", "W") and lane_type in LANE_TYPES


def from_station_export(table: Table, request: Request) -> Readings:
    options = request.options
    if options.value_column is None:
        request.notes.append(
            "Took the flow of a Caltrans PeMS export; --value-column speed is another choice."
        )
    columns = {"time_column": "timestamp", "sensor_column": "station"}
    options = options.model_copy(update={**columns, "value_column": options.value_column or "flow"})
    named = replace(table, names=list(FIELDS), headed=True)
    return replace(from_table(named, replace(request, options=options)), date_order="mdy")
