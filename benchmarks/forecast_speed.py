"""How long `forecast` takes: from Python, as a command, and as the network grows.

python -m benchmarks.forecast_speed [--chronos] [--train]
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import stforecast
from benchmarks.common import FILES, WEEK, median_seconds, run
from benchmarks.peers import chronos_after
from stforecast.api.zero_shot import zero_shot_config
from stforecast.runs.fit.zero_shot import latest_readings


def tiled(week: pd.DataFrame, weeks: int, copies: int) -> pd.DataFrame:
    """With a little noise, so that no two sensors or weeks are the same."""
    values = np.tile(week.to_numpy(np.float32), (weeks, copies))
    values += np.random.default_rng(0).random(values.shape, np.float32)
    return pd.DataFrame(values, pd.date_range(end=week.index[-1], periods=len(values), freq="5min"))


def report(seconds: dict[str, float]) -> None:
    """Each as a multiple of the first."""
    first = next(iter(seconds.values()))
    print(
        "; ".join(f"{name} {each:.3g} s ({each / first:.3g}x)" for name, each in seconds.items()), flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chronos", action="store_true", help="also time Chronos-2")
    parser.add_argument(
        "--train", action="store_true", help="also time fine-tuning against the default model"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    week = pd.read_csv(WEEK, index_col=0, parse_dates=True)
    forecasts = {
        f"{207 * each:,} sensors": partial(stforecast.forecast, tiled(week, 1, each)) for each in (1, 10, 100)
    }
    report(median_seconds(forecasts, 2))
    works = {}
    for weeks in 11, 110:
        table = tiled(week, weeks, 1)
        works[f"{weeks} weeks"] = partial(stforecast.forecast, table)
        works[f"reading {weeks}"] = partial(latest_readings, table, zero_shot_config(None, {}), None)
    report(median_seconds(works, 3))
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            "import torch": partial(subprocess.run, [sys.executable, "-c", "import torch"], check=True),
            "to a table": partial(run, "forecast", WEEK, "--out", Path(folder, "forecast.csv")),
            "to a picture": partial(run, "forecast", WEEK, "--out", Path(folder, "forecast.png")),
        }
        report(median_seconds(commands, 3))
        if arguments.train:
            report(
                {
                    model: run(
                        "train", *FILES["week"], "--model", model, "--out", Path(folder, model)
                    ).seconds
                    for model in ("tts", "pretrained")
                }
            )
    if arguments.chronos:
        report(
            median_seconds(
                {
                    "forecast": partial(stforecast.forecast, week),
                    "Chronos-2": partial(chronos_after, week.to_numpy(np.float32), 288, 12),
                    "in bf16": partial(chronos_after, week.to_numpy(np.float32), 288, 12, torch.bfloat16),
                },
                1,
            )
        )


if __name__ == "__main__":
    main()
