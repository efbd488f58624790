"""Flows, and speeds in mph, on I-15 in Utah, every 5 minutes of 13 days in August 2019."""

from pathlib import Path

import numpy as np
import pandas as pd

from samples.corpus.tables import by_sensor, write_table
from samples.source import Sample, Source

SOURCE = Source(
    "UMD-Mtrail/Field-data-for-macroscopic-traffic-flow-model", "aec034e55a8632499b5ddeac02f2d4cb4fd02505"
)
SPEED, FLOW = "corpus/utah-i15-speed.parquet", "corpus/utah-i15-flow.parquet"
START = pd.Timestamp("2019-08-05")


def make(folder: Path) -> None:
    """The source shuffled its readings into three parts. A sensor's name is its milepost."""
    with np.load(SOURCE.file("I15.npz"), allow_pickle=False) as arrays:
        parts = [
            np.hstack([arrays[f"X_{part}"], arrays[f"Y_{part}"]]) for part in ("train", "validate", "test")
        ]
    rows = pd.DataFrame(np.vstack(parts), columns=["sensor", "minutes", "flow", "speed"])
    rows["time"] = START + pd.to_timedelta(rows["minutes"], unit="min")
    write_table(by_sensor(rows, "speed"), "5min", folder / SPEED)
    write_table(by_sensor(rows, "flow"), "5min", folder / FLOW)


UTAH = Sample((SPEED, FLOW), make)
