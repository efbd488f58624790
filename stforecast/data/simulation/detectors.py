"""Simulated networks, as detectors would report them: with noise, outages and a road graph."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.sparse.csgraph import dijkstra

from stforecast.data.arrays import Floats, Integers
from stforecast.data.simulation.demand import daily_demand, drift, habits, rain
from stforecast.data.simulation.freeways import (
    CELL_KM,
    CELLS,
    KMH,
    TICKS_A_MINUTE,
    Freeways,
    drive,
    random_roads,
)

DETECTED_KM = 0.0065  # a vehicle's length and the loop's
DETECTOR_SHARE = 0.4  # of the cells
GRAPH_REACH_KM = 5.0
QUIET_TOWNS = 0.2  # the share whose counts are mostly zero, as at bus stops


class SimulatedNetwork(NamedTuple):
    tables: dict[str, pd.DataFrame]  # by measure; every sensor's name begins with "simulated"
    roads: sparse.csr_array | None


def simulate_freeways(seed: int, pairs: int = 12, days: int = 28, minutes: int = 5) -> SimulatedNetwork:
    """Speed in km/h, flow in vehicles an interval, and occupancy as a share of the time."""
    random = np.random.default_rng(seed)
    times = _times(random, days, minutes)
    roads = random_roads(random, pairs)
    traffic = drive(random, roads, times)
    cells = np.flatnonzero(random.random(roads.lanes.size) < DETECTOR_SHARE)
    shape = (len(times), len(cells))

    def detected(values: Floats) -> Floats:
        return values.reshape(*values.shape[:-2], -1)[..., cells]

    def between(low: float, high: float) -> Floats:
        return random.uniform(low, high, len(cells)).astype(np.float32)

    flow, vehicles = detected(traffic.flow), detected(traffic.vehicles)
    free_speed = detected(roads.free_speed * traffic.free_speed)
    # Lanes break down at different places and times, which blurs the ends of a queue.
    freedom = (traffic.flow + 1e-6) / (traffic.vehicles * roads.free_speed * traffic.free_speed + 1e-6)
    freedom = detected(gaussian_filter(freedom.clip(0.03, 1), (2 / minutes, 0, 0.7)))
    load = flow / detected(roads.capacity)
    expected = flow * minutes * TICKS_A_MINUTE
    counts = np.round(expected + between(0.5, 1.3) * np.sqrt(expected) * drift(random, shape, 0.3)).clip(0)

    # Drivers slow down before a road is full, and stop and go within a queue.
    speed = KMH * free_speed * between(0.9, 1.05) * freedom ** between(0.6, 1.3)
    speed *= 1 - between(0.02, 0.2) * load.clip(max=1.1) ** between(2, 4)
    speed *= 1 - between(-0.02, 0.08) * np.exp(-6 * load)  # lorries weigh more at night
    speed *= np.exp(between(0.04, 0.2) * (3 * (1 - freedom)).clip(max=1) * drift(random, shape, 6 / minutes))
    speed += between(0.3, 2) * drift(random, shape, 60 / minutes)
    sampling = np.exp(between(np.log(4), np.log(35))) / np.sqrt(counts + 2)
    speed += sampling * drift(random, shape, 0.5)
    slow_vehicle = random.random(shape) < between(0, 1) ** 3 * 0.02 / (load + 0.08)
    speed -= slow_vehicle * random.exponential(9, shape).astype(np.float32)
    ceiling = np.where(random.random(len(cells)) < 0.3, np.quantile(speed, 0.9, axis=0), np.inf)
    speed = speed.clip(3, ceiling)

    occupancy = vehicles / detected(roads.lanes) / CELL_KM * DETECTED_KM * (counts + 1) / (expected + 1)
    measures = {"speed": speed, "flow": counts, "occupancy": occupancy.clip(0, 1)}
    return SimulatedNetwork(_tables(random, times, measures), _road_graph(roads, cells))


def simulate_streets(
    seed: int, places: int = 60, days: int | None = None, minutes: int = 15
) -> SimulatedNetwork:
    """Counts and speeds in a town: demand with weather, events and bunched arrivals, and no queues.

    Speeds follow the Bureau of Public Roads' curve, and are the mean of the few vehicles that were timed.
    """
    random = np.random.default_rng(seed)
    days = days or (1000 if minutes >= 30 else 56)  # at long intervals, the model reads a year back
    times = _times(random, days, minutes)
    shape = (len(times), places)

    def between(low: float, high: float) -> Floats:
        return random.uniform(low, high, places).astype(np.float32)

    load = daily_demand(random, times, places, peakiness=float(np.exp(random.uniform(-0.5, 1.8))))
    individuality = np.exp(random.uniform(-0.7, 1))
    change = individuality * between(0.02, 0.18) * habits(random, times, places, random.uniform(8, 90))
    district = random.integers(0, 6, places)
    unsteady = random.uniform(0.15, 1.5)
    change += unsteady * 0.05 * drift(random, (len(times), 1), 600 / minutes)
    change += unsteady * 0.06 * drift(random, (len(times), 6), 90 / minutes)[:, district]
    change += unsteady * between(0.02, 0.1) * drift(random, shape, 5000 / minutes)
    change += unsteady * between(0.02, 0.1) * drift(random, shape, 40 / minutes)
    change += unsteady * (drift(random, shape, 150 / minutes) - 2.6).clip(min=0)  # events
    change -= random.uniform(0, 0.6) * rain(random, times)[:, None]
    load *= np.exp(change)

    busiest = random.uniform(-4.5, -1) if random.random() < QUIET_TOWNS else random.uniform(0, 3.5)
    expected = load * minutes * np.exp(busiest + between(-1.2, 1.2))
    bunching = between(0.01, 1.5)
    counts = random.poisson(random.gamma(expected / bunching, bunching)).astype(np.float32)
    timed = random.poisson(load * minutes * np.exp(between(-1.5, 1.5)))
    speed = between(30, 80) / (1 + between(0.05, 1) * load ** between(1, 5))
    speed *= np.exp(between(0.08, 0.3) * drift(random, shape, 4 / minutes) / np.sqrt(1 + timed / 3))
    # With no vehicle to time, a detector repeats its last speed.
    held = pd.DataFrame(np.where(timed > 0, speed.round(), np.nan)).ffill().to_numpy()
    return SimulatedNetwork(_tables(random, times, {"speed": held, "flow": counts}), None)


def simulate_transit(seed: int, stations: int = 40, days: int = 35, minutes: int = 15) -> SimulatedNetwork:
    """Entries and then exits at the stations of a line that closes at night. Whoever enters leaves later."""
    random = np.random.default_rng(seed)
    times = _times(random, days, minutes)
    shape = (len(times), stations)
    load = daily_demand(random, times, stations, peakiness=float(np.exp(random.uniform(1, 2.5))))
    change = random.uniform(0.05, 0.25) * habits(random, times, stations, random.uniform(15, 90))
    change += random.uniform(0.01, 0.05) * drift(random, (len(times), 1), 900 / minutes)
    change += random.uniform(0, 0.06, stations) * drift(random, shape, 10_000 / minutes)
    change += random.uniform(0.01, 0.07, stations) * drift(random, shape, 300 / minutes)
    change += (drift(random, shape, 90 / minutes) - 2.9).clip(min=0)  # events
    hours = (times.hour + times.minute / 60).to_numpy()
    is_open = (hours >= random.uniform(5, 6.2)) & (hours < random.uniform(22.5, 24))
    size = minutes * np.exp(random.uniform(2.5, 4.5) + 0.7 * random.standard_normal(stations))
    expected = load * np.exp(change) * size * is_open[:, None]
    bunching = random.uniform(0.1, 3, stations)  # buses and trains bring passengers in groups
    entries = random.poisson(random.gamma(expected / bunching + 1e-9, bunching))

    apart = np.abs(np.subtract.outer(np.arange(stations), np.arange(stations)))
    pull = size * np.exp(-apart / random.uniform(3, 10)) * (apart > 0)
    destinations = pull / pull.sum(1, keepdims=True)
    journeys = np.round((6 + 2.5 * apart) / minutes).astype(int)  # in rows
    arriving = sum(
        np.roll(entries, rows, 0) @ (destinations * (journeys == rows)) for rows in np.unique(journeys)
    )
    # A step holds one train more or less, by a timetable that holds from day to day.
    trains = habits(random, times, stations, 0.1) + random.uniform(0.2, 1) * drift(random, shape, 0.1)
    exits = random.poisson(arriving * np.exp(random.uniform(0.3, 1.5) / minutes * trains))
    counts = np.where(is_open[:, None], np.hstack([entries, exits]), np.nan)
    return SimulatedNetwork(_tables(random, times, {"flow": counts}), None)


def _times(random: Generator, days: int, minutes: int) -> pd.DatetimeIndex:
    start = pd.Timestamp("2023-01-01") + pd.Timedelta(days=int(random.integers(365)))
    return pd.date_range(start, periods=days * 1440 // minutes, freq=f"{minutes}min", name="timestamp")


def _tables(
    random: Generator, times: pd.DatetimeIndex, measures: dict[str, Floats]
) -> dict[str, pd.DataFrame]:
    """Single detectors fail now and then, and so does the whole feed."""
    rows, sensors = measures["flow"].shape
    missing = drift(random, (rows, sensors), 40) > random.uniform(1.8, 4, sensors)
    missing |= drift(random, (rows, 1), 20) > 2.3
    names = [f"simulated-{sensor}" for sensor in range(sensors)]
    return {
        measure: pd.DataFrame(np.where(missing, np.nan, values).astype(np.float32), times, names)
        for measure, values in measures.items()
    }


def _road_graph(roads: Freeways, cells: Integers) -> sparse.csr_array:
    """A Gaussian of the distance by road between detectors, as the common benchmarks have."""
    every = np.arange(roads.lanes.size).reshape(-1, CELLS)
    starts = np.concatenate([every[:, :-1].ravel(), every[1::2, -1]])
    ends = np.concatenate([every[:, 1:].ravel(), every[0::2, 0] + roads.junction])
    links = sparse.csr_array((np.full(len(starts), CELL_KM), (starts, ends)), shape=(every.size,) * 2)
    distances = dijkstra(links, indices=cells, limit=GRAPH_REACH_KM)[:, cells]
    return sparse.csr_array(np.exp(-((2 * distances / GRAPH_REACH_KM) ** 2)) * (distances > 0))


SIMULATORS = {"freeways": simulate_freeways, "streets": simulate_streets, "transit": simulate_transit}
