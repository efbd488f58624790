"""Random changes to the examples of pretraining, so that a few networks cannot be learned by heart."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from stforecast.data.arrays import Floats, Integers
from stforecast.models.pretrained.almanac import DAYS, RECENT

LEAST_POWER, MOST_POWER = 0.7, 1.4
MOST_NOISE = 0.8  # typical errors
MOST_DAYS_LOST = 0.8


class Dice(NamedTuple):
    """One throw for each of some groups of sensors."""

    random: Generator
    groups: int

    def sometimes(self, chance: float) -> np.ndarray:
        return self.random.random(self.groups) < chance

    def some(self, chance: float) -> Integers:
        return np.flatnonzero(self.sometimes(chance))

    def log_uniform(self, low: float, high: float) -> Integers:
        return np.exp(self.random.uniform(np.log(low), np.log(high), self.groups)).astype(np.int64)


@dataclass(frozen=True, eq=False)
class DrawnExamples:
    """Each array begins with `[group, member]`. The methods change them in place."""

    history: Floats  # [1 + DAYS, SPAN]
    targets: Floats  # [BLOCK]
    unit: Floats  # a typical error
    level: Floats  # a typical reading

    def add(self, random: Generator, groups: Integers, others: "DrawnExamples") -> None:
        """As if a part of another road's traffic came this way too."""
        part = random.uniform(0.2, 1, (len(groups), 1)).astype(np.float32)
        self.history[groups] += part[..., None, None] * others.history
        self.targets[groups] += part[..., None] * others.targets
        self.unit[groups] = np.hypot(self.unit[groups], part * others.unit)
        self.level[groups] += part * others.level

    def warp(self, random: Generator, groups: Integers) -> None:
        log_power = random.uniform(np.log(LEAST_POWER), np.log(MOST_POWER), (len(groups), 1))
        power = np.exp(log_power).astype(np.float32)
        self.history[groups] **= power[..., None, None]
        self.targets[groups] **= power[..., None]
        self.unit[groups] = (self.level[groups] + self.unit[groups]) ** power - self.level[groups] ** power

    def add_noise(self, random: Generator, groups: Integers, never_negative: bool) -> None:
        size = self.unit[groups] * random.uniform(0.1, MOST_NOISE, (len(groups), 1)).astype(np.float32)
        for readings, spread in (self.history, size[..., None, None]), (self.targets, size[..., None]):
            noisier = readings[groups]
            noisier += spread * random.standard_normal(noisier.shape, np.float32)
            readings[groups] = noisier.clip(min=0) if never_negative else noisier
        self.unit[groups] = np.hypot(self.unit[groups], size)

    def lose_days(self, dice: Dice, chance: float) -> None:
        share = dice.sometimes(chance) * dice.random.uniform(0, MOST_DAYS_LOST, dice.groups)
        group, day = np.nonzero(dice.random.random((dice.groups, DAYS)) < share[:, None])
        self.history[group, :, 1 + day] = np.nan

    def lose_latest(self, dice: Dice, chance: float, offsets: Integers) -> None:
        """A whole feed may be late, or single detectors. `offsets` are the history's, by group."""
        late_feed = dice.sometimes(chance / 2)
        late_detector = dice.random.random(self.unit.shape) < chance / 2
        group, member = np.nonzero(late_feed[:, None] | late_detector)
        lost = offsets[group] > -dice.log_uniform(1, 4 * RECENT)[group, None, None]
        self.history[group, member] = np.where(lost, np.nan, self.history[group, member])
