"""Bicycles in Bonn, every 15 minutes of 2023."""

from pathlib import Path

import pandas as pd

from samples.corpus.tables import well_observed, without_dead_days, write_table
from samples.source import Sample, Source

SOURCE = Source("wooloflettuce/bonn-bike-count", "6cc6632560798437a0207b3db289bf8d8a773438")
COUNTS = "corpus/bonn-bicycles.parquet"


def make(folder: Path) -> None:
    file = SOURCE.file("Projektdatensaetze/2023/Fahrradzaehlstellen2023_15minutenauswertung_0.csv")
    rows = pd.read_csv(file, sep=";", skiprows=2)
    times = pd.to_datetime(rows["Time"], format="%d.%m.%Y %H:%M")
    # A counter's heading begins with its number. The other columns are sums for whole bridges.
    counters = rows.filter(regex=r"^5\.").rename(columns=lambda heading: heading.split()[0])
    counts = counters.groupby(times).first()  # when summer time begins, an hour is listed twice
    write_table(well_observed(without_dead_days(counts), 0.7), "15min", folder / COUNTS)


BONN = Sample((COUNTS,), make)
