"""Bicycles an hour in Baden-Württemberg, January 2023 to October 2025."""

from pathlib import Path

import pandas as pd

from samples.corpus.tables import by_sensor, well_observed, without_dead_days, write_locations, write_table
from samples.source import Sample, Source

SOURCE = Source("cleesee/fahrradzaehler", "15817542e4ac26fd47de4508af32475144ab824b")
COUNTS, LOCATIONS = "corpus/bw-bicycles.parquet", "corpus/bw-bicycles.locations.csv"


def read_month(month: pd.Timestamp) -> pd.DataFrame:
    columns = ["counter_site_id", "iso_timestamp", "channels_all", "latitude", "longitude"]
    rows = pd.read_csv(SOURCE.file(f"data/raw/{month:%Y%m}.csv.gz"), usecols=columns, na_values="na")
    local_time = rows.pop("iso_timestamp").str[: len("2023-01-01T00:00")]
    return rows.assign(time=pd.to_datetime(local_time), sensor=rows["counter_site_id"])


def make(folder: Path) -> None:
    rows = pd.concat(read_month(month) for month in pd.date_range("2023-01", "2025-10", freq="MS"))
    counts = well_observed(without_dead_days(by_sensor(rows, "channels_all")), 0.7)
    write_table(counts, "1h", folder / COUNTS)
    places = rows.groupby("sensor")[["latitude", "longitude"]].last()
    write_locations(places.loc[counts.columns], folder / LOCATIONS)


BADEN_WUERTTEMBERG = Sample((COUNTS, LOCATIONS), make)
