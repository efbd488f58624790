"""What the model is given. No reading after a forecast's origin gets in, and nothing has a unit.

A horizon is forecast in blocks of 12 steps. A row of the inputs is one sensor, at one origin, for one block.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from experiments.pretraining.days import HOLIDAY, KINDS, LIKENESS
from experiments.pretraining.neighbours import Neighbours
from experiments.pretraining.network import Floats, Integers, Network, history_rows

RECENT = 24  # readings up to the origin
WINDOW = 12  # the last of them, which are compared with earlier days
BLOCK = 12
SCALE_DAYS = 14
LEAST_SCALE = 0.05  # of the mean
LIMIT = 10.0  # scaled readings are clipped to it
HALF_WEIGHT_DAYS = 21  # the age at which an earlier day counts half
YEAR = 364  # days to the same weekday a year ago
DAY_FACTS = 5
CONTEXT = 3 * KINDS + 17


class Queries(NamedTuple):
    """Groups of sensors. The sensors of a group share an origin, and can see each other."""

    sensors: Integers  # [group, member]
    origin: Integers  # [group]: the last row that may be read
    first: Integers  # [group]: the first row that may be read
    lead: Integers  # [group]: steps between the origin and the block, 0 for the first block
    neighbours: Neighbours  # [group, member, relation, place]


class Inputs(NamedTuple):
    """Readings are scaled, and NaN where missing. Each tensor's first axis is the row."""

    recent: Tensor  # [RECENT]
    days: Tensor  # [day, WINDOW + BLOCK]: the window's and the block's hours on earlier days, oldest first
    day_facts: Tensor  # [day, DAY_FACTS]
    usual: Tensor  # [WINDOW + BLOCK]: the mean of those days, weighted by their likeness and age
    spread: Tensor  # [WINDOW + BLOCK]: their standard deviation
    support: Tensor  # [WINDOW + BLOCK]: the sum of their weights
    context: Tensor  # [CONTEXT]
    neighbours: Tensor  # [relation, place]: how many rows further on each one is
    weights: Tensor  # [relation, place]
    mean: Tensor  # these two undo the scaling. A sensor with no reading has a mean of NaN
    scale: Tensor


def join(parts: Sequence[Inputs]) -> Inputs:
    return Inputs(*(torch.cat(each) for each in zip(*parts, strict=True)))


def make_inputs(network: Network, queries: Queries, days: int) -> Inputs:
    """`days` is the number of earlier days to show."""
    oldest = queries.origin + 1 - history_rows(network.minutes)
    queries = queries._replace(first=np.maximum(queries.first, oldest))
    groups, members = queries.sensors.shape
    recent = _visible(network, queries, queries.origin[:, None] + 1 - RECENT, RECENT)[:, :, 0]
    mean, scale = _mean_and_scale(network, queries, recent)
    divisor = np.where(scale > 0, scale, 1)

    def scaled(readings: Floats) -> Floats:
        shape = (groups, members) + (1,) * (readings.ndim - 2)
        readings -= mean.reshape(shape)
        readings /= divisor.reshape(shape)
        return readings.clip(-LIMIT, LIMIT, out=readings)

    ages = _choose_days(network, queries, days)
    lags = np.round(ages * network.rows_a_day).astype(np.int64)
    window_start = queries.origin[:, None] + 1 - WINDOW
    block_start = (queries.origin + 1 + queries.lead)[:, None]
    windows = _visible(network, queries, window_start - lags, WINDOW)
    blocks = _visible(network, queries, block_start - lags, BLOCK)
    earlier = scaled(np.concatenate([windows, blocks], -1))

    steps = np.concatenate([window_start + np.arange(WINDOW), block_start + np.arange(BLOCK)], -1)[:, None]
    likeness = LIKENESS[network.kind_of_day(steps), network.kind_of_day(steps - lags[..., None])]
    weights = likeness * _freshness(ages)[..., None]
    usual, spread, support = _weighted_moments(earlier, weights)

    levels = scaled(_daily_means(network, queries, np.pad(lags, ((0, 0), (1, 0)))))
    level_change = levels[..., :1] - levels[..., 1:]
    day_facts = np.empty((groups, members, days, DAY_FACTS), np.float32)
    day_facts[..., 0] = np.log(weights[:, None, :, WINDOW:].mean(-1)) / 3
    day_facts[..., 1] = np.log(weights[:, None, :, :WINDOW].mean(-1)) / 3
    day_facts[..., 2] = np.log(ages[:, None]) / 3
    day_facts[..., 3] = ages[:, None] % 7 == 0
    day_facts[..., 4] = 3 * np.nan_to_num(level_change)

    context = np.empty((groups, members, CONTEXT), np.float32)
    context[..., :-2] = _calendar(network, queries)[:, None]
    context[..., -2] = np.nan_to_num(levels[..., 0])
    context[..., -1] = np.nan_to_num(np.arcsinh(mean / divisor)) / 2  # how far off zero is

    offsets, neighbour_weights = _within_groups(network, queries)
    arrays = (scaled(recent), earlier, day_facts, usual, spread, support, context, offsets, neighbour_weights)
    return Inputs(*(torch.from_numpy(each).flatten(0, 1) for each in (*arrays, mean, scale)))


def _visible(network: Network, queries: Queries, starts: Integers, length: int) -> Floats:
    """`[group, member, stretch, length]` from `starts` of `[group, stretch]`, with NaN for what is hidden."""
    rows = starts[..., None] + np.arange(length)
    allowed = (rows >= queries.first[:, None, None]) & (rows <= queries.origin[:, None, None])
    readings = network.stretches(queries.sensors[..., None], starts[:, None], length)
    readings += np.where(allowed, 0, np.nan).astype(np.float32)[:, None]
    return readings


def _mean_and_scale(network: Network, queries: Queries, recent: Floats) -> tuple[Floats, Floats]:
    """Of the last two weeks. The recent readings are added, since totals leave out an unfinished chunk."""
    stop = queries.origin[:, None] + 1
    start = np.maximum(queries.first[:, None], stop - round(SCALE_DAYS * network.rows_a_day))
    totals = network.totals(queries.sensors, start, stop)
    precise = recent.astype(np.float64)
    count = totals.seen + (~np.isnan(recent)).sum(-1)
    count[count == 0] = np.nan
    mean = (totals.sum + np.nansum(precise, -1)) / count
    variance = (totals.squares + np.nansum(precise**2, -1)) / count - mean**2
    scale = np.maximum(np.sqrt(variance.clip(min=0)), LEAST_SCALE * np.abs(mean))
    return mean.astype(np.float32), np.nan_to_num(scale).astype(np.float32)


def _freshness(ages: Integers) -> Floats:
    return (1 / (1 + ages / HALF_WEIGHT_DAYS)).astype(np.float32)


def _choose_days(network: Network, queries: Queries, days: int) -> Integers:
    """The ages `[group, day]` of the last three days, a year ago, and the days most like the block's."""
    ages = np.arange(1, max(days, int(history_rows(network.minutes) / network.rows_a_day)) + 1)
    middle = (queries.origin + queries.lead + BLOCK // 2)[:, None]
    then = middle - np.round(ages * network.rows_a_day).astype(np.int64)
    merit = LIKENESS[network.kind_of_day(middle), network.kind_of_day(then)] * _freshness(ages)
    merit += (ages <= 3) | (ages == YEAR)
    merit *= (then + BLOCK // 2 >= queries.first[:, None]) & (then - BLOCK // 2 < queries.origin[:, None])
    best = np.argsort(-merit, axis=1, kind="stable")[:, :days]
    return np.sort(ages[best])[:, ::-1]


def _weighted_moments(earlier: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Over the days of `[group, member, day, step]`, with weights of `[group, day, step]`."""
    readings = torch.from_numpy(earlier)
    values = readings.nan_to_num()
    counted = torch.from_numpy(weights)[:, None] * ~readings.isnan()
    support = counted.sum(2)
    weighted = counted * values
    mean = weighted.sum(2) / support
    variance = (weighted * values).sum(2) / support - mean**2
    return mean.numpy(), variance.clamp(min=0).sqrt().nan_to_num().numpy(), support.numpy()


def _daily_means(network: Network, queries: Queries, lags: Integers) -> Floats:
    """`[group, member, lag]`: the mean of the 24 hours up to each lag before the origin, if mostly read."""
    stop = (queries.origin[:, None] + 1 - lags)[:, None]
    start = np.maximum(queries.first[:, None, None], stop - round(network.rows_a_day))
    totals = network.totals(queries.sensors[..., None], start, stop)
    enough = totals.seen >= 0.7 * network.rows_a_day
    return (totals.sum / np.where(enough, totals.seen, np.nan)).astype(np.float32)


def _calendar(network: Network, queries: Queries) -> Floats:
    """`[group, CONTEXT - 2]`"""
    start = queries.origin + 1 + queries.lead
    kinds = [network.kind_of_day(rows) for rows in (queries.origin, start, start + BLOCK - 1)]
    block_angles = 2 * np.pi * network.time_of_day(start)[:, None] * np.arange(1, 4)
    origin_angle = 2 * np.pi * network.time_of_day(queries.origin)
    columns = [
        *(np.eye(KINDS)[kind] for kind in kinds),
        np.sin(block_angles),
        np.cos(block_angles),
        np.sin(origin_angle),
        np.cos(origin_angle),
        network.kind_of_day(start, days_later=1) == HOLIDAY,
        network.kind_of_day(start, days_later=-1) == HOLIDAY,
        np.full(len(start), np.log(network.minutes / 15)),
        queries.lead > 0,
        np.log1p(queries.lead / BLOCK) / 2,
        queries.lead / network.rows_a_day,
        np.log(np.minimum((queries.origin + 1 - queries.first) / network.rows_a_day, SCALE_DAYS)) / 3,
    ]
    return np.column_stack(columns).astype(np.float32)


def _within_groups(network: Network, queries: Queries) -> tuple[Integers, Floats]:
    """Where each neighbour stands in its group. One that is outside the group gets no weight."""
    groups, members = queries.sensors.shape
    group = np.arange(groups)[:, None]
    places = np.full((groups, network.sensors), -1)
    places[group, queries.sensors] = np.arange(members)
    found = places[group[..., None, None], queries.neighbours.sensors]
    inside = found >= 0
    return (found - np.arange(members)[:, None, None]) * inside, queries.neighbours.weights * inside
