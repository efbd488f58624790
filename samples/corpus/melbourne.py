"""Pedestrians an hour in Melbourne, January 2021 to October 2022."""

from pathlib import Path
from zipfile import ZipFile

import pandas as pd

from samples.corpus.tables import without_dead_days, write_locations, write_table
from samples.source import Sample, Source
from stforecast.io.pickles import load_plain

SOURCE = Source("uctb/Urban-Dataset", "87e33c91439dbd1543e143413baad030b558cde7")
COUNTS, LOCATIONS = "corpus/melbourne-pedestrians.parquet", "corpus/melbourne-pedestrians.locations.csv"
NO_READING = -1


def make(folder: Path) -> None:
    file = SOURCE.file("Public_Datasets/Pedestrian/60_minutes/Pedestrian_Melbourne.zip")
    with ZipFile(file) as archive, archive.open("Pedestrian_Melbourne.pkl") as pickled:
        content = load_plain(pickled)  # which runs nothing that the pickle names
    columns = ["sensor", "installed", "latitude", "longitude", "name"]
    stations = pd.DataFrame(content["Node"]["StationInfo"], columns=columns).set_index("sensor")
    readings = content["Node"]["TrafficNode"].build()
    times = pd.date_range(content["TimeRange"][0], periods=len(readings), freq="h")
    counts = pd.DataFrame(readings, times, stations.index)
    write_table(without_dead_days(counts.mask(counts == NO_READING)), "1h", folder / COUNTS)
    write_locations(stations[["latitude", "longitude"]], folder / LOCATIONS)


MELBOURNE = Sample((COUNTS, LOCATIONS), make)
