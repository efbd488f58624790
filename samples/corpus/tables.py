"""The form that all tables share: a column for each sensor, evenly spaced local times, and NaN for gaps."""

from pathlib import Path

import pandas as pd


def by_sensor(rows: pd.DataFrame, reading: str) -> pd.DataFrame:
    """From rows with a `time` and a `sensor`. Where both repeat, the first reading is taken."""
    return rows.groupby(["time", "sensor"])[reading].first().unstack()


def well_observed(table: pd.DataFrame, share: float) -> pd.DataFrame:
    """The sensors that have a reading in at least that share of the rows."""
    return table.loc[:, table.notna().mean() >= share]


def without_dead_days(counts: pd.DataFrame) -> pd.DataFrame:
    """A counter that counted nothing all day was out of order, so its zeros are no readings."""
    daily = counts.groupby(counts.index.normalize()).transform("sum")
    return counts.where(daily > 0)


def write_table(table: pd.DataFrame, interval: str, file: Path) -> None:
    regular = table.sort_index().asfreq(interval).astype("float32")
    regular.rename(columns=str).rename_axis(index="timestamp", columns=None).to_parquet(file)


def write_locations(places: pd.DataFrame, file: Path) -> None:
    """`places` has a row for each sensor, with its latitude and then its longitude."""
    places.set_axis(["latitude", "longitude"], axis="columns").to_csv(file, index_label="sensor")
