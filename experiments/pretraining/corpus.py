"""The networks to pretrain on, and those that are held out to choose among models."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.common import DATA
from experiments.pretraining import demand
from experiments.pretraining.network import step_minutes
from experiments.pretraining.simulated import Simulated, simulate_freeways, simulate_streets


class Source(NamedTuple):
    name: str  # a file of the corpus, or "simulated-" with "freeways-" or "streets-" and a measure
    minutes: int  # to resample to, or to simulate at
    holidays: str | None = None  # left out for some, since users often give none
    share: float = 1  # of its family
    kept: float = 1  # the chance that a vehicle is counted; under 1 it makes a quieter road
    seed: int = 0


class Table(NamedTuple):
    frame: pd.DataFrame
    roads: sparse.csr_array | None


CALIFORNIA, ENGLAND = "US-CA", "GB-ENG"


def _simulated(name: str, intervals: list[int], share: float = 1, first_seed: int = 0) -> list[Source]:
    return [
        Source(f"simulated-{name}", minutes, demand.HOLIDAYS if seed % 3 else None, share, seed=seed)
        for seed, minutes in enumerate(intervals, first_seed)
    ]


FREEWAY_INTERVALS = [5, 5, 5, 5, 5, 10, 15, 2]
STREET_INTERVALS = [5, 5, 5, 5, 10, 15, 15, 15, 15, 15, 20, 30, 60, 60]
FAMILIES: dict[str, list[Source]] = {
    "speeds": [
        Source("pems-i5-san-diego-speed", 5, CALIFORNIA, 3),
        Source("pems-i5-san-diego-speed", 15, CALIFORNIA, 0.4),
        Source("san-diego-speed", 5, CALIFORNIA, 1.5),
        Source("pems-oakland-speed", 5, CALIFORNIA, 1.5),
        Source("pems-i405-orange-speed", 5, None, 0.5),
        Source("taiwan-speed", 5, "TW", 3.5),
        Source("taiwan-speed", 10, None, 0.5),
        Source("england-speed", 15, ENGLAND, 2),
        Source("england-speed", 60, ENGLAND, 0.4),
        Source("phoenix-i10-speed", 15, "US-AZ", 0.5),
        Source("stockholm-e4-speed", 1, "SE", 0.3),
        Source("stockholm-e4-speed", 5, "SE", 0.1),
    ],
    "flows": [
        Source("pems-i5-san-diego-flow", 5, CALIFORNIA, 1.2),
        Source("pems-oakland-flow", 5, CALIFORNIA, 0.5),
        Source("pems-oakland-flow", 60, CALIFORNIA, 0.2),
        Source("pems-i405-orange-flow", 5, None, 0.1),
        Source("taiwan-flow", 5, "TW", 1.5),
        Source("taiwan-flow", 5, None, 0.7, kept=0.15),
        Source("taiwan-flow", 15, "TW", 0.8),
        Source("taiwan-flow", 60, "TW", 0.4),
        Source("england-flow", 15, ENGLAND, 1.5),
        Source("england-flow", 15, None, 0.7, kept=0.08),
        Source("england-flow", 60, ENGLAND, 2.2),
        Source("phoenix-i10-flow", 15, "US-AZ", 0.2),
        Source("stockholm-e4-flow", 1, "SE", 0.2),
    ],
    "towns": [
        Source("bw-bicycles", 60, "DE-BW", 3),
        Source("edinburgh-bicycles", 60, "GB-SCT", 0.5),
        Source("leeds-bicycles", 60, ENGLAND, 0.4),
        Source("york-bicycles", 60, ENGLAND, 0.8),
        Source("leeds-footfall", 60, ENGLAND, 0.7),
        Source("melbourne-pedestrians", 60, "AU-VIC", 1.5),
        Source("manhattan-taxi", 30, "US-NY", 2),
        Source("manhattan-taxi", 60, None, 0.5),
        Source("manhattan-bike", 30, "US-NY", 1.2),
        Source("montevideo-bus", 60, "UY", 0.2),
    ],
    "freeways": [
        *_simulated("freeways-speed", FREEWAY_INTERVALS),
        *_simulated("freeways-flow", FREEWAY_INTERVALS, 0.15),
        *_simulated("freeways-occupancy", FREEWAY_INTERVALS, 0.1),
    ],
    "streets": [
        *_simulated("streets-flow", STREET_INTERVALS),
        *_simulated("streets-speed", STREET_INTERVALS[:7]),
    ],
    # Only for a last run, once every choice is made. No score on them means anything after it.
    "held_out": [
        Source("pems-i5-orange-speed", 5, CALIFORNIA, 3),
        Source("pems-i5-orange-flow", 5, CALIFORNIA, 1),
        Source("utah-i15-speed", 5, "US-UT", 0.4),
        Source("utah-i15-flow", 15, "US-UT", 0.1),
        Source("aarhus-speed", 5, "DK", 2),
        Source("aarhus-speed", 15, "DK", 0.5),
        Source("bonn-bicycles", 15, "DE-NW", 0.8),
        Source("muenster-cars", 60, "DE-NW", 2),
    ],
}
IN_DRIVING_ORDER = ("pems-i5-orange", "pems-i5-san-diego")


def load(source: Source) -> Table:
    if source.name.startswith("simulated"):
        _, kind, measure = source.name.split("-")
        simulated = _simulate(kind, source.seed, source.minutes)
        return Table(simulated.tables[measure], simulated.roads)
    if source.name == "aarhus-speed":
        frame = pd.read_parquet(DATA / "aarhus/speed.parquet").replace(0, np.nan)  # no vehicle was timed
    else:
        frame = pd.read_parquet(DATA / f"corpus/{source.name}.parquet")
    if source.kept < 1:
        counts = frame.fillna(0).to_numpy().round().astype(np.int64)
        frame = frame * 0 + np.random.default_rng(source.seed).binomial(counts, source.kept)
    return Table(resample(frame, source.minutes).astype(np.float32), _roads(source.name, frame.columns))


def resample(frame: pd.DataFrame, minutes: int) -> pd.DataFrame:
    """Means, which serve for counts too, as the model knows no unit. One gap makes the interval a gap."""
    rows = round(minutes / step_minutes(frame.index))
    return frame if rows == 1 else frame.resample(f"{minutes}min").sum(min_count=rows) / rows


@cache
def _simulate(kind: str, seed: int, minutes: int) -> Simulated:
    simulate = {"freeways": simulate_freeways, "streets": simulate_streets}[kind]
    return simulate(seed, minutes=minutes)


def _roads(name: str, sensors: pd.Index) -> sparse.csr_array | None:
    listed = DATA / ("aarhus/edges.csv" if name == "aarhus-speed" else f"corpus/{name}.edges.csv")
    if listed.exists():
        edges = pd.read_csv(listed, dtype=str)
        starts, ends = sensors.get_indexer(edges["from"]), sensors.get_indexer(edges["to"])
    elif name.startswith(IN_DRIVING_ORDER):
        starts, ends = np.arange(len(sensors) - 1), np.arange(1, len(sensors))
    elif name.startswith("taiwan"):  # a sensor is named for the gantries at its two ends
        gantries = pd.DataFrame(list(sensors.str.split("-")), columns=["entry", "exit"]).reset_index()
        edges = gantries.merge(gantries, left_on="exit", right_on="entry")
        starts, ends = edges["index_x"].to_numpy(), edges["index_y"].to_numpy()
    else:
        return None
    known = (starts >= 0) & (ends >= 0)
    return sparse.csr_array((np.ones(known.sum()), (starts[known], ends[known])), shape=(len(sensors),) * 2)
