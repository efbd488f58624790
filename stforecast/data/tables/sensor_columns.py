"""Which columns of a long table name each row's sensor."""

import numpy as np
import pandas as pd
import pyarrow as pa

from stforecast.data.tables import headings
from stforecast.data.tables.readings import Request
from stforecast.io.limits import check_sensors
from stforecast.io.spelling import FRACTION, shown
from stforecast.io.table import Table

PLACES = {"station", "road", "link", "loop", "site", "arc"}


def sensor_columns(table: Table, stamps: pa.Array | None, free: list[int], request: Request) -> list[int]:
    """The columns that name each row's sensor, or none if the table is wide."""
    if columns := request.columns(table.source, table.names, "--sensor-column"):
        return columns
    if stamps is None or table.channels or len(free) < 2:
        return []
    moments = stamps.dictionary_encode("encode").indices.to_numpy().astype(np.int64)
    crowd = int(np.bincount(moments).max())  # the most rows at one time
    rows, repeats = len(moments), moments.max() + 1 <= 0.75 * len(moments)

    def fit(column: int) -> float:
        """The share of rows that the time and this column tell apart; 0 if it is no column of ids."""
        codes, ids = table.labels(column)
        if len(ids) > max(2 * crowd, rows // 2):  # it counts rows, or holds readings
            return 0
        return len(pd.unique(moments * len(ids) + codes)) / rows

    named = [i for i in table.named(headings.SENSOR, headings.ID) if i in free]
    if len(named) == len(free) and not repeats:  # such as "id 1" and "id 2"
        return []
    if crowd == 1:  # no time repeats, so only a name can show that the table is long
        named = [i for i in named if _names_sensors(table, i)]
    fits = {i: fit(i) for i in named[:8]}
    if not any(fits.values()) and repeats and len(free) <= 64:
        fits = {i: 1.0 for i in free if _could_be_ids(table, i, crowd) and fit(i) == 1}
        fits = {i: 1.0 for i in fits if table.kind(i) == "text"} or fits
    if not any(fits.values()):
        return []
    best = max(fits, key=lambda column: fits[column])
    if len(fits) > 1 or not headings.SENSOR.fullmatch(table.plain_names[best]):
        request.notes.append(f"Took the sensor ids from {shown(table.names[best])} (--sensor-column).")
    return [best]


def sensor_ids(table: Table, columns: list[int]) -> tuple[np.ndarray, list[str]]:
    """Each row's place among the ids, or -1, and the ids. Several columns give FIRST+SECOND."""
    codes, ids = table.labels(columns[0])
    for column in columns[1:]:
        more, names = table.labels(column)
        codes, pairs = pd.factorize(codes * len(names) + more)
        ids = [f"{ids[pair // len(names)]}+{names[pair % len(names)]}" for pair in pairs]
    check_sensors(table.source, len(ids))
    # Sorted, so that shuffling the rows changes nothing. Numbers sort as numbers.
    sensors = sorted(filter(None, ids), key=lambda name: (len(name) if name.isdigit() else np.inf, name))
    return pd.Index(sensors).get_indexer(ids)[codes], sensors


def _names_sensors(table: Table, column: int) -> bool:
    """Not a "day type id", nor the readings of a sensor that is called "Station"."""
    name = table.plain_names[column]
    if name in PLACES and table.kind(column) == "number":
        return len(table.labels(column)[1]) == 1
    return bool(
        name == "id" or headings.SENSOR.fullmatch(name) or headings.SENSOR.fullmatch(name.partition(" ")[2])
    )


def _could_be_ids(table: Table, column: int, crowd: int) -> bool:
    return len(table.column(column).unique()) <= 1.25 * crowd and not table.share(column, FRACTION)
