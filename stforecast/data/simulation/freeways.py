"""Simulated freeways, by the cell transmission model (Daganzo 1994 and 1995).

Roads come in pairs, of which the second merges into the first. They have on-ramps with queues, off-ramps,
bottlenecks, a drop in capacity once a queue forms, incidents and rain. Amounts are vehicles in a cell, or
vehicles in a tick; speeds are cells in a tick.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from stforecast.data.arrays import Floats, Integers
from stforecast.data.simulation.demand import daily_demand, drift, rain, step_minutes

CELLS = 32  # on each road
CELL_KM = 0.7
TICKS_A_MINUTE = 3  # so that no vehicle under 126 km/h crosses a whole cell in a tick
TICKS_AN_HOUR = 60 * TICKS_A_MINUTE
KMH = CELL_KM * TICKS_AN_HOUR  # one cell in a tick
INCIDENTS = 0.06  # in a cell in a day at full demand
RAMP_CAPACITY = 0.3  # of the road's
DIVERSION = 0.25  # the share of drivers who would stay away from a road that is one long queue
PATIENCE_TICKS = 60  # drivers stay away from an on-ramp whose queue takes so long to clear


class Freeways(NamedTuple):
    """Each is `[road, cell]`, unless it says otherwise."""

    lanes: Floats
    capacity: Floats
    free_speed: Floats
    wave_speed: Floats  # at which a queue grows backwards
    jam: Floats  # the most that a cell holds
    drop: Floats  # the share of capacity lost in a queue
    entering: Floats  # the on-ramp's demand at the peak; in the first cell, the road's own
    leaving: Floats  # the share of a cell's outflow that takes its off-ramp
    junction: Integers  # [pair]: the cell of the first road that the second one feeds


class Traffic(NamedTuple):
    """Means over each interval, `[time, road, cell]`, and the books of the whole simulation."""

    flow: Floats
    vehicles: Floats
    free_speed: Floats  # [time, road, 1]: the share of it that the weather leaves
    arrived: float
    departed: float
    remaining: float  # on the roads and in the ramps' queues


def random_roads(random: Generator, pairs: int) -> Freeways:
    shape = (2 * pairs, CELLS)

    def by_road(low: float, high: float) -> Floats:
        return np.repeat(random.uniform(low, high, (shape[0], 1)), CELLS, 1).astype(np.float32)

    junction = random.integers(CELLS // 3, CELLS - 4, pairs)
    lanes = np.floor(by_road(2, 6))
    merged = np.arange(CELLS) >= junction[:, None]
    lanes[0::2] += merged * lanes[1::2]
    ordinary = lanes * by_road(1800, 2200) / TICKS_AN_HOUR
    bottleneck = random.random(shape) < 0.09
    bottleneck[:, :4] = False
    bottleneck[np.arange(0, shape[0], 2), junction] = True  # weaving
    capacity = ordinary * np.where(bottleneck, random.uniform(0.8, 0.95, shape), 1)
    free_speed = by_road(95, 120) * random.uniform(0.97, 1.03, shape) / KMH
    wave_speed = by_road(14, 24) / KMH

    # Each on-ramp brings the road back to about the load that it had before the off-ramps.
    load = random.uniform(0.95, 1.15) * by_road(0.9, 1.25) * random.uniform(0.93, 1.07, shape)
    leaving = (random.random(shape) < 0.35) * random.uniform(0.03, 0.16, shape)
    leaving[1::2, -1] = 0
    has_ramp = random.random(shape) < 0.4
    has_ramp[:, 0] = True
    entering = np.zeros(shape)
    carried = np.zeros(shape[0])
    for cell in range(CELLS):
        carried[0::2] += (junction == cell) * (load * ordinary)[1::2, -1]
        wanted = load[:, cell] * ordinary[:, cell]
        entering[:, cell] = has_ramp[:, cell] * (wanted - carried).clip(min=0)
        carried = (carried + entering[:, cell]) * (1 - leaving[:, cell])

    jam = ordinary / free_speed + ordinary / wave_speed
    fields = lanes, capacity, free_speed, wave_speed, jam, by_road(0.02, 0.1), entering, leaving
    return Freeways._make([*(each.astype(np.float32) for each in fields), junction])


def drive(random: Generator, roads: Freeways, times: pd.DatetimeIndex) -> Traffic:
    minutes = step_minutes(times)
    ticks = round(minutes * TICKS_A_MINUTE)
    shape = (len(times), *roads.capacity.shape)
    wet = rain(random, times)[:, None, None]
    demand = _demand(random, times, shape[1])
    arrivals = roads.entering * demand * (1 + 0.07 * drift(random, shape, 15 / minutes)).clip(min=0)
    unsteady = random.uniform(0.015, 0.06, (shape[1], 1)).astype(np.float32)
    capacities = roads.capacity * (1 - 0.12 * wet) * (1 + unsteady * drift(random, shape, 12 / minutes))
    _add_incidents(random, capacities, demand * (1 + wet), minutes)
    weather = np.broadcast_to(1 - 0.12 * wet, (*shape[:2], 1))

    ramp_capacity = RAMP_CAPACITY * roads.capacity
    ramp_capacity[:, 0] = roads.capacity[:, 0] * 1.2
    junctions = np.arange(0, shape[1], 2), roads.junction
    staying = 1 - roads.leaving
    vehicles, queues = np.zeros((2, *shape[1:]), np.float32)
    flows, occupied = np.zeros((2, *shape), np.float32)
    arrived = departed = 0.0
    for time, capacity in enumerate(capacities):
        speed = roads.free_speed * weather[time]
        critical = 1.1 * capacity / speed
        discharge = capacity * (1 - roads.drop)
        arriving = arrivals[time] * (1 - queues / (PATIENCE_TICKS * ramp_capacity)).clip(min=0)
        arriving *= 1 - DIVERSION * (vehicles > critical).mean(1, keepdims=True, dtype=np.float32)
        for _ in range(ticks):
            queues += arriving
            sending = np.minimum(speed * vehicles, np.where(vehicles > critical, discharge, capacity))
            room = np.minimum(1.15 * roads.capacity, roads.wave_speed * (roads.jam - vehicles))
            from_ramp = np.minimum(queues, ramp_capacity)
            onward = sending * staying
            offered = from_ramp.copy()
            offered[:, 1:] += onward[:, :-1]
            offered[junctions] += onward[1::2, -1]
            # Streams that meet share the room by what they offer. A queue holds up the off-ramp too.
            admitted = np.minimum(room / (offered + 1e-9), 1)
            sending[:, :-1] *= admitted[:, 1:]
            sending[1::2, -1] *= admitted[junctions]
            queues -= from_ramp * admitted
            occupied[time] += vehicles
            vehicles += offered * admitted - sending
            flows[time] += sending
        arrived += ticks * float(arriving.sum())
        departed += float((flows[time] * roads.leaving).sum() + (flows[time] * staying)[0::2, -1].sum())
    remaining = float(vehicles.sum() + queues.sum())
    return Traffic(flows / ticks, occupied / ticks, weather, arrived, departed, remaining)


def _demand(random: Generator, times: pd.DatetimeIndex, roads: int) -> Floats:
    """`[time, road, 1]`. It strays for days in the whole region, and for hours on each road."""
    rows, minutes = len(times), step_minutes(times)
    strays = 0.02 * drift(random, (rows, 1), 1000 / minutes)
    strays = strays + 0.03 * drift(random, (rows, roads), 1000 / minutes)
    strays += 0.03 * drift(random, (rows, roads), 60 / minutes)
    return (daily_demand(random, times, roads) * (1 + strays))[..., None]


def _add_incidents(random: Generator, capacities: Floats, risk: Floats, minutes: float) -> None:
    chance = INCIDENTS * minutes / 1440 * (0.15 + risk**2)
    for time, road, cell in np.argwhere(random.random(capacities.shape, np.float32) < chance):
        rows = 1 + int(random.lognormal(np.log(25), 0.7) / minutes)
        capacities[time : time + rows, road, cell] *= random.uniform(0.35, 0.95)
