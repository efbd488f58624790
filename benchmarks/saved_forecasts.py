"""Processor time and peak memory of `evaluate --out` and of `score`, beside a plain `evaluate`.

The readings are simulated. A command's peak starts from this process's, so torch is not imported here.
"""

import tempfile
from contextlib import chdir
from pathlib import Path

import pandas as pd

from benchmarks.common import run
from stforecast.data.simulate import simulate

SIZES = {"small": (10, 7), "large": (207, 35)}  # sensors and days: 47,880 and 5.0 million test forecasts
MODEL = f"{Path(__file__).with_name('small_attention.py')}:SmallAttention"
DATA = "speeds.parquet"


def write_readings(sensors: int, days: int) -> None:
    series, _ = simulate(sensors, days)
    pd.DataFrame(series.values[..., 0], series.index, series.sensors).to_parquet(DATA)
    print(f"{sensors} sensors, {days} days")


def measure() -> None:
    brief = "--epochs", 1, "--set", "train.steps_per_epoch=10", "--no-probe"
    run("train", DATA, "--model", MODEL, "--out", "run", *brief)
    evaluate = "evaluate", "run", "--model", MODEL
    costs = {"evaluate": run(*evaluate)}
    for out in "test.npz", "test.parquet":
        costs[f"evaluate --out {out}"] = run(*evaluate, "--out", out)
        costs[f"score {out}"] = run("score", out)
    for name, cost in costs.items():
        ratio = cost.processor_seconds / costs["evaluate"].processor_seconds
        print(f"  {name:30}{cost.processor_seconds:6.1f} s {ratio:5.2f}x {cost.gigabytes:5.2f} GB")


def main() -> None:
    for sensors, days in SIZES.values():
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            write_readings(sensors, days)
            measure()


if __name__ == "__main__":
    main()
