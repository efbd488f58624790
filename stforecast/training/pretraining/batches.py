"""Batches for pretraining: small groups of neighbouring sensors, from every network at once."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy import sparse
from torch import Tensor

from stforecast.data.arrays import Floats, Integers
from stforecast.data.neighbours import (
    FEWEST_DAYS,
    ROAD_RELATIONS,
    SEARCH_ROWS,
    Neighbours,
    as_matrix,
    find_neighbours,
    road_neighbours,
    strongest,
)
from stforecast.data.scaling import steps_per_day
from stforecast.models.pretrained.almanac import BLOCK, WINDOW, Almanac, Outlook, blocks_in
from stforecast.models.pretrained.limits import LONGEST_HORIZON
from stforecast.training.pretraining.augmentation import Dice, DrawnExamples
from stforecast.training.pretraining.networks import CorpusNetwork
from stforecast.training.pretraining.recipe import Sampling

MEMBERS = 8  # sensors in a group. In a larger one, the rows of a batch are too much alike
LONGEST_CUT_DAYS = 28
CANDIDATES = 8  # windows looked at for each one drawn
ALONE = 0.05  # the chance that a group's sensors hear no neighbours at all
HANDICAP = 3  # errors from under a day of history are many times larger, and would drown the others


class Groups(NamedTuple):
    """Each begins with an axis of groups."""

    history: Tensor  # [MEMBERS, 1 + DAYS, SPAN]
    likeness: Tensor  # these four are an `Outlook`'s
    freshness: Tensor
    day_facts: Tensor
    clock: Tensor
    links: Tensor  # [MEMBERS, relation, MEMBERS]: the weight of each member as another's neighbour
    targets: Tensor  # [MEMBERS, BLOCK]
    unit: Tensor  # [MEMBERS]: a typical error there, by which the loss is divided

    @property
    def outlook(self) -> Outlook:
        return Outlook(self.history.new_empty(0), self.likeness, self.freshness, self.day_facts, self.clock)

    def to(self, device: str) -> "Groups":
        return Groups._make(field.to(device, non_blocking=True) for field in self)

    def unbind(self) -> list["Groups"]:
        """Along the first axis."""
        return [Groups._make(fields) for fields in zip(*self, strict=True)]


class Sampler:
    """Of one network, with its neighbours as they would have been found at a few times along it."""

    def __init__(self, network: CorpusNetwork) -> None:
        series = network.series
        self.share, self.is_speed = network.share, network.is_speed
        self.steps_per_day = steps_per_day(series.freq)
        self.blocks = blocks_in(LONGEST_HORIZON / series.freq)
        self.holidays, self.weekend = network.holidays, network.weekend
        self.time_of_day, self.weekday = series.calendar().T
        self.dates = series.dates()
        self.near_holiday = np.isin(self.dates, network.holidays) | np.isin(self.dates + 1, network.holidays)
        readings = series.values[..., 0]
        self.rows, self.sensors = readings.shape
        # [sensor, row]; the last column stands for any row that cannot be read
        self.readings = np.pad(np.ascontiguousarray(readings.T), [(0, 0), (0, 1)], constant_values=np.nan)
        self.origins = WINDOW + np.flatnonzero(~np.isnan(readings[WINDOW + 1 :]).all(1))
        self.units = _typical_errors(readings, self.steps_per_day)
        self.levels = np.abs(np.nan_to_num(readings)).sum(0) / np.maximum((~np.isnan(readings)).sum(0), 1)
        self.never_negative = bool(np.nanmin(readings) >= 0)

        searched = np.array([0, *(SEARCH_ROWS // 2**halving for halving in (5, 3, 2, 1))])
        self.searched = np.concatenate(
            [searched[searched < self.rows], np.arange(SEARCH_ROWS, self.rows, SEARCH_ROWS)]
        )
        on_road = road_neighbours(network.roads, self.sensors)
        rests = np.isin(self.weekday, network.weekend)
        found = [
            find_neighbours(
                readings[:stop], self.time_of_day[:stop], rests[:stop], self.steps_per_day, on_road
            )
            for stop in self.searched
        ]
        self.neighbours = Neighbours(*map(np.stack, zip(*found, strict=True)))
        self.members = np.stack([_members(each) for each in found])

    @cached_property
    def almanac(self) -> Almanac:
        """Made late, since each tensor that is sent from another process holds a file open."""
        return Almanac(self.steps_per_day, self.holidays, self.weekend)

    def draw(self, random: Generator, count: int, sampling: Sampling) -> Groups:
        dice = Dice(random, count)
        centre, origin = self._windows(random, count, sampling)
        search = np.searchsorted(self.searched, origin, side="right") - 1
        sensors = self.members[search, centre]
        # At long intervals, most forecasts are for a day or more.
        later = dice.sometimes(sampling.later_block * (2 if self.steps_per_day <= 48 else 1))
        lead = later * BLOCK * dice.log_uniform(1, self.blocks)
        # A cut history is one window, or spread evenly over the orders of magnitude from there.
        cut = dice.log_uniform(WINDOW / 2, LONGEST_CUT_DAYS * self.steps_per_day).clip(min=WINDOW)
        kept = np.where(dice.sometimes(sampling.short_history), np.minimum(cut, origin + 1), origin + 1)

        outlook = self._outlook(random, origin, lead)
        offsets = outlook.offsets.numpy()
        readable = (offsets <= 0) & (offsets > -kept[:, None, None])
        rows = np.where(readable, origin[:, None, None] + offsets, self.rows)
        target_rows = np.minimum((origin + lead)[:, None] + np.arange(1, BLOCK + 1), self.rows)
        examples = self._examples(sensors, rows, target_rows)

        merged = dice.some(sampling.merge)
        others = self.members[search[merged], random.integers(self.sensors, size=len(merged))]
        examples.add(random, merged, self._examples(others, rows[merged], target_rows[merged]))
        examples.warp(random, dice.some(sampling.warp * self.never_negative))
        examples.add_noise(random, dice.some(sampling.noise * self.is_speed), self.never_negative)
        examples.lose_days(dice, sampling.lost_days)
        examples.lose_latest(dice, sampling.outage, offsets)

        days_read = kept / self.steps_per_day
        links = self._links(search, sensors)
        links[dice.sometimes(sampling.no_graph), :, :ROAD_RELATIONS] = 0
        links[days_read < FEWEST_DAYS, :, ROAD_RELATIONS:] = 0
        links[dice.sometimes(ALONE)] = 0
        examples.unit[days_read < 1] *= HANDICAP
        return Groups(
            history=torch.from_numpy(examples.history),
            likeness=outlook.likeness,
            freshness=outlook.freshness,
            day_facts=outlook.day_facts,
            clock=outlook.clock,
            links=torch.from_numpy(links),
            targets=torch.from_numpy(examples.targets),
            unit=torch.from_numpy(examples.unit),
        )

    def _examples(self, sensors: Integers, rows: Integers, target_rows: Integers) -> DrawnExamples:
        return DrawnExamples(
            history=self._gather(sensors, rows),
            targets=self._gather(sensors, target_rows),
            unit=self.units[sensors],
            level=self.levels[sensors],
        )

    def _outlook(self, random: Generator, origin: Integers, lead: Integers) -> Outlook:
        """The clock is set wrong by up to an hour, so that the time of day does not name a network."""
        shift = random.uniform(-1, 1, len(origin)).astype(np.float32) / 24
        calendar = self.time_of_day[origin] + shift, self.weekday[origin], self.dates[origin], lead
        return self.almanac(*map(torch.from_numpy, calendar))

    def _gather(self, sensors: Integers, rows: Integers) -> Floats:
        """`[group, member]` and `[group, ...]` to `[group, member, ...]`."""
        starts = sensors.reshape(*sensors.shape, *[1] * (rows.ndim - 1)) * (self.rows + 1)
        return self.readings.take(starts + rows[:, None])

    def _links(self, search: Integers, sensors: Integers) -> Floats:
        """A neighbour outside the group is not heard."""
        chosen = search[:, None], sensors
        is_member = self.neighbours.sensors[chosen][..., None] == sensors[:, None, None, None]
        links = np.einsum("gmrp,gmrpn->gmrn", self.neighbours.weights[chosen], is_member)
        links[..., self.sensors :] = 0  # a small network's sensors fill the group twice
        return links

    def _windows(self, random: Generator, count: int, sampling: Sampling) -> tuple[Integers, Integers]:
        """Sensors and origins. The choice reads no target, so it does not bias what is learned."""
        sensors = random.integers(self.sensors, size=CANDIDATES * count)
        origins = random.choice(self.origins, len(sensors))
        day = round(self.steps_per_day)
        rows = origins[:, None, None] + 1 - np.array([[WINDOW], [day], [7 * day]]) + np.arange(WINDOW)
        readings = self._gather(sensors[:, None], np.where(rows < 0, self.rows, rows)).reshape(
            len(sensors), -1
        )
        variation = np.ma.masked_invalid(readings).std(1).filled(0) / self.units[sensors]
        appeal = variation.clip(0.2, 5).astype(np.float64) ** (sampling.focus * self.is_speed)
        appeal[self.near_holiday[origins]] *= sampling.holidays
        appeal[np.isnan(readings).all(1)] *= 0.01  # a dead detector has nothing to teach
        chosen = random.choice(len(sensors), count, replace=False, p=appeal / appeal.sum())
        return sensors[chosen], origins[chosen]


def _members(neighbours: Neighbours) -> Integers:
    """`[sensor, MEMBERS]`: each sensor, then those that a short walk from it most often reaches."""
    sensors = len(neighbours.sensors)
    size = min(MEMBERS, sensors)
    totals = neighbours.weights.sum(-1, keepdims=True)
    hop = as_matrix(neighbours.sensors, neighbours.weights / np.maximum(totals, 1e-12) / totals.shape[1])
    # The columns that follow a sensor's own fill its group where the walk finds too few.
    following = (np.arange(sensors)[:, None] + np.arange(size)) % sensors
    filling = as_matrix(following, np.tile(1e-9 / np.arange(1, size + 1, dtype=np.float32), (sensors, 1)))
    reach = 10 * sparse.eye_array(sensors) + hop + hop @ hop + filling
    return strongest(sparse.csr_array(reach), size)[0][:, np.arange(MEMBERS) % size]


def _typical_errors(readings: Floats, steps_per_day: float) -> Floats:
    """Between each sensor's own and the network's, so that busy sensors count more, as they do in an MAE."""
    errors = []
    for lag in 3, min(round(7 * steps_per_day), len(readings) // 2):
        changes = np.abs(readings[lag:] - readings[:-lag])
        errors.append(np.nansum(changes, 0) / np.maximum((~np.isnan(changes)).sum(0), 1))
    own = np.sqrt(errors[0] * errors[1])
    typical = own.mean() or np.nanstd(readings)
    return np.sqrt(np.maximum(own, 0.05 * typical) * typical).astype(np.float32)
