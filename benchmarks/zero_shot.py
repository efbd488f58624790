"""`stforecast.forecast` on test windows that are spread evenly, each from the table cut at its last reading.

    python -m benchmarks.zero_shot [--files NAME...] [--windows 300] [--short]

--short gives it only 12 rows, one day or three days, beside the best simple baseline.
"""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd

import stforecast
from benchmarks.accuracy import trained
from benchmarks.peers import describe
from benchmarks.simple import simple_forecasts
from stforecast.data.series import DAY
from stforecast.evaluation.breakdown import congestion_thresholds
from stforecast.evaluation.odds import traffic_regimes
from stforecast.runs.fit.problem import Problem, prepare

FILES = ["week", "ten-sensors", "den-haag", "muenster", "i94"]


def problem_of(file: str) -> Problem:
    run = trained(file, "no-training", 0)
    return prepare(run.record.data.location, run.record.graph and run.record.graph.location, None, run.config)


def spread_windows(problem: Problem, count: int) -> np.ndarray:
    """Of those that have a target."""
    test = np.array(problem.split.test)
    scored = test[~np.isnan(problem.series.values[problem.windows().target_rows(test)]).all((1, 2, 3))]
    return np.unique(scored[np.linspace(0, len(scored) - 1, count).astype(int)])


def past_of(problem: Problem, start: int, rows: int | None) -> pd.DataFrame:
    series, end = problem.series, start + problem.config.protocol.window
    kept = slice(0 if rows is None else max(end - rows, 0), end)
    return pd.DataFrame(series.values[kept, :, 0], series.index[kept], series.sensors)


def intervals_after(
    past: pd.DataFrame, graph: Any, horizon: int, holidays: str | None, zeros: str
) -> np.ndarray:
    """`[step, sensor, level]`."""
    table = stforecast.forecast(
        past, graph, at=past.index[-1], horizon=horizon, holidays=holidays, zeros=zeros
    )
    return table[["lower", "forecast", "upper"]].to_numpy().reshape(horizon, -1, 3)


def forecast(problem: Problem, past: pd.DataFrame) -> np.ndarray:
    horizon, holidays = problem.config.protocol.horizon, problem.config.context.holidays
    return intervals_after(past, problem.adjacency, horizon, holidays, problem.series.zeros[0])


def with_all_history(problem: Problem, starts: np.ndarray) -> None:
    windows = problem.windows()
    batch = windows[starts]
    targets = batch.targets[..., 0]
    days_off = np.isin(windows.dates[windows.target_rows(starts)], [*problem.record.context.days()])
    ours = np.stack([forecast(problem, past_of(problem, start, None)) for start in starts])
    print(f"  {'all':10} {describe(ours, targets, days_off[..., None])}")
    if problem.record.is_speed(0):
        jam_below = congestion_thresholds(problem.series, problem.split.training_rows, 0)
        last = np.broadcast_to(batch.readings[:, -1:, :, 0], targets.shape)
        for regime, cells in traffic_regimes(last, targets, jam_below).items():
            print(f"  {regime:10} {describe(ours, np.where(cells, targets, np.nan))}")


def with_short_history(problem: Problem, starts: np.ndarray) -> None:
    """Only sensors that have a reading in what is given are scored."""
    day, windows = DAY // problem.series.freq, problem.windows()
    for name, rows in {"12 rows": 12, "1 day": day, "3 days": 3 * day}.items():
        errors, covered = [], []
        for start in starts:
            past, target_rows = past_of(problem, start, rows), windows.target_rows(np.array([start]))[0]
            actual = np.where(
                past.iloc[-day:].notna().any(), problem.series.values[target_rows, :, 0], np.nan
            )
            if np.isnan(actual).all():
                continue
            lower, median, upper = np.moveaxis(forecast(problem, past), -1, 0)
            rivals = simple_forecasts(past, problem.series.index[target_rows], day) | {"stforecast": median}
            errors.append({rival: np.nansum(np.abs(each - actual)) for rival, each in rivals.items()})
            covered.extend(((lower <= actual) & (actual <= upper))[~np.isnan(actual)])
        totals = pd.DataFrame(errors).sum()
        best = totals.drop("stforecast").idxmin()
        ratio = totals["stforecast"] / totals[best]
        print(f"  {name:8} {ratio:.3f} of the MAE of {best}; coverage {np.mean(covered):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", nargs="+", choices=FILES, default=FILES)
    parser.add_argument("--windows", type=int, default=300)
    parser.add_argument("--short", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for file in arguments.files:
        problem = problem_of(file)
        starts = spread_windows(problem, arguments.windows)
        print(f"{file}, {len(starts)} windows", flush=True)
        if arguments.short:
            with_short_history(problem, starts)
        else:
            with_all_history(problem, starts)


if __name__ == "__main__":
    main()
