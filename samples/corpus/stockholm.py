"""Flows, and speeds in km/h, at two gantries on the E4 in Stockholm, every minute of October 2018."""

from pathlib import Path

import pandas as pd

from samples.corpus.tables import write_table
from samples.source import Sample, Source

SOURCE = Source("plhsu19/traffic-flow-esimatior", "9e993c8189d35f09212be9938fa283241a987b6d")
SPEED, FLOW = "corpus/stockholm-e4-speed.parquet", "corpus/stockholm-e4-flow.parquet"
GANTRIES = {1162: "data/OutData/mcsNorth.csv", 1159: "data/OutData/mcsSouth.csv"}


def make(folder: Path) -> None:
    speeds, flows = {}, {}
    for gantry, path in GANTRIES.items():
        rows = pd.read_csv(SOURCE.file(path), sep=";", index_col="date", parse_dates=True)
        speeds[gantry] = 3.6 * rows["speed"]  # the source names no unit; its values suggest m/s
        flows[gantry] = rows["flow"]
    write_table(pd.DataFrame(speeds, dtype="float32").round(1), "1min", folder / SPEED)
    write_table(pd.DataFrame(flows), "1min", folder / FLOW)


STOCKHOLM = Sample((SPEED, FLOW), make)
