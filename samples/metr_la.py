"""Three cuts of METR-LA, speeds in mph on the highways of Los Angeles, with the official graph."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from samples.dcrnn_hdf5 import write_dcrnn_hdf5
from samples.source import Sample, Source, catalogue_file
from samples.windows import join_windows

WEEK = Source("lehaifeng/T-GCN", "219a2346f5bf68d54d91a948e7a41a08f9edc46b")
FIRST_DAYS = Source("pritamBikram/Traffic_Dataset", "d0c23a0fac871453becccd970486529623681eeb")
TEN_SENSORS = Source("tanwimallick/dcrnn_samba", "6d2631fbd5904286e59c97f3a9c205e94d9aacc3")
GRAPH_FILES = ("adj_mx.pkl", "graph_sensor_locations.csv")


def with_times(speeds: np.ndarray, sensors: pd.Index) -> pd.DataFrame:
    """No source has timestamps. Each starts where METR-LA does."""
    return pd.DataFrame(speeds, pd.date_range("2012-03-01", periods=len(speeds), freq="5min"), sensors)


def read_week() -> pd.DataFrame:
    """Its gaps come interpolated. It is the only source that names the sensors."""
    table = pd.read_csv(WEEK.file("data/los_speed.csv"))
    return with_times(table.to_numpy(), table.columns)


def read_first_days(sensors: pd.Index) -> pd.DataFrame:
    table = pd.read_csv(FIRST_DAYS.file("METR-LA.csv"))
    # Its header is the first row of readings, in which a repeated 67.125 was renamed 67.125.1.
    first_row = [float(".".join(name.split(".")[:2])) for name in table.columns]
    return with_times(np.vstack([first_row, table]), sensors)


def read_ten_sensors(sensors: pd.Index) -> pd.DataFrame:
    inputs, targets = [], []
    for split in ("train", "val", "test"):
        with np.load(TEN_SENSORS.file(f"data/METR-LA/{split}.npz")) as arrays:
            inputs.append(arrays["x"][..., 0])  # channel 1 is the time of day
            targets.append(arrays["y"][..., 0])
    return with_times(join_windows(np.concatenate(inputs), np.concatenate(targets)), sensors[:10])


def make(folder: Path) -> None:
    week = read_week()
    week.to_csv(folder / "metr-la/week.csv")
    read_first_days(week.columns).to_csv(folder / "metr-la/first-days.csv")
    write_dcrnn_hdf5(read_ten_sensors(week.columns), folder / "metr-la/ten-sensors.h5")
    for name in GRAPH_FILES:
        shutil.copyfile(catalogue_file("metr-la", name), folder / "metr-la" / name)


SAMPLE = Sample(
    tuple(f"metr-la/{name}" for name in ("week.csv", "first-days.csv", "ten-sensors.h5", *GRAPH_FILES)), make
)
