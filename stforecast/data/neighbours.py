"""Each sensor's neighbours, along the road and from the readings. Nothing is quadratic in sensors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stforecast.data.arrays import Floats, Integers

# `alike` and `region` are the same sensors, weighted sharply and evenly.
RELATIONS = ("downstream", "upstream", "alike", "leading", "region")
ROAD_RELATIONS = 2
PLACES = 12  # neighbours in each relation, at most
LEADERS = 4
NEAREST_ROADS = 3  # links followed from each sensor, so that dense and sparse graphs look the same
HOP_WEIGHTS = (1.0, 0.4, 0.15)
SEARCH_ROWS = 2016  # a week at 5 minutes, 12 weeks at an hour
FEWEST_DAYS = 2  # correlations over fewer are mostly chance
LEAD_DAYS = 15 / 1440
BUCKET = 512  # sensors that are all compared with each other
SENSORS_AT_ONCE = 256  # so that their readings stay in the processor's cache


class Neighbours(NamedTuple):
    """Both are `[sensor, relation, place]`. An empty place has weight 0."""

    sensors: Integers
    weights: Floats


def strongest(matrix: sparse.csr_array, count: int) -> tuple[Integers, Floats]:
    """The columns and values of each row's largest entries, `[row, count]`, padded with zeros."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    order = np.lexsort((-matrix.data, rows))
    rank = np.arange(matrix.nnz) - matrix.indptr[rows]
    kept = rank < count
    columns = np.zeros((matrix.shape[0], count), np.int64)
    values = np.zeros(columns.shape, np.float32)
    columns[rows[kept], rank[kept]] = matrix.indices[order][kept]
    values[rows[kept], rank[kept]] = matrix.data[order][kept]
    return columns, values


def as_matrix(columns: Integers, values: Floats) -> sparse.csr_array:
    """The inverse of `strongest`. Entries in the same place add up."""
    size = len(columns)
    rows = np.repeat(np.arange(size), columns[0].size)
    return sparse.csr_array((values.ravel(), (rows, columns.ravel())), shape=(size, size))


def road_neighbours(roads: sparse.csr_array | None, sensors: int) -> Neighbours:
    """Up to three hops with and against the traffic. `roads[i, j] > 0` is a road from i to j."""
    shape = (sensors, ROAD_RELATIONS, PLACES)
    found = Neighbours(np.zeros(shape, np.int64), np.zeros(shape, np.float32))
    if roads is None:
        return found
    for relation, links in enumerate((roads, roads.T)):
        columns, weights = strongest(_without_loops(links), NEAREST_ROADS)
        total = weights.sum(1, keepdims=True)
        hop = as_matrix(columns, weights / total.clip(min=1e-30))
        walk, reach = hop, HOP_WEIGHTS[0] * hop
        for weight in HOP_WEIGHTS[1:]:
            walk = walk @ hop
            reach = reach + weight * walk
        found.sensors[:, relation], found.weights[:, relation] = strongest(_without_loops(reach), PLACES)
    return found


def find_neighbours(
    readings: Floats, time_of_day: Floats, rests: np.ndarray, steps_per_day: float, on_road: Neighbours
) -> Neighbours:
    """Adds to `on_road` the sensors whose departures from the usual go with, or precede, each one's.

    It goes by the latest of the `readings`, `[time, sensor]`. `rests` is `[time]`, True on a day off.
    """
    sensors = readings.shape[1]
    shape = (sensors, len(RELATIONS), PLACES)
    found = Neighbours(np.zeros(shape, np.int64), np.zeros(shape, np.float32))
    found.sensors[:, :ROAD_RELATIONS] = on_road.sensors
    found.weights[:, :ROAD_RELATIONS] = on_road.weights
    if len(readings) < FEWEST_DAYS * steps_per_day:
        return found

    latest = slice(-SEARCH_ROWS, None)
    departures = _departures(readings[latest], time_of_day[latest], rests[latest], steps_per_day)
    lead = max(1, round(LEAD_DAYS * steps_per_day))
    chance = 2 / np.sqrt(departures.shape[1])  # two standard errors of a correlation
    for members in _buckets(departures, np.arange(sensors)):
        own = departures[members]
        now, later = own[:, :-lead], own[:, lead:]
        surprises = _unit_rows(later - now * (now * later).sum(1, keepdims=True))
        alike, likeness = _best(own @ own.T - chance, PLACES)
        leaders, leading = _best(surprises @ now.T - chance, LEADERS)
        chosen = {
            "alike": (alike, likeness**4),
            "leading": (leaders, (3 * leading) ** 2),  # these correlations are seldom over a third
            "region": (alike, likeness),
        }
        for name, (columns, weights) in chosen.items():
            place = members, RELATIONS.index(name), slice(columns.shape[1])
            found.sensors[place] = members[columns]
            found.weights[place] = weights
    return found


def _without_loops(matrix: sparse.sparray) -> sparse.csr_array:
    return sparse.csr_array(sparse.triu(matrix, 1) + sparse.tril(matrix, -1))


def _departures(readings: Floats, time_of_day: Floats, rests: np.ndarray, steps_per_day: float) -> Floats:
    """`[sensor, row]`, each of length 1: the readings less their mean at that time on such days."""
    rows, sensors = readings.shape
    # A slot spans enough rows that its mean is not just the reading itself.
    slots_a_day = int(np.clip(rows / 12, 1, min(steps_per_day, 96)))
    slots = 2 * (time_of_day * slots_a_day + 1e-3).astype(np.int64) + rests
    departures = np.empty((sensors, rows), np.float32)
    for first in range(0, sensors, SENSORS_AT_ONCE):
        some = slice(first, first + SENSORS_AT_ONCE)
        departures[some] = _unit_rows(_less_slot_means(readings[:, some], slots).T)
    return departures


def _less_slot_means(readings: Floats, slots: Integers) -> Floats:
    rows = len(readings)
    seen = ~np.isnan(readings)
    values = np.where(seen, readings, np.float32(0))
    membership = sparse.csr_array((np.ones(rows, np.float32), (slots, np.arange(rows))))
    means = (membership @ values) / np.maximum(membership @ seen.astype(np.float32), 1)
    departures = (values - means[slots]) * seen
    departures *= np.abs(departures) > 1e-4 * np.abs(values).max(0)  # rounding error is no departure
    limit = 4 * departures.std(0)  # so that one shared spike makes no neighbours
    return departures.clip(-limit, limit)


def _unit_rows(matrix: Floats) -> Floats:
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    return matrix / lengths.clip(min=1e-30)


def _best(correlations: Floats, count: int) -> tuple[Integers, Floats]:
    np.fill_diagonal(correlations, 0)
    count = min(count, len(correlations))
    columns = np.argpartition(-correlations, count - 1, axis=1)[:, :count]
    return columns, np.take_along_axis(correlations, columns, 1).clip(min=0)


def _buckets(departures: Floats, members: Integers) -> Iterator[Integers]:
    """Halves the sensors along their first principal direction until each part is small."""
    if len(members) <= BUCKET:
        yield members
        return
    centred = departures[members]
    centred -= centred.mean(0)
    positions = np.random.default_rng(0).standard_normal(len(members), np.float32)
    for _ in range(4):  # power iteration
        positions = centred @ (positions @ centred)
        positions /= np.linalg.norm(positions) or 1
    for half in np.array_split(members[np.argsort(positions)], 2):
        yield from _buckets(departures, half)
