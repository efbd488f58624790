"""Training batches: small groups of neighbouring sensors, from every network of the corpus at once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from experiments.pretraining.corpus import Source, load
from experiments.pretraining.features import BLOCK, RECENT, WINDOW, Inputs, Queries, join, make_inputs
from experiments.pretraining.neighbours import (
    FEWEST_DAYS,
    ROAD_RELATIONS,
    SEARCH_ROWS,
    Neighbours,
    as_matrix,
    find_neighbours,
    road_neighbours,
    strongest,
)
from experiments.pretraining.network import LONGEST_HORIZON_DAYS, Floats, Integers, Network

LARGEST_GROUP = 32
LONGEST_CUT_DAYS = 28
CANDIDATES = 8  # windows looked at for each one drawn


@dataclass(frozen=True)
class Sampling:
    rows: int = 1024  # in a batch, on average
    group: int = 4  # sensors; in larger groups the rows of a batch are too much alike
    speed_group: int = 8  # jams travel, so speeds have more to learn from neighbours
    focus: float = 1  # how strongly windows in which speeds vary are preferred; 0 for not at all
    # The chances, for a group, of:
    short_history: float = 0.25
    later_block: float = 0.2  # doubled where the step is half an hour or more
    no_graph: float = 0.3
    outage: float = 0.03  # losing its last readings


class Batch(NamedTuple):
    inputs: Inputs
    targets: Tensor  # [row, BLOCK]
    unit: Tensor  # [row]: a typical error there, by which the loss is divided


class Prepared:
    """A network with its neighbours, as they would have been found at a few times along it."""

    def __init__(self, source: Source) -> None:
        frame, roads = load(source)
        self.is_speed = source.name.endswith("speed")
        self.network = network = Network(frame, source.holidays)
        early = [0, SEARCH_ROWS // 32, SEARCH_ROWS // 8, SEARCH_ROWS // 4, SEARCH_ROWS // 2]
        self.searched = np.array([*early, *range(SEARCH_ROWS, network.rows, SEARCH_ROWS)])
        self.searched = self.searched[self.searched < network.rows]
        on_road = road_neighbours(roads, network.sensors)
        found = [find_neighbours(network, on_road, origin) for origin in self.searched]
        self.neighbours = Neighbours(*map(np.stack, zip(*found, strict=True)))
        self.groups = np.stack([_groups(each) for each in found])
        self.units = _typical_errors(network)
        read = np.isfinite(network.readings).sum(0)
        self.origins = WINDOW + np.flatnonzero(read[WINDOW + 1 :])

    def group_size(self, sampling: Sampling) -> int:
        return min(sampling.speed_group if self.is_speed else sampling.group, self.groups.shape[-1])

    def draw(self, random: Generator, groups: int, sampling: Sampling, days: int) -> Batch:
        network = self.network
        centre, origin = self._choose_windows(random, groups, sampling.focus if self.is_speed else 0)
        search = np.searchsorted(self.searched, origin, side="right") - 1
        sensors = self.groups[search, centre, : self.group_size(sampling)]

        def sometimes(chance: float) -> NDArray[np.bool_]:
            return random.random(groups) < chance

        def log_uniform(low: float, high: float) -> Integers:
            return np.exp(random.uniform(np.log(low), np.log(high), groups)).astype(np.int64)

        # A cut history is one window, or spread evenly over the orders of magnitude from there.
        kept = log_uniform(WINDOW / 2, LONGEST_CUT_DAYS * network.rows_a_day).clip(min=WINDOW)
        first = sometimes(sampling.short_history) * (origin + 1 - kept).clip(min=0)
        blocks = np.ceil(LONGEST_HORIZON_DAYS * network.rows_a_day / BLOCK)
        later = sometimes(sampling.later_block * (2 if network.minutes >= 30 else 1))
        lead = later * BLOCK * log_uniform(1, blocks)

        chosen = search[:, None], sensors
        neighbours = Neighbours(self.neighbours.sensors[chosen], self.neighbours.weights[chosen])
        neighbours.weights[sometimes(sampling.no_graph), :, :ROAD_RELATIONS] = 0
        days_read = (origin + 1 - first) / network.rows_a_day
        neighbours.weights[days_read < FEWEST_DAYS, :, ROAD_RELATIONS:] = 0
        inputs = make_inputs(network, Queries(sensors, origin, first, lead, neighbours), days)
        lost = sometimes(sampling.outage) * log_uniform(1, 2 * RECENT)
        hidden = np.arange(RECENT) >= RECENT - np.repeat(lost, sensors.shape[1])[:, None]
        inputs.recent[torch.from_numpy(hidden)] = torch.nan

        targets = network.stretches(sensors, (origin + 1 + lead)[:, None], BLOCK)
        # Errors from a history of under a day are many times larger, and would drown the others.
        handicap = np.where(days_read < 1, 3, 1).astype(np.float32)
        unit = self.units[sensors] * handicap[:, None]
        return Batch(inputs, torch.from_numpy(targets).flatten(0, 1), torch.from_numpy(unit).flatten())

    def _choose_windows(self, random: Generator, count: int, focus: float) -> tuple[Integers, Integers]:
        """Sensors and origins. The choice reads only the past, so it does not bias what is learned."""
        network = self.network
        sensors = random.integers(network.sensors, size=CANDIDATES * count)
        origins = random.choice(self.origins, len(sensors))
        day = round(network.rows_a_day)
        starts = origins[:, None] + 1 - np.array([WINDOW, day, 7 * day])
        readings = np.ma.masked_invalid(network.stretches(sensors[:, None], starts, BLOCK))
        variation = readings.reshape(len(sensors), -1).std(1).filled(0) / self.units[sensors]
        appeal = variation.clip(0.2, 5).astype(np.float64) ** focus
        chosen = random.choice(len(sensors), count, replace=False, p=appeal / appeal.sum())
        return sensors[chosen], origins[chosen]


def draw_batches(
    random: Generator, corpus: list[tuple[Prepared, float]], count: int, sampling: Sampling, days: int
) -> list[Batch]:
    """`corpus` pairs each network with its share. Many batches are made at once, as that is far cheaper."""
    parts: list[list[Batch]] = [[] for _ in range(count)]
    turn = 0
    for index in random.permutation(len(corpus)):
        prepared, share = corpus[index]
        members = prepared.group_size(sampling)
        groups = int(count * sampling.rows * share / members + random.random())
        if not groups:
            continue
        drawn = prepared.draw(random, groups, sampling, days)
        sizes = [members * len(each) for each in np.array_split(np.arange(groups), min(groups, count))]
        fields = [each.split(sizes) for each in (*drawn.inputs, drawn.targets, drawn.unit)]
        for *inputs, targets, unit in zip(*fields, strict=True):
            parts[turn % count].append(Batch(Inputs(*inputs), targets, unit))
            turn += 1
        turn += groups % count if groups > count else 0  # the larger pieces come first
    return [_joined(each) for each in parts]


def _joined(parts: list[Batch]) -> Batch:
    inputs, targets, units = zip(*parts, strict=True)
    return Batch(join(inputs), torch.cat(targets), torch.cat(units))


def _groups(neighbours: Neighbours) -> Integers:
    """`[sensor, member]`: each sensor, then those that a short walk from it most often reaches."""
    sensors = len(neighbours.sensors)
    size = min(LARGEST_GROUP, sensors)
    totals = neighbours.weights.sum(-1, keepdims=True)
    hop = as_matrix(neighbours.sensors, neighbours.weights / np.maximum(totals, 1e-12) / totals.shape[1])
    # The columns that follow a sensor's own fill its group where the walk finds too few.
    following = (np.arange(sensors)[:, None] + np.arange(size)) % sensors
    filling = as_matrix(following, np.tile(1e-9 / np.arange(1, size + 1, dtype=np.float32), (sensors, 1)))
    reach = 10 * sparse.eye_array(sensors) + hop + hop @ hop + filling
    return strongest(sparse.csr_array(reach), size)[0]


def _typical_errors(network: Network) -> Floats:
    """Between each sensor's own and the network's, so that busy sensors count more, as they do in an MAE."""
    errors = []
    for lag in (3, round(7 * network.rows_a_day)):
        changes = np.abs(network.readings[:, lag:] - network.readings[:, :-lag])
        errors.append(np.nansum(changes, 1) / np.maximum((~np.isnan(changes)).sum(1), 1))
    own = np.sqrt(errors[0] * errors[1])
    return np.sqrt(np.maximum(own, 0.05 * own.mean()) * own.mean()).astype(np.float32)
