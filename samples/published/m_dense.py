"""M-DENSE: hourly road flow at 30 sensors in Madrid, 2018 and 2019 (de Medrano and Aznarte)."""

from pathlib import Path

import pandas as pd

from samples.published.layout import write_table
from samples.source import Sample, catalogue_file

TABLE = "published/m-dense.parquet"


def make(folder: Path) -> None:
    flows = pd.read_csv(catalogue_file("m-dense", "sp_data.csv"), sep=" ", header=None)
    flows.index = pd.date_range("2018-01-01", periods=len(flows), freq="1h")
    write_table(flows, "1h", folder / TABLE)


SAMPLE = Sample((TABLE,), make)
