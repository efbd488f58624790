"""Simulated demand for travel: days with peaks, weekends, holidays and slow random change."""

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter

from stforecast.data.arrays import Floats

FRIDAY, SATURDAY, SUNDAY, HOLIDAY = 4, 5, 6, 7  # kinds of day, after Monday to Thursday
HOLIDAY_EVERY = 37  # days. It is no multiple of a week, so holidays fall on every weekday
HOLIDAYS_A_YEAR = 10


def step_minutes(times: pd.DatetimeIndex) -> float:
    return (times[1] - times[0]) / pd.Timedelta(minutes=1)


def holidays_among(times: pd.DatetimeIndex) -> np.ndarray:
    """`[time]`: whether it is a holiday in the simulated places."""
    return _dates(times) % HOLIDAY_EVERY == 0


def _dates(times: pd.DatetimeIndex) -> np.ndarray:
    return times.to_numpy("datetime64[D]").astype(np.int64)


def _work_on_holidays(random: Generator, times: pd.DatetimeIndex) -> Floats:
    """`[time, 1]`, from 0 to 1. In some places most people work on some holidays, the same ones each year."""
    minor = random.random(HOLIDAYS_A_YEAR) < random.uniform(-0.3, 0.6)
    work = (minor * random.uniform(0.4, 1, HOLIDAYS_A_YEAR)).astype(np.float32)
    return (work[_dates(times) // HOLIDAY_EVERY % HOLIDAYS_A_YEAR] * holidays_among(times))[:, None]


def drift(random: Generator, shape: tuple[int, ...], memory: float) -> Floats:
    """Noise of variance 1 that forgets along the first axis, by 1/e in `memory` steps."""
    keep = np.exp(-1 / memory)
    shocks = random.standard_normal(shape, np.float32)
    shocks[1:] *= np.sqrt(1 - keep**2)
    return lfilter([1], [1, -keep], shocks, axis=0).astype(np.float32)


def _daily_pattern(random: Generator, rows: int, places: int, memory: float) -> Floats:
    """`[row, place]`: `drift` over a day of so many rows, whose end runs on into its start."""
    keep = np.exp(-1 / memory)
    shocks = np.fft.rfft(random.standard_normal((rows, places)), axis=0)
    response = np.fft.rfft(keep ** np.arange(rows))[:, None]
    length = np.linalg.norm(keep ** np.arange(rows))
    return (np.fft.irfft(shocks * response, rows, axis=0) / length).astype(np.float32)


def habits(random: Generator, times: pd.DatetimeIndex, places: int, memory_minutes: float) -> Floats:
    """`[time, place]`, of variance 1: small peaks that come back, as from a timetable or a school.

    A part comes back every day, a part on days of work or of rest, and a part on one day of the week.
    """
    minutes = step_minutes(times)
    rows = round(1440 / minutes)
    row = ((60 * times.hour + times.minute) // minutes).to_numpy(np.int64)
    weekday = np.where(holidays_among(times), SUNDAY, times.day_of_week)
    kinds = np.zeros_like(weekday), (weekday >= SATURDAY).astype(np.int64), weekday
    total = np.zeros((len(times), places), np.float32)
    for kind, share in zip(kinds, random.dirichlet([2, 3, 1]), strict=True):
        patterns = _daily_pattern(random, rows, 7 * places, memory_minutes / minutes)
        total += np.sqrt(share) * patterns.reshape(rows, 7, places)[row, kind]
    return total


def rain(random: Generator, times: pd.DatetimeIndex) -> Floats:
    """From 0 to 1. It rains about a tenth of the time, for hours on end."""
    return (drift(random, (len(times),), 360 / step_minutes(times)) - 1.2).clip(0, 1)


def daily_demand(random: Generator, times: pd.DatetimeIndex, places: int, peakiness: float = 1) -> Floats:
    """`[time, place]`, about 1 at an ordinary weekday's peak. Motorways have a `peakiness` near 1."""
    hours = (times.hour + times.minute / 60).to_numpy(np.float32)[:, None]
    kinds = np.where(holidays_among(times), HOLIDAY, times.day_of_week)

    def between(low: float, high: float) -> Floats:
        return random.uniform(low, high, places).astype(np.float32)

    def peak(hour: Floats, width: Floats) -> Floats:
        return np.exp(-0.5 * (((hours - hour + 12) % 24 - 12) / width) ** 2)

    shift = np.float32(random.uniform(-0.7, 0.7))
    morning = between(0, 1)
    wakes = 1 / (1 + np.exp((shift + between(5, 6.8) - hours) * between(1.5, 3)))
    stays_up = 1 / (1 + np.exp((hours - shift - between(19, 22)) * between(0.6, 1.1)))
    night = between(0.03, 0.1) + 0.08 * peak(between(23, 24), between(1, 2))
    early = shift + between(7, 8.3), between(0.7, 1.5) / np.float32(peakiness**0.4)
    late = shift + between(16, 18), between(1, 2.2) / np.float32(peakiness**0.4)
    commute = (0.05 + 0.35 * morning) * peak(*early) + (0.4 - 0.35 * morning) * peak(*late)
    workday = night + between(0.5, 0.75) * wakes * stays_up + peakiness * commute
    leisure = night + between(0.45, 0.85) * peak(shift + between(13, 16), between(3.5, 5))
    leisure += between(0, 0.15) * peak(between(21, 24), between(1.5, 2.5))

    working = np.ones((HOLIDAY + 1, places), np.float32)  # how far each kind of day is a workday
    working[FRIDAY], working[SATURDAY] = between(0.7, 1), between(0, 0.2)
    working[SUNDAY], working[HOLIDAY] = 0, between(0, 0.3)
    volume = 1 + 0.02 * random.standard_normal((HOLIDAY + 1, places), np.float32)
    volume[FRIDAY] += 0.03
    volume[SUNDAY:] -= 0.08
    at_work = np.maximum(working[kinds], _work_on_holidays(random, times))
    demand = volume[kinds] * (at_work * workday + (1 - at_work) * leisure)
    return demand / workday.max(0)
