"""The hourly files of Germany's federal counting stations (BASt), whose hour 01 runs from 00:00 to 01:00."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stforecast.data.tables.layouts.long import by_sensor
from stforecast.data.tables.readings import Readings, Request
from stforecast.data.tables.time_columns import joined
from stforecast.data.tables.time_of_day import spell_clocks
from stforecast.data.tables.value_columns import free_columns
from stforecast.io.table import Table

FIELDS = ("zst", "datum", "stunde")


def read(table: Table, request: Request) -> Readings | None:
    if not all(map(table.named, FIELDS)):
        return None
    station, date, hour = (table.named(name)[0] for name in FIELDS)
    if (
        table.share(date, r"^\d{5,6}(?:[.,]0+)?$") < 0.9
        or table.share(hour, r"^(?:0?[1-9]|1\d|2[0-4])(?:[.,]0+)?$") < 1
    ):
        return None
    days, hours = (pc.replace_substring_regex(table.text(i), r"[.,]0+$", "") for i in (date, hour))
    clocks = spell_clocks(np.arange(-1, 24) * 3600).take(hours.cast(pa.int8()))
    stamps = joined([pc.utf8_lpad(days, 6, "0"), clocks], " ")  # a spreadsheet drops the 0 of 090315
    request.notes.append("Read BASt's hours 01 to 24 as those that start from 00:00 to 23:00.")
    options = request.options
    defaults: dict[str, object] = {"sensor_column": options.sensor_column or table.names[station]}
    totals = table.named("kfz r[12]")  # all vehicles; the other columns are their classes
    if totals and not options.keep_columns:
        defaults["keep_columns"] = tuple(table.names[i] for i in totals)
    request = replace(request, options=options.model_copy(update=defaults))
    readings = by_sensor(table, stamps, free_columns(table, [date, hour], request), request)
    return readings and replace(readings, date_order="ymd")
