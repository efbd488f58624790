"""Speeds between Bluetooth readers in Aarhus, August and September 2014, in km/h."""

from pathlib import Path

import pandas as pd

from samples.corpus.tables import write_table
from samples.source import Sample, Source

SOURCE = Source("CityBench/Benchmark", "8884af6d907d7171910ae322ee66e32b89ebc491")
SPEED, EDGES = "aarhus/speed.parquet", "aarhus/edges.csv"


def speeds_of(link: int) -> pd.Series:
    file = SOURCE.file(f"streams/AarhusTrafficData{link}.stream")
    rows = pd.read_csv(file, usecols=["TIMESTAMP", "avgSpeed"], parse_dates=["TIMESTAMP"])
    return rows.groupby("TIMESTAMP")["avgSpeed"].first()


def edges_among(links: pd.DataFrame) -> pd.DataFrame:
    """From each link to those that begin where it ends, except the way back. Costs run middle to middle."""
    pairs = links.merge(links, left_on="POINT_2_NAME", right_on="POINT_1_NAME", suffixes=("", "_next"))
    pairs = pairs[pairs["POINT_1_NAME"] != pairs["POINT_2_NAME_next"]]
    metres = (pairs["DISTANCE_IN_METERS"] + pairs["DISTANCE_IN_METERS_next"]) / 2
    return pd.DataFrame({"from": pairs["REPORT_ID"], "to": pairs["REPORT_ID_next"], "cost": metres})


def make(folder: Path) -> None:
    links = pd.read_csv(SOURCE.file("dataset/MetaData/trafficMetaData.csv"))
    speeds = pd.DataFrame({link: speeds_of(link) for link in sorted(links["REPORT_ID"])})
    write_table(speeds, "5min", folder / SPEED)
    edges_among(links).to_csv(folder / EDGES, index=False)


AARHUS = Sample((SPEED, EDGES), make)
