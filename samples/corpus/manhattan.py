"""Trips by taxi and by hired bicycle from 69 zones of Manhattan, every half hour of 2019 and 2020."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from samples.corpus.tables import write_table
from samples.source import Sample, Source

SOURCE = Source("Evens1sen/Deep-NYC-Taxi-Bike", "097aa2d8177392339b089ed940c6ccc2d469dd97")


def make(vehicle: str, folder: Path) -> None:
    zones = pd.read_csv(SOURCE.file("data-NYCZones/zones/manhattan_zones.csv"))["zone_id"].to_numpy()
    file = SOURCE.file(f"data-NYC{vehicle.title()}/30min/201901-202012-NYC{vehicle}-outflow.npz")
    with np.load(file, allow_pickle=False) as arrays:
        trips = arrays["arr_0"]
    times = pd.date_range("2019-01-01", periods=len(trips), freq="30min")
    write_table(pd.DataFrame(trips, times, zones), "30min", folder / f"corpus/manhattan-{vehicle}.parquet")

    borders = pd.read_csv(SOURCE.file("data-NYCZones/adjmatrix/W_adj_matrix.csv")).to_numpy(float)
    start, end = borders.nonzero()
    edges = pd.DataFrame({"from": zones[start], "to": zones[end], "weight": borders[start, end]})
    edges.to_csv(folder / f"corpus/manhattan-{vehicle}.edges.csv", index=False)


TAXI = Sample(("corpus/manhattan-taxi.parquet", "corpus/manhattan-taxi.edges.csv"), partial(make, "taxi"))
BIKE = Sample(("corpus/manhattan-bike.parquet", "corpus/manhattan-bike.edges.csv"), partial(make, "bike"))
