"""Bicycles an hour in Edinburgh, January 2015 to June 2016."""

from pathlib import Path

import pandas as pd

from samples.corpus.tables import without_dead_days, write_table
from samples.source import Sample, Source

SOURCE = Source("ajgeers/edinburgh-bike-counter", "05e4c8fb73af6539b68e2a46b516861081134648")
COUNTS = "corpus/edinburgh-bicycles.parquet"
# Those that were at work for half of the period or more.
COUNTERS = """
    20portobellopromeast 21morrisonstreet 22northmeadowwalkeast1 24roseburnpark 25straitonpath
    26stenhousedrive 27harrisonpark 28rodneystreettunnel 29corstorphineroad 30dalryroad 31dundeestreet
    32inverleithrow 33londonroad 34nicolsonstreet 35queensferryroad 36raeburnplace 37whitehouseloan
    38bruntsfieldplacenorthside 39bruntsfieldplacesouthside 40mayfieldroadnorthbound
    41mayfieldroadsouthbound 42melvilledrivemain 43melvilledrivespur 44melvilledrivebus1southbound
    45melvilledrivebus2northbound 46fishwivescauseway 47inverleithpark 48creweroadsouth
""".split()  # noqa: SIM905


def counts_of(counter: str) -> pd.Series:
    rows = pd.read_csv(SOURCE.file(f"data/{counter}.csv.gz"))
    rows.index = pd.to_datetime(rows["date"], format="%d/%m/%Y") + pd.to_timedelta(rows["time"], unit="h")
    return rows.filter(like="channel").sum(axis="columns")


def make(folder: Path) -> None:
    counts = pd.DataFrame({counter: counts_of(counter) for counter in COUNTERS})
    hours = pd.date_range("2015-01-01", counts.index.max(), freq="h")
    write_table(without_dead_days(counts.reindex(hours)), "1h", folder / COUNTS)


EDINBURGH = Sample((COUNTS,), make)
