"""Flows, and speeds in km/h, on trunk roads in north-west England, every 15 minutes of 2014.

The agency filled its gaps with estimates and did not mark them, so they are found by their traces.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from samples.corpus.tables import well_observed, write_locations, write_table
from samples.source import Sample, Source

SOURCE = Source("skzhangPKU/GTA", "746be7ccbd6250567ef5003e2017cc2d8ca1dcf8")
TIMES = pd.date_range("2014-01-01", "2014-12-31 23:45", freq="15min")
STEPS_A_DAY = 96
LENGTH_CLASSES = ["short", "medium", "long", "very long"]
# These have files, though the repository's list of links lacks them.
UNLISTED = ["TMU Site 30013789 (LM624)", "TMU Site 30014219 (LM977)", "TMU Site 30013918 (AL1147)"]
LEAST_OBSERVED = 0.3
MOST_SHARED = 0.2  # of its readings with another link, for a link to count as a sensor of its own


def link_order(link: str) -> tuple[bool, int, str]:
    """Motorways (LM) and then A roads (AL), each by number."""
    kind, number, letter = re.findall(r"\((LM|AL)(\d+)(\w?)\)", link)[0]
    return kind == "AL", int(number), letter


def read_link(link: str) -> pd.DataFrame:
    file = SOURCE.file(f"dataset/source_files/2014 {link}.csv")
    return pd.read_csv(file, names=["date", "time", "kind of day", "flow", *LENGTH_CLASSES, "speed"])


def measured_flows(rows: pd.DataFrame) -> pd.Series:
    """An estimated flow is not divided by the length of the vehicles, or is no whole number."""
    divided = rows[LENGTH_CLASSES].notna().all(axis="columns")
    return rows["flow"].where(divided & (rows["flow"] % 1 == 0))


def without_repeats(readings: pd.Series, length: int) -> pd.Series:
    """So many readings in a row are estimates if another day has the same ones at the same time."""
    runs = pd.DataFrame({back: readings.shift(back) for back in range(length)})
    runs["time of day"] = np.arange(len(readings)) % STEPS_A_DAY
    ends = runs.duplicated(keep=False) & runs.notna().all(axis="columns")
    return readings.mask(np.any([ends.shift(-ahead, fill_value=False) for ahead in range(length)], axis=0))


def without_copies(table: pd.DataFrame) -> pd.DataFrame:
    """Several links may report one detector. The first of them is kept."""
    readings = np.ascontiguousarray(table.to_numpy().T)  # [link, time]
    kept: list[int] = []
    for link, own in enumerate(readings):
        if all((own == readings[other]).mean() <= MOST_SHARED for other in kept):
            kept.append(link)
    return table.iloc[:, kept]


def read_places() -> pd.DataFrame:
    places = pd.read_csv(SOURCE.file("dataset/lat_long.csv"), header=None, index_col=0)
    return places.rename(index=lambda name: name.removeprefix("2014 "))


def make(folder: Path) -> None:
    listed = SOURCE.file("dataset/sensor_name.csv").read_text(encoding="utf-8").splitlines()
    flows, speeds = {}, {}
    for link in sorted([name.removeprefix("2014 ") for name in listed] + UNLISTED, key=link_order):
        rows = read_link(link)
        if len(rows) == len(TIMES):  # one link is hourly
            flows[link] = without_repeats(measured_flows(rows), 8)  # whole numbers often agree by chance
            speeds[link] = without_repeats(rows["speed"], 3)
    for measure, links in {"flow": flows, "speed": speeds}.items():
        table = without_copies(well_observed(pd.DataFrame(links).set_axis(TIMES), LEAST_OBSERVED))
        write_table(table.round(1), "15min", folder / f"corpus/england-{measure}.parquet")
        write_locations(read_places().loc[table.columns], folder / f"corpus/england-{measure}.locations.csv")


ENGLAND = Sample(
    (
        "corpus/england-flow.parquet",
        "corpus/england-flow.locations.csv",
        "corpus/england-speed.parquet",
        "corpus/england-speed.locations.csv",
    ),
    make,
)
