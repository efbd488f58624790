"""Flows, and speeds in mph, on I-10 in Phoenix, every 15 minutes from 07:00 to 21:00 in 2016."""

from pathlib import Path

import pandas as pd

from samples.corpus.tables import by_sensor, write_table
from samples.source import Sample, Source

SOURCE = Source("asu-trans-ai-lab/cbi_plus", "68be4363108c64499327b5cf5152410901aec393")
SPEED, FLOW = "corpus/phoenix-i10-speed.parquet", "corpus/phoenix-i10-flow.parquet"


def make(folder: Path) -> None:
    rows = pd.read_csv(SOURCE.file("benchmarks/qvdf_paper_i10/data/corridor_measurement_I10.csv.gz"))
    days = pd.to_datetime(rows["date"], format="%m/%d/%Y")
    rows = rows.assign(time=days + pd.to_timedelta(rows["time_minutes"], unit="min"), sensor=rows["link_id"])
    in_order = rows.groupby("sensor")["road_order"].first().sort_values().index
    write_table(by_sensor(rows, "speed")[in_order].round(1), "15min", folder / SPEED)
    write_table(by_sensor(rows, "volume")[in_order], "15min", folder / FLOW)


PHOENIX = Sample((SPEED, FLOW), make)
