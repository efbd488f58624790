"""Score files of pretrained weights on the held-out networks, each on the same windows.

python -m experiments.pretraining.scoring weights.safetensors other.safetensors
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from benchmarks.common import DATA
from benchmarks.simple import simple_forecasts
from stforecast.data.arrays import Floats
from stforecast.data.batch import LEVEL, Batch, QuantileForecast
from stforecast.data.windows import Windows
from stforecast.errors import InputWarning
from stforecast.models.base import Task
from stforecast.models.pretrained.almanac import WINDOW, rows_back
from stforecast.models.pretrained.model import Pretrained, PretrainedOptions
from stforecast.training.pretraining.networks import read_networks
from stforecast.training.pretraining.recipe import NetworkSource

SCORED_FROM = 0.7  # of the rows; the windows are drawn from the rest, and the neighbours found before it


class Case(NamedTuple):
    kind: str  # cases of one kind are averaged
    name: str  # a file under DATA, without its ending
    holidays: str
    minutes: int
    windows: int
    horizon: int = 12
    history: int | None = None  # rows; without it, all
    graph: str | None = None
    sensors: int | None = None  # the first so many
    counted: float = 1  # the share of the vehicles that are kept


NEXT_STEPS = [
    Case("speeds", "corpus/pems-i5-orange-speed", "US-CA", 5, 240, graph="chain"),
    Case("speeds", "corpus/utah-i15-speed", "US-UT", 5, 400),
    Case("urban", "aarhus/speed", "DK", 5, 80, graph=str(DATA / "aarhus/edges.csv"), sensors=200),
    Case("counts", "corpus/pems-i5-orange-flow", "US-CA", 5, 100, graph="chain"),
    Case("counts", "corpus/utah-i15-flow", "US-UT", 15, 200),
    Case("counts", "corpus/bonn-bicycles", "DE-NW", 15, 400),
    Case("counts", "corpus/muenster-cars", "DE-NW", 60, 160, sensors=80),
]
DAYS_AHEAD = [
    Case("days ahead", "corpus/muenster-cars", "DE-NW", 60, 120, 48, sensors=30),
    Case("days ahead", "corpus/bonn-bicycles", "DE-NW", 60, 240, 24),
    Case("days ahead", "corpus/pems-i5-orange-flow", "US-CA", 15, 30, 96, graph="chain", sensors=30),
    Case("days ahead", "corpus/utah-i15-speed", "US-UT", 5, 16, 288),
]
MOSTLY_ZERO = [
    Case("mostly zero", "corpus/bonn-bicycles", "DE-NW", 60, 400, counted=0.02),
    Case("mostly zero", "corpus/muenster-cars", "DE-NW", 60, 100, history=500, sensors=80, counted=0.003),
]


def _with_history(kind: str, days: int | None) -> list[Case]:
    return [
        case._replace(
            kind=kind, windows=case.windows // 3, history=days * 1440 // case.minutes if days else WINDOW
        )
        for case in NEXT_STEPS
    ]


CASES = [
    *NEXT_STEPS,
    *DAYS_AHEAD,
    *MOSTLY_ZERO,
    *_with_history("12 steps", None),
    *_with_history("1 day", 1),
    *_with_history("3 days", 3),
]


class CutWindows(NamedTuple):
    task: Task
    earlier: Batch[torch.Tensor]  # the rows that neighbours are found from
    inputs: list[Batch[torch.Tensor]]
    targets: Floats  # [window, step, sensor]; NaN too where a sensor has had no reading for a day
    baseline: float  # the MAE of the best simple one


def cut_windows(case: Case) -> CutWindows:
    source = {"data": f"{DATA / case.name}.parquet", "graph": case.graph, "holidays": case.holidays}
    source |= {"counted": case.counted, "read": {"resample": f"{case.minutes}min"}}
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        (network,) = read_networks(NetworkSource.parse(source))
    some = slice(case.sensors)
    series = replace(
        network.series, values=network.series.values[:, some], sensors=network.series.sensors[some]
    )
    day = 1440 // case.minutes
    task = Task(
        sensors=len(series.sensors),
        window=WINDOW,
        horizon=case.horizon,
        adjacency=None if network.roads is None else network.roads[some, some],
        steps_per_day=day,
        like_days=case.history or rows_back(day),
        holidays={"holiday": network.holidays},
    )
    windows = Windows(series, WINDOW, case.horizon, Pretrained.history_plan(task), dated=True)
    first = int(SCORED_FROM * len(series.index))
    origins = np.random.default_rng(0).choice(
        np.arange(first, len(series.index) - case.horizon), case.windows, replace=False
    )
    origins.sort()
    frame = pd.DataFrame(series.values[..., 0], series.index)
    targets, errors = [], []
    for origin in origins:
        past = frame.iloc[origin + 1 - (case.history or origin + 1) : origin + 1]
        future = frame.iloc[origin + 1 : origin + 1 + case.horizon]
        alive = ~np.isnan(past.to_numpy()[-day:]).all(0)
        targets.append(np.where(alive, future.to_numpy(), np.nan))
        simple = simple_forecasts(past, future.index, day)
        errors.append({name: np.nansum(np.abs(each - targets[-1])) for name, each in simple.items()})
    baseline = pd.DataFrame(errors).sum().min() / (~np.isnan(targets)).sum()
    rows = slice(first - (case.history or first), first)
    earlier = Batch.of(series.values[None, rows], series.calendar()[None, rows]).map(torch.tensor)
    inputs = [
        windows.inputs(origins[each] + 1 - WINDOW).map(torch.tensor)
        for each in windows.in_order(range(len(origins)))
    ]
    return CutWindows(task, earlier, inputs, np.stack(targets), baseline)


def score(weights: Path, windows: CutWindows) -> dict[str, float]:
    """The MAE and the 90% interval's score, over the best baseline's MAE, and the interval's coverage."""
    model = Pretrained(windows.task, PretrainedOptions(weights=weights)).eval()
    model.load_pretrained()
    model.observe([windows.earlier])
    with torch.no_grad():
        forecasts = [model.forecast(batch) for batch in windows.inputs]
    seen = ~np.isnan(windows.targets)
    quantiles = torch.cat([each.quantiles for each in forecasts]).clamp(min=0).numpy()[:, :, :, 0]
    found, targets = QuantileForecast(quantiles[seen], forecasts[0].levels), windows.targets[seen]
    missed = (found.lower - targets).clip(min=0) + (targets - found.upper).clip(min=0)
    interval_score = found.upper - found.lower + 2 / (1 - LEVEL) * missed
    return {
        "mae": np.abs(found.median - targets).mean() / windows.baseline,
        "interval score": interval_score.mean() / windows.baseline,
        "coverage": (missed == 0).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, nargs="+")
    files = parser.parse_args().weights
    rows = []
    for case in CASES:
        windows = cut_windows(case)
        rows += [
            {"file": file.stem, "kind": case.kind, "case": case.name} | score(file, windows) for file in files
        ]
    scores = pd.DataFrame(rows)
    print(scores.round(3).to_string(index=False), end="\n\n")
    print(scores.drop(columns="case").groupby(["file", "kind"], sort=False).mean().round(4))


if __name__ == "__main__":
    main()
