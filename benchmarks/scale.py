"""Time and memory of the whole `train` command on simulated networks of up to 8,600 sensors.

The settings are the default ones, but for a single epoch: further epochs repeat the first.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import run

from stforecast.data.simulate import simulate
from stforecast.runs.folder import RunFolder

EDGES_PER_SENSOR = 200_000 / 8600
SIZES = [(860, 4), (8600, 4), (860, 40)]  # sensors, and days of 15-minute readings


def write(folder: Path, sensors: int, days: int) -> float:
    """Returns the gigabytes of the series."""
    series, _ = simulate(sensors, days)
    table = pd.DataFrame(series.values[::3, :, 0], series.index[::3].rename("timestamp"), series.sensors)
    table.to_parquet(folder / "speeds.parquet")
    pairs = np.random.default_rng(0).choice(sensors**2, round(EDGES_PER_SENSOR * sensors), replace=False)
    ends = np.array(series.sensors)[np.stack(np.divmod(pairs, sensors))]
    pd.DataFrame({"from": ends[0], "to": ends[1], "weight": 1}).to_csv(folder / "roads.csv", index=False)
    return table.size * 4 / 1e9


def main() -> None:
    first = None
    for sensors, days in SIZES:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            series = write(folder, sensors, days)
            files = folder / "speeds.parquet", "--graph", folder / "roads.csv", "--out", folder / "run"
            cost = run("train", *files, "--epochs", 1)
            result = RunFolder(folder / "run")
            steps = result.record.steps
            epoch, page = result.training.epochs[0].seconds, (result.path / "report.html").stat().st_size
        first = first or (cost.seconds, epoch)
        print(
            f"{sensors:5} sensors {steps:5} steps: "
            f"command {cost.seconds:4.0f} s ({cost.seconds / first[0]:4.1f}x), "
            f"epoch {epoch:5.1f} s ({epoch / first[1]:4.1f}x), "
            f"peak {cost.gigabytes:.2f} GB, series {series:.3f} GB, report {page / 1e6:.2f} MB"
        )


if __name__ == "__main__":
    main()
