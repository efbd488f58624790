"""`stforecast.forecast` beside Chronos-2. Neither is trained, and both get the same table for each window.

    pip install chronos-forecasting
    python -m benchmarks.against_chronos [NAME...]

Chronos-2 takes up to a minute for one window of a large network. So there each window has another few
sensors, and it runs in bf16. Its forecasts are kept in runs/chronos.
"""

import argparse
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from benchmarks.peers import chronos_after, describe
from benchmarks.published import BENCHMARKS, read_benchmark
from benchmarks.zero_shot import FILES, intervals_after, problem_of, spread_windows
from stforecast.data.series import DAY

WINDOWS = 300
SERIES = 3000  # of window by sensor, in a file


class Contest(NamedTuple):
    readings: pd.DataFrame
    first_targets: np.ndarray  # the row of each window's
    horizon: int
    holidays: str | None
    zeros: str
    masks_zeros: bool = False


def contest_on(name: str) -> Contest:
    if name in BENCHMARKS:
        benchmark, frame = BENCHMARKS[name], read_benchmark(name)
        rows = benchmark.first_targets(frame)
        rows = np.unique(rows[np.linspace(0, len(rows) - 1, WINDOWS).astype(int)])
        scored = frame.loc[:, frame.columns.str.endswith(benchmark.columns)]
        return Contest(scored, rows, benchmark.horizon, benchmark.holidays, "real", benchmark.masks_zeros)
    problem = problem_of(name)
    series, protocol = problem.series, problem.config.protocol
    frame = pd.DataFrame(series.values[..., 0], series.index, series.sensors)
    rows = spread_windows(problem, WINDOWS) + protocol.window
    return Contest(frame, rows, protocol.horizon, problem.config.context.holidays, series.zeros[0])


def theirs(contest: Contest, past: pd.DataFrame, kept: Path) -> np.ndarray:
    if not kept.exists():
        day = DAY // (past.index[1] - past.index[0])
        dtype = torch.float32 if past.shape[1] == contest.readings.shape[1] else torch.bfloat16
        kept.parent.mkdir(parents=True, exist_ok=True)
        np.save(kept, chronos_after(past.to_numpy(np.float32), day, contest.horizon, dtype))
    return np.load(kept)


def compare(name: str) -> None:
    contest = contest_on(name)
    sensors = contest.readings.shape[1]
    size = min(sensors, SERIES // len(contest.first_targets))
    targets, our_forecasts, their_forecasts = [], [], []
    for window, row in enumerate(contest.first_targets):
        group = np.sort((window * size + np.arange(size)) % sensors)
        past = contest.readings.iloc[:row, group]
        targets.append(contest.readings.iloc[row : row + contest.horizon, group].to_numpy())
        our_forecasts.append(intervals_after(past, None, contest.horizon, contest.holidays, contest.zeros))
        their_forecasts.append(theirs(contest, past, Path("runs/chronos", name, f"{row}.npy")))
    actual = np.stack(targets)
    if contest.masks_zeros:
        actual = np.where(actual == 0, np.nan, actual)
    print(f"{name}: {len(actual)} windows, each of {size} of its {sensors} sensors")
    print(f"  stforecast {describe(np.stack(our_forecasts), actual)}")
    print(f"  Chronos-2  {describe(np.stack(their_forecasts), actual)}", flush=True)


def main() -> None:
    names = [*FILES, *BENCHMARKS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
    warnings.simplefilter("ignore")
    for name in parser.parse_args().names or names:
        compare(name)


if __name__ == "__main__":
    main()
