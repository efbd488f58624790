"""Entries and exits at 276 stations of Beijing's subway, every 15 minutes of 25 weekdays (Zhang et al.)."""

from pathlib import Path

import numpy as np
import pandas as pd

from samples.published.layout import metro_adjacency, metro_sensors, write_edges, write_table
from samples.source import Sample, Source

SOURCE = Source("JinleiZhangBJTU/ResNet-LSTM-GCN", "78b257bb362d1d0b48bce6fda6250ed67b2e8381")
TABLE, EDGES = "published/beijing-subway.parquet", "published/beijing-subway.edges.csv"


def read_matrix(path: str) -> np.ndarray:
    return np.loadtxt(SOURCE.file(path), delimiter=",")


def opening_times() -> pd.DatetimeIndex:
    """The files have no times, so the dates are nominal."""
    times = pd.date_range("2016-02-29 05:00", "2016-04-01 22:45", freq="15min")
    return times[(times.day_of_week < 5) & (times.hour >= 5) & (times.hour < 23)]


def make(folder: Path) -> None:
    entries = read_matrix("data/inflowdata/in_15min.csv")  # [station, step]
    exits = read_matrix("data/outflowdata/out_15min.csv")
    sensors = metro_sensors(len(entries))
    write_table(
        pd.DataFrame(np.vstack([entries, exits]).T, opening_times(), sensors), "15min", folder / TABLE
    )
    write_edges(metro_adjacency(read_matrix("adjacency.csv")), sensors, folder / EDGES)


SAMPLE = Sample((TABLE, EDGES), make)
