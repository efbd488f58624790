"""Bicycles an hour at the counting stations of Münster, and some of the city's monthly files as they are."""

import zipfile
from pathlib import Path

import pandas as pd

from samples.source import Sample, Source

SOURCE = Source("od-ms/radverkehr-zaehlstellen", "300f030d9c6cee11c089901e02cdf392feb8e644")
# For each table: how its stations' ids begin, and its first hour
TABLES = {
    "muenster/hourly.parquet": ("100", "2019-01-01"),
    "muenster/new-stations.parquet": ("300", "2023-11-01"),
}
LAST_HOUR = "2025-12-31 23:00"
RAW = [f"{station}/2023-{month:02}.csv" for station in ("100031297", "100034980") for month in (3, 4, 5)]


def read_station(station: zipfile.Path) -> pd.Series:
    """Its count in each hour of local time, or NaN unless all four quarters of the hour are there."""
    months = []
    for file in sorted(station.iterdir(), key=lambda file: file.name):
        with file.open("rb") as stream:
            # The station's total comes first, then its single channels.
            months.append(pd.read_csv(stream, usecols=[0, 1], names=["time", "count"], header=0))
    quarters = pd.concat(months)
    counts = pd.Series(quarters["count"].to_numpy(float), pd.to_datetime(quarters["time"]))
    return counts.resample("1h").sum(min_count=4)


def read_table(repository: zipfile.Path, prefix: str, first_hour: str) -> pd.DataFrame:
    stations = {
        each.name: read_station(each) for each in repository.iterdir() if each.name.startswith(prefix)
    }
    hours = pd.date_range(first_hour, LAST_HOUR, freq="1h", name="timestamp")
    return pd.DataFrame(stations, hours, sorted(stations)).astype("float32")


def make(folder: Path) -> None:
    with zipfile.ZipFile(SOURCE.archive()) as archive:
        (repository,) = zipfile.Path(archive).iterdir()
        for file, (prefix, first_hour) in TABLES.items():
            read_table(repository, prefix, first_hour).to_parquet(folder / file)
        for file in RAW:
            (folder / "muenster/raw" / file).write_bytes((repository / file).read_bytes())


SAMPLE = Sample((*TABLES, *(f"muenster/raw/{file}" for file in RAW)), make)
