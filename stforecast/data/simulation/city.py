"""A simulated city's motorways, with names and places, to show the dashboard. None of it is real traffic."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter

from stforecast.data.series import Series
from stforecast.data.simulate import FREQ, SIMULATED, STEPS_PER_DAY
from stforecast.data.simulation.demand import drift
from stforecast.data.simulation.freeways import CELLS, KMH, drive, random_roads

UNIT = "km/h"
RECIPE = {"model": "pretrained", "epochs": 0, "probe": False, "unit": UNIT}  # of `demo --city`
SEED = 3
START, DAYS = "2024-03-01 09:00", 14  # so a replay of the test period begins on a weekday afternoon
SITES = CELLS // 2  # on each road, each with a sensor for either direction
CENTRE = 1 + 1j  # degrees east and north, in the open sea
KM_A_DEGREE = 111.2
HALF_WIDTH_KM = 0.015  # from the middle of a road to that of a carriageway
TOWNS = ("Alder", "Birch", "Crane", "Elm", "Fern", "Hazel", "Lark", "Otter")
ENDINGS = ("bridge", "field", " Cross", "ford", " Park", "gate", " Hill", "wick")


class Motorway(NamedTuple):
    name: str
    directions: tuple[str, str]  # along its course, and back
    course: tuple[complex, ...]  # in km east and north of the centre


MOTORWAYS = (
    Motorway("M1", ("northbound", "southbound"), (-3 - 10j, -0.5 - 5j, 0.6, 0.2 + 5j, 3 + 10j)),
    Motorway("M4", ("eastbound", "westbound"), (-11 + 2j, -5.5 + 0.2j, 0.3 + 0.8j, 6 - 0.8j, 11 - 3j)),
    Motorway("A10", ("eastbound", "westbound"), (-7.6 + 2.2j, -5 + 6j, 0.3 + 7.2j, 5.6 + 5j, 8 - 0.2j)),
    Motorway("A20", ("eastbound", "westbound"), (-7.8 - 0.6j, -5.5 - 5j, -0.7 - 7j, 4.5 - 6.2j, 7.8 - 2.9j)),
)
CARRIAGEWAYS = 2 * len(MOTORWAYS)
SENSORS = tuple(f"city-{sensor:03d}" for sensor in range(CARRIAGEWAYS * SITES))


def city_speeds(days: int = DAYS) -> Series:
    random = np.random.default_rng(SEED)
    times = pd.date_range(START, periods=days * STEPS_PER_DAY, freq=FREQ)
    roads = random_roads(random, pairs=CARRIAGEWAYS)
    traffic = drive(random, roads, times)
    free_speed = roads.free_speed * traffic.free_speed
    freedom = (traffic.flow + 1e-6) / (traffic.vehicles * free_speed + 1e-6)
    freedom = gaussian_filter(freedom.clip(0.1, 1), (0.8, 0, 0.7))  # no queue has a sharp end
    # The second road of each pair only feeds the first, and has no sensors.
    speeds = (KMH * free_speed * freedom)[:, ::2, ::2].reshape(len(times), -1)
    speeds *= 1 + 0.025 * drift(random, speeds.shape, 2)
    speeds[drift(random, speeds.shape, 60) > 2.2] = np.nan
    return Series(speeds.astype(np.float32)[..., None], times, SENSORS, FREQ, source=SIMULATED)


def city_roads() -> sparse.csr_array:
    """Each sensor leads to the next on its carriageway."""
    starts = np.arange(len(SENSORS)).reshape(CARRIAGEWAYS, SITES)[:, :-1].ravel()
    return sparse.csr_array((np.ones(len(starts), np.float32), (starts, starts + 1)), (len(SENSORS),) * 2)


def city_locations() -> pd.DataFrame:
    """A table as `--coordinates` takes it."""
    sites = np.random.default_rng(SEED).permutation(["".join(each) for each in product(TOWNS, ENDINGS)])
    carriageways = []
    for motorway, names in zip(MOTORWAYS, sites.reshape(-1, SITES), strict=True):
        course = CubicSpline(np.linspace(0, 1, len(motorway.course)), motorway.course)
        along = np.linspace(0, 1, SITES)
        to_the_right = -1j * course(along, 1) / np.abs(course(along, 1))
        for direction, way in zip(motorway.directions, (1, -1), strict=True):
            places = CENTRE + (course(along) + way * HALF_WIDTH_KM * to_the_right) / KM_A_DEGREE
            columns = {"name": names, "latitude": places.imag, "longitude": places.real}
            carriageways.append(pd.DataFrame(columns).assign(road=motorway.name, direction=direction)[::way])
    return pd.concat(carriageways, ignore_index=True).assign(sensor=SENSORS)
