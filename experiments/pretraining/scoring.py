"""Score runs on the held-out networks, each on the same windows.

python -m experiments.pretraining.scoring runs/pretrained
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.pretraining.corpus import CALIFORNIA, Source, load
from experiments.pretraining.days import MINUTES_A_DAY, SATURDAY
from experiments.pretraining.features import WINDOW, Inputs
from experiments.pretraining.forecast import inputs_after, predict
from experiments.pretraining.model import Pretrained
from experiments.pretraining.neighbours import road_neighbours
from experiments.pretraining.network import Floats, Integers
from experiments.pretraining.training import load_model
from stforecast.data.batch import LEVEL, LEVELS, LOWER, MEDIAN, UPPER

SCORED_FROM = 0.7  # of the rows; the windows are drawn from the rest


class Case(NamedTuple):
    kind: str  # cases of one kind are averaged
    name: str
    source: Source
    windows: int
    horizon: int = 12
    history: int | None = None  # rows; without it, all
    graph: bool = True
    sensors: int | None = None  # the first so many


NEXT_STEPS = [
    Case("speeds", "orange speed", Source("pems-i5-orange-speed", 5, CALIFORNIA), 240),
    Case("speeds", "utah speed", Source("utah-i15-speed", 5, "US-UT"), 400),
    Case("urban", "aarhus speed", Source("aarhus-speed", 5, "DK"), 80, sensors=200),
    Case("counts", "orange flow", Source("pems-i5-orange-flow", 5, CALIFORNIA), 100),
    Case("counts", "utah flow 15", Source("utah-i15-flow", 15, "US-UT"), 200),
    Case("counts", "bonn bicycles 15", Source("bonn-bicycles", 15, "DE-NW"), 400),
    Case("counts", "muenster cars 60", Source("muenster-cars", 60, "DE-NW"), 160, sensors=80),
]
DAYS_AHEAD = [
    Case("days ahead", "muenster cars 60", Source("muenster-cars", 60, "DE-NW"), 120, 48, sensors=30),
    Case("days ahead", "bonn bicycles 60", Source("bonn-bicycles", 60, "DE-NW"), 240, 24),
    Case("days ahead", "orange flow 15", Source("pems-i5-orange-flow", 15, CALIFORNIA), 30, 96, sensors=30),
    Case("days ahead", "utah speed", Source("utah-i15-speed", 5, "US-UT"), 16, 288),
]


def _with_history(kind: str, days: int | None) -> list[Case]:
    return [
        case._replace(
            kind=kind,
            windows=case.windows // 3,
            history=days * MINUTES_A_DAY // case.source.minutes if days else WINDOW,
        )
        for case in NEXT_STEPS
    ]


CASES = [
    *NEXT_STEPS,
    NEXT_STEPS[0]._replace(kind="no graph", graph=False),
    *DAYS_AHEAD,
    *_with_history("12 steps", None),
    *_with_history("1 day", 1),
    *_with_history("3 days", 3),
]


class Windows(NamedTuple):
    origins: Integers
    inputs: list[Inputs]
    targets: Floats  # [window, step, sensor]; NaN too where a sensor has had no reading for a day
    baselines: dict[str, float]  # the MAE of each


def cut_windows(case: Case, days: int) -> Windows:
    """The model is handed a table that ends at the origin, so it cannot read beyond."""
    frame, roads = load(case.source)
    frame = frame.iloc[:, : case.sensors]
    sensors = frame.shape[1]
    on_road = road_neighbours(
        roads[:sensors, :sensors] if case.graph and roads is not None else None, sensors
    )
    candidates = np.arange(int(SCORED_FROM * len(frame)), len(frame) - case.horizon)
    origins = np.sort(np.random.default_rng(0).choice(candidates, case.windows, replace=False))
    rows_a_day = MINUTES_A_DAY // case.source.minutes
    inputs, targets, errors = [], [], []
    for origin in origins:
        past = frame.iloc[origin + 1 - (case.history or origin + 1) : origin + 1]
        future = frame.iloc[origin + 1 : origin + 1 + case.horizon]
        alive = ~np.isnan(past.to_numpy()[-rows_a_day:]).all(0)
        target = np.where(alive, future.to_numpy(), np.nan)
        inputs.append(inputs_after(past, case.horizon, on_road, case.source.holidays, days))
        targets.append(target)
        simple = simple_forecasts(past, future.index, rows_a_day)
        errors.append({name: np.nansum(np.abs(each - target)) for name, each in simple.items()})
    totals = pd.DataFrame(errors).sum() / (~np.isnan(targets)).sum()
    return Windows(origins, inputs, np.stack(targets), totals.to_dict())


def simple_forecasts(past: pd.DataFrame, times: pd.DatetimeIndex, rows_a_day: int) -> dict[str, Floats]:
    """Each is `[step, sensor]`, or `[sensor]`, and takes the last reading where it has nothing else."""
    last = past.iloc[-rows_a_day:].ffill().to_numpy()[-1]
    ages = np.arange(1, 29)[:, None]
    rows = len(past) + np.arange(len(times)) - ages * rows_a_day
    inside = (rows >= 0) & (rows < len(past))
    earlier = np.where(inside[..., None], past.to_numpy()[rows * inside], np.nan)  # [age, step, sensor]
    weekday = times.day_of_week.to_numpy()
    alike = ((weekday - ages) % 7 >= SATURDAY) == (weekday >= SATURDAY)

    def mean(readings: Floats) -> Floats:
        count = (~np.isnan(readings)).sum(0)
        return np.where(count > 0, np.nansum(readings, 0) / np.maximum(count, 1), last)

    return {
        "last reading": last,
        "window's mean": mean(past.to_numpy()[-WINDOW:]),
        "yesterday": mean(earlier[:1]),
        "like days": mean(np.where(alike[..., None], earlier, np.nan)),
        "same weekday": mean(earlier[6::7]),
    }


def score_intervals(lower: Floats, median: Floats, upper: Floats, windows: Windows) -> dict[str, float]:
    """The MAE, the 90% interval's score and its coverage. `relative` is over the best baseline's MAE."""
    seen = ~np.isnan(windows.targets)
    lower, median, upper, targets = lower[seen], median[seen], upper[seen], windows.targets[seen]
    missed = (lower - targets).clip(min=0) + (targets - upper).clip(min=0)
    error = float(np.abs(median - targets).mean())
    interval = float((upper - lower + 2 / (1 - LEVEL) * missed).mean())
    baseline = min(windows.baselines.values())
    return {
        "mae": error,
        "relative mae": error / baseline,
        "relative interval score": interval / baseline,
        "coverage": float((missed == 0).mean()),
    }


def score(model: Pretrained, cases: dict[Case, Windows]) -> pd.DataFrame:
    rows = []
    for case, windows in cases.items():
        sensors = windows.targets.shape[-1]
        quantiles = np.stack([predict(model, each, sensors)[: case.horizon] for each in windows.inputs])
        lower, median, upper = (quantiles[..., LEVELS.index(level)] for level in (LOWER, MEDIAN, UPPER))
        rows.append({"kind": case.kind, "case": case.name, **score_intervals(lower, median, upper, windows)})
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    run = parser.parse_args().run
    model = load_model(run)
    scores = pd.concat(score(model, {case: cut_windows(case, model.sizes.days)}) for case in CASES)
    scores.to_csv(run / "scores.csv", index=False)
    print(scores.round(3).to_string(index=False), end="\n\n")
    print(scores.drop(columns=["case", "mae"]).groupby("kind", sort=False).mean().round(4))


if __name__ == "__main__":
    main()
