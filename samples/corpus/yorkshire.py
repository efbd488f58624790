"""Bicycles an hour in Leeds and York, and pedestrians an hour in Leeds."""

import json
from functools import partial
from pathlib import Path

import pandas as pd

from samples.corpus.tables import well_observed, without_dead_days, write_locations, write_table
from samples.source import Sample, Source

SOURCE = Source("open-innovations/traffic-growth", "d31b999ebb0dc0b2e00fdf103c796d44aedac36b")
LEAST_MEAN = 1  # an hour; quieter lanes are left out


def hourly(days: pd.DataFrame) -> pd.Series:
    """From a row for each day and a column for each hour. The source leaves a count of zero blank."""
    counts = days.fillna(0).stack()
    dates, hours = counts.index.get_level_values(0), counts.index.get_level_values(1)
    return counts.set_axis(pd.to_datetime(dates + " " + hours, format="%Y-%m-%d %H:%M"))


def make(name: str, city: str, kind: str, years: tuple[int, int], folder: Path) -> None:
    sites = json.loads(SOURCE.file(f"data/index-{kind}.json").read_bytes())
    hours = pd.date_range(f"{years[0]}-01-01", f"{years[1]}-12-31 23:00", freq="h")
    lanes, places = {}, {}
    for key, site in sites.items():
        if not key.startswith(city):
            continue
        for lane in site["lanes"]:
            sensor = key.removeprefix(f"{city}-{kind}-") + f"-{lane}"
            days = pd.read_csv(SOURCE.file(f"data/{city}/{kind}-{sensor}.csv"), index_col="Date")
            lanes[sensor] = hourly(days).reindex(hours)
            places[sensor] = site["c"]
    counts = well_observed(without_dead_days(pd.DataFrame(lanes).sort_index(axis="columns")), 0.6)
    counts = counts.loc[:, counts.mean() >= LEAST_MEAN]
    write_table(counts, "1h", folder / f"corpus/{name}.parquet")
    write_locations(pd.DataFrame(places)[counts.columns].T, folder / f"corpus/{name}.locations.csv")


def sample(name: str, city: str, kind: str, years: tuple[int, int]) -> Sample:
    files = (f"corpus/{name}.parquet", f"corpus/{name}.locations.csv")
    return Sample(files, partial(make, name, city, kind, years))


LEEDS_BICYCLES = sample("leeds-bicycles", "leeds", "cycle", (2021, 2023))
LEEDS_FOOTFALL = sample("leeds-footfall", "leeds", "footfall", (2015, 2019))
YORK_BICYCLES = sample("york-bicycles", "york", "cycle", (2013, 2015))
