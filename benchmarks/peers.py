"""A finished run beside LightGBM and Chronos-2, on the same test windows.

    pip install lightgbm chronos-forecasting
    python -m benchmarks.peers RUN [--peers lightgbm chronos] [--sample 40]

LightGBM is scored on every fifth window, and Chronos-2, which is slow, on an evenly spread sample.
"""

import argparse
import warnings
from functools import cache
from typing import Any

import numpy as np
import torch

import stforecast
from stforecast.data.batch import LOWER, MEDIAN, UPPER
from stforecast.data.series import DAY
from stforecast.evaluation.odds import interval_score
from stforecast.runs.fit.problem import Problem, prepare
from stforecast.runs.use.scorer import forecast

LEVELS = (LOWER, MEDIAN, UPPER)


def lightgbm(problem: Problem, starts: np.ndarray) -> np.ndarray:
    from benchmarks import boosting

    return np.sort(np.stack([boosting.forecast(problem, starts, level) for level in LEVELS], -1))


def chronos(problem: Problem, starts: np.ndarray) -> np.ndarray:
    """With no training. It reads all sensors together: eight days of them, or four weeks if hourly."""
    protocol, day = problem.config.protocol, DAY // problem.series.freq
    readings = problem.series.values[..., 0]
    return np.stack(
        [chronos_after(readings[:end], day, protocol.horizon) for end in starts + protocol.window]
    )


def chronos_after(
    readings: np.ndarray, steps_per_day: int, horizon: int, dtype: torch.dtype = torch.float32
) -> np.ndarray:
    """From `[time, sensor]` to `[step, sensor, level]`."""
    past = torch.tensor(readings[-steps_per_day * (28 if steps_per_day <= 24 else 8) :].T)
    (quantiles,), _ = _chronos(dtype).predict_quantiles([past], horizon, list(LEVELS))
    return quantiles.transpose(0, 1).float().numpy().clip(min=0)


@cache
def _chronos(dtype: torch.dtype) -> Any:
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", dtype=dtype)


def describe(quantiles: np.ndarray, targets: np.ndarray, on_holiday: np.ndarray | bool = False) -> str:
    seen = ~np.isnan(targets)
    lower, median, upper = quantiles[seen].T
    actual, on_holiday = targets[seen], np.broadcast_to(on_holiday, seen.shape)[seen]
    errors = abs(median - actual)
    days_off = f" ({errors[on_holiday].mean():.4g} on holidays)" if on_holiday.any() else ""
    return (
        f"MAE {errors.mean():.4g}{days_off}, "
        f"interval score {interval_score(lower, upper, actual).mean():.4g}, "
        f"coverage {((lower <= actual) & (actual <= upper)).mean():.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument(
        "--peers", nargs="+", choices=["lightgbm", "chronos"], default=["lightgbm", "chronos"]
    )
    parser.add_argument("--sample", type=int, default=40, help="windows for Chronos-2")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    run = stforecast.load(arguments.run)
    problem = prepare(run.loaded.record.data.location, None, None, run.loaded.config)
    windows, test = problem.windows(), problem.split.test
    sample = np.linspace(test[0], test[-1], arguments.sample).astype(int)
    for name in arguments.peers:
        peer, starts = (lightgbm, np.array(test[::5])) if name == "lightgbm" else (chronos, sample)
        starts = starts[~np.isnan(windows[starts].targets).all((1, 2, 3))]
        targets = windows[starts].targets[..., 0]
        days_off = np.isin(windows.dates[windows.target_rows(starts)], [*problem.record.context.days()])
        on_holiday = days_off[..., None]
        ours = forecast(run.loaded.forecaster, windows[starts]).of_target(0)
        print(f"{len(starts)} windows")
        print(
            f"  stforecast {describe(np.stack([ours.at(each) for each in LEVELS], -1), targets, on_holiday)}"
        )
        print(f"  {name:10} {describe(peer(problem, starts), targets, on_holiday)}", flush=True)


if __name__ == "__main__":
    main()
