"""A simulated road network, for the demo and for tests. None of it is real traffic."""

import numpy as np
import pandas as pd
from scipy import sparse

from stforecast.data.scaling import SATURDAY
from stforecast.data.series import Series

FREQ = pd.Timedelta(minutes=5)
STEPS_PER_DAY = 288
ROAD_LENGTH = 8  # sensors
SPACING, TURN, BEND = 0.01, 1.45, -0.07  # degrees between sensors; radians between roads, and along one
JAM_SPEED = 15.0  # mph
SIMULATED = "simulated roads"


def simulate(sensors: int = 24, days: int = 14, seed: int = 0) -> tuple[Series, sparse.csr_array]:
    """Speeds in mph on one-way roads that merge, and their graph.

    Weekdays have two rush hours, and weekends a mild midday peak. Jams start more often in heavy
    traffic, travel upstream one sensor a step, and clear. Sensors drop out for hours at a time.
    """
    rng = np.random.default_rng(seed)
    index = pd.date_range("2024-01-01", periods=days * STEPS_PER_DAY, freq=FREQ)
    downstream = _downstream(sensors, rng)
    load = _load(index, sensors, rng)
    congestion = np.maximum(0.55 * load, _jams(load, downstream, rng))
    free_flow = rng.uniform(58, 70, sensors)
    speed = free_flow - (free_flow - JAM_SPEED) * congestion + rng.normal(0, 1.2, load.shape)
    for _ in range(max(sensors * days // 12, 1)):
        start = rng.integers(len(index))
        speed[start : start + rng.integers(6, 60), rng.integers(sensors)] = np.nan

    linked = np.flatnonzero(downstream != np.arange(sensors))
    graph = sparse.csr_array((np.ones(len(linked), np.float32), (linked, downstream[linked])), (sensors,) * 2)
    names = tuple(f"sim-{sensor:03d}" for sensor in range(sensors))
    values = np.maximum(speed, 1).astype(np.float32)[..., None]
    return Series(values, index, names, FREQ, source=SIMULATED, unit="mph"), graph


def lay_out(graph: sparse.csr_array) -> np.ndarray:
    """`[sensor, 2]`: a latitude and a longitude for each simulated sensor. They lie in the open sea."""
    places = np.full(graph.shape[0], 1 + 1j)  # 0, 0 would stand for unknown
    for sensor, downstream in zip(*graph.nonzero(), strict=True):
        road, along = divmod(sensor, ROAD_LENGTH)
        places[sensor] = places[downstream] + SPACING * np.exp(1j * (TURN * road + BEND * along))
    return np.stack([places.imag, places.real], 1)


def _downstream(sensors: int, rng: np.random.Generator) -> np.ndarray:
    """The sensor after each one. Every road ends on an earlier road, and sensor 0 leads nowhere."""
    downstream = np.maximum(np.arange(sensors) - 1, 0)
    for end in range(ROAD_LENGTH, sensors, ROAD_LENGTH):
        downstream[end] = rng.integers(end)
    return downstream


def _load(index: pd.DatetimeIndex, sensors: int, rng: np.random.Generator) -> np.ndarray:
    """`[time, sensor]` from 0 to 1. A road is busier either in the morning or in the evening."""
    hour = (index.hour + index.minute / 60).to_numpy()[:, None]
    inbound = np.repeat(rng.uniform(0.25, 0.95, sensors), ROAD_LENGTH)[:sensors]

    def peak(at: float, width: float) -> np.ndarray:
        return np.exp(-(((hour - at) / width) ** 2))

    weekday = inbound * peak(8, 1.2) + (1.2 - inbound) * peak(17.5, 1.5)
    weekend = (index.day_of_week >= SATURDAY)[:, None]
    busyness = np.repeat(rng.uniform(0.75, 1.05, len(index) // STEPS_PER_DAY), STEPS_PER_DAY)[:, None]
    return busyness * np.where(weekend, 0.25 * peak(13, 3), weekday)


def _jams(load: np.ndarray, downstream: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`[time, sensor]` from 0 to 1: an incident holds its sensor, and each sensor follows the next."""
    jams = np.zeros_like(load)
    remaining = np.zeros(load.shape[1])
    for step in range(1, len(load)):
        struck = rng.random(len(remaining)) < 0.0006 + 0.006 * load[step]
        remaining = np.where(struck, rng.integers(6, 24, len(remaining)), remaining - 1)
        queue = np.maximum(0.9 * jams[step - 1, downstream], 0.7 * jams[step - 1])
        jams[step] = np.where(remaining > 0, 1, queue)
    return jams
