"""Sensors' coordinates and names, and the graph of each sensor's nearest neighbours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy import sparse

from stforecast.data.options import GraphOptions
from stforecast.data.sensor_index import SensorIndex
from stforecast.errors import InputError
from stforecast.io.spelling import FRACTION, counted, plain, shown
from stforecast.io.table import Table, as_text
from stforecast.notes import NoteKind, Notes
from stforecast.reading.graphs.matching import match
from stforecast.reading.graphs.names import names_of_rows
from stforecast.reading.graphs.weights import adjacency, gaussian
from stforecast.reading.tables import headings
from stforecast.reading.tables.numbers import read_numbers

EARTH_RADIUS = 6_371_000  # metres
POINT = r"^\s*(?P<latitude>-?\d+(?:\.\d+)?)\s*,\s*(?P<longitude>-?\d+(?:\.\d+)?)\s*$"


class Locations(NamedTuple):
    coordinates: np.ndarray  # float64 [sensor, 2]: latitude and longitude, NaN where unknown
    names: tuple[str, ...] | None  # [sensor], "" where unknown

    def take(self, places: np.ndarray) -> "Locations":
        """Of the sensors at `places`. Nothing is known of one at -1."""
        coordinates = np.where(places[:, None] < 0, np.nan, self.coordinates[places])
        if self.names is None:
            return Locations(coordinates, None)
        return Locations(coordinates, tuple(self.names[place] if place >= 0 else "" for place in places))


def coordinate_columns(table: Table) -> list[int]:
    """Latitude and longitude, or one column that holds both, or none."""
    if not len(table.rows) or (table.named(headings.ORIGIN) and table.named(headings.DESTINATION)):
        return []
    if table.headed:
        pair = table.named(headings.LATITUDE)[:1] + table.named(headings.LONGITUDE)[:1]
        if len(pair) == 1 and table.kind(pair[0]) == "number":
            raise InputError(
                f"{table.source}: it has {shown(table.names[pair[0]])} alone. Give latitude and longitude."
            )
        if not pair and table.plain_names[1:] != [plain(name) for name in table.labels(0)[1]]:  # no matrix
            pair = table.named("y")[:1] + table.named("x")[:1]
        return list(dict.fromkeys(pair)) if len(pair) == 2 else table.named("geo point 2d")[:1]
    # An edge list's second column holds ids, which have no fractions; a matrix's first holds no ids.
    width = len(table.names)
    shares = [table.share(i, FRACTION) for i in range(min(width, 3))]
    if width == 3 and not shares[0] and min(shares[1:]) > 0.7:
        return [1, 2]
    return [0, 1] if width == 2 and len(table.rows) > 3 and min(shares) > 0.7 else []


def locate(table: Table, columns: list[int], sensors: Sequence[str], options: GraphOptions) -> Locations:
    points = _points(table, columns, options)
    column, ids = _id_column(table, columns, sensors), None
    row_names = np.array(names_of_rows(table, column), object)
    if column is not None:
        codes, ids = table.labels(column)
        first = np.unique(codes, return_index=True)[1]
        moved = ~np.isclose(points, points[first][codes], rtol=0, atol=1e-6, equal_nan=True).all(axis=1)
        if moved.any():
            row = int(moved.argmax())
            raise InputError(
                f"{table.where(row)}: the sensor id {shown(ids[codes[row]])} is repeated, "
                f"at another place than in row {table.rows[first[codes[row]]]}. Remove one of the two."
            )
        points, row_names = points[first], row_names[first]
    places = match(table.source, ids, len(points), sensors, options, table.notes)
    coordinates = np.full((len(sensors), 2), np.nan)
    coordinates[places[places >= 0]] = points[places >= 0]
    if np.isnan(coordinates).all():
        raise InputError(f"{table.source}: none of the data's sensors has coordinates there. Fill them in.")
    names = np.full(len(sensors), "", object)
    names[places[places >= 0]] = row_names[places >= 0]
    return Locations(coordinates, tuple(names) if any(names) else None)


def _points(table: Table, columns: list[int], options: GraphOptions) -> np.ndarray:
    if len(columns) == 1:
        parts = pc.extract_regex(as_text(table.column(columns[0])), POINT).flatten()
        points = np.stack([part.cast("float64").to_numpy(zero_copy_only=False) for part in parts], axis=1)
    else:
        points = read_numbers(table, columns, options.decimal, np.float64, "--graph-decimal")
    if (wrong := (np.abs(points) > (90, 360)).any(axis=1)).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{table.where(row)}: {points[row, 0]:g}, {points[row, 1]:g} is no latitude and longitude. "
            "Give both in degrees, under those names."
        )
    points[np.isnan(points).any(axis=1) | (points == 0).all(axis=1)] = np.nan  # 0, 0 stands for unknown
    return points


def _id_column(table: Table, coordinates: list[int], sensors: Sequence[str]) -> int | None:
    """The column that has most of the data's ids, or else the one whose name says so."""
    free = [i for i in range(min(len(table.names), 64)) if i not in coordinates]
    named = [i for i in table.named(headings.SENSOR, headings.ID) if i in free]
    known = SensorIndex(sensors)
    counters = set(table.named(headings.COUNTER)).difference(named)

    def merit(column: int) -> tuple[int, bool]:
        return known.count_named(table.labels(column)[1]), column in named

    best = max([i for i in free if i not in counters], key=merit, default=None)
    if best is not None and 2 * merit(best)[0] >= len(known):
        return best
    return next(iter(named or [i for i in free[:1] if i == 0 and i not in counters]), None)


def link_nearest(coordinates: np.ndarray, options: GraphOptions, notes: Notes) -> sparse.csr_array:
    """Each sensor with its nearest, both ways, since coordinates do not show the direction of traffic."""
    from scipy.spatial import KDTree

    count, known = len(coordinates), np.flatnonzero(~np.isnan(coordinates[:, 0]))
    if unknown := count - len(known):
        notes.add(NoteKind.GRAPH, f"Left {counted(unknown, 'sensor')} without coordinates unlinked.")
    if (nearest := min(options.neighbours, len(known) - 1)) < 1:
        return sparse.csr_array((count, count), dtype=np.float32)
    latitude, longitude = np.radians(coordinates[known]).T
    around = np.cos(latitude)
    points = np.stack([around * np.cos(longitude), around * np.sin(longitude), np.sin(latitude)], axis=1)
    # A tree cannot split sensors at one place, and would compare each of them with all the others.
    eligible = np.flatnonzero(pd.DataFrame(points).groupby([0, 1, 2]).cumcount() <= nearest)
    chords, found = KDTree(points[eligible]).query(points, nearest + 1)
    neighbours = eligible[found]
    others = neighbours != np.arange(len(known))[:, None]  # of two at one place, either may come first
    others &= others.cumsum(axis=1) <= nearest
    distances = 2 * EARTH_RADIUS * np.arcsin(np.minimum(chords[others] / 2, 1))
    # Neighbours' distances are much alike, so their standard deviation would be too small a scale.
    scale = float(np.sqrt(np.mean(np.square(distances))))
    notes.add(
        NoteKind.GRAPH,
        f"Read coordinates, and linked each sensor with its {nearest} nearest (--graph-neighbours), "
        f"weighed by exp(-(d / {scale:,.0f} m)^2).",
    )
    weights = gaussian(distances, scale, options.least_weight)
    matrix = adjacency(np.repeat(known, nearest), known[neighbours[others]], weights, count)
    return sparse.csr_array(matrix.maximum(matrix.T))
