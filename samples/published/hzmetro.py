"""HZMetro: entries and exits at 80 stations of Hangzhou's metro, 1 to 25 January 2019 (Liu et al.)."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from samples.published.layout import metro_adjacency, metro_sensors, write_edges, write_table
from samples.source import Sample, Source
from samples.windows import join_windows
from stforecast.io.pickles import load_plain

# It holds the files singly. The authors' ivechan/PVCGN has one archive for Hangzhou and Shanghai.
SOURCE = Source("sc20yn/final", "3b27688298546eb95e6831d297413e4d43dfb450")
TABLE, EDGES = "published/hzmetro.parquet", "published/hzmetro.edges.csv"
WINDOWS_A_DAY = 66


def read_pickle(name: str) -> Any:
    """Nothing in it is run. Each array comes back as a stand-in, whose `build` gives the numbers."""
    with SOURCE.file(f"data/hangzhou/{name}.pkl").open("rb") as file:
        return load_plain(file)


def read_days() -> list[np.ndarray]:
    """Each is `[step, station, (entries, exits)]`, from 05:30 to 23:30."""
    days = []
    for split in ("train", "val", "test"):
        arrays = read_pickle(split)
        inputs, targets = arrays["x"].build(), arrays["y"].build()
        for first in range(0, len(inputs), WINDOWS_A_DAY):
            day = slice(first, first + WINDOWS_A_DAY)
            days.append(join_windows(inputs[day], targets[day]))
    return days


def opening_times() -> pd.DatetimeIndex:
    times = pd.date_range("2019-01-01 05:30", "2019-01-25 23:30", freq="15min")
    return times[times.indexer_between_time("05:30", "23:30")]


def make(folder: Path) -> None:
    counts = np.concatenate(read_days())
    entries, exits = counts[..., 0], counts[..., 1]
    sensors = metro_sensors(entries.shape[1])
    write_table(pd.DataFrame(np.hstack([entries, exits]), opening_times(), sensors), "15min", folder / TABLE)
    write_edges(metro_adjacency(read_pickle("graph_hz_conn").build()), sensors, folder / EDGES)


SAMPLE = Sample((TABLE, EDGES), make)
