"""The official graph of PEMS-BAY, the road distances that it was built from, and the sensors' locations."""

import shutil
from pathlib import Path

from samples.source import Sample, Source, catalogue_file

DCRNN = Source("liyaguang/DCRNN", "602afd9d767d3aa1c9b3eac51710d6aeee12c227")
IN_CATALOGUE = ("adj_mx_bay.pkl", "graph_sensor_locations_bay.csv")
DISTANCES = "distances_bay_2017.csv"


def make(folder: Path) -> None:
    for name in IN_CATALOGUE:
        shutil.copyfile(catalogue_file("pems-bay", name), folder / "pems-bay" / name)
    shutil.copyfile(DCRNN.file(f"data/sensor_graph/{DISTANCES}"), folder / "pems-bay" / DISTANCES)


SAMPLE = Sample(tuple(f"pems-bay/{name}" for name in (*IN_CATALOGUE, DISTANCES)), make)
