"""Motorway flow at 66 sensors around Yinchuan, every 5 minutes of most of August 2021 (Zou et al.)."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from samples.published.layout import write_edges, write_table
from samples.source import Sample, Source
from samples.windows import join_windows
from stforecast.io.pickles import load_plain

SOURCE = Source("zouguojian/Traffic-flow-prediction", "05df52977d565caae5248ad1d92286dfddc2d1f8")
FOLDER = "MT-STNet/baselines/DCRNN/data/YINCHUAN"
TABLE, EDGES = "published/yinchuan.parquet", "published/yinchuan.edges.csv"
SPLITS = ("val", "test")  # the folder lacks the training windows
LAST_STEP = "2021-08-31 23:55"


def read_windows(split: str, name: str) -> np.ndarray:
    """`[window, step, sensor]`. They were saved as Python objects, which NumPy would load by running code."""
    with (
        zipfile.ZipFile(SOURCE.file(f"{FOLDER}/{split}.npz")) as archive,
        archive.open(f"{name}.npy") as file,
    ):
        np.lib.format.read_magic(file)
        np.lib.format.read_array_header_1_0(file)
        _, shape, _, _, numbers = load_plain(io.BytesIO(file.read())).state
    return np.array(numbers, "float32").reshape(shape)[..., 0]  # channel 1 is the time of day


def read_adjacency(sensors: int) -> np.ndarray:
    links = pd.read_csv(SOURCE.file(f"{FOLDER}/adjacent.csv"))
    adjacency = np.zeros((sensors, sensors))
    adjacency[links["src_FID"], links["nbr_FID"]] = 1
    return adjacency + adjacency.T


def make(folder: Path) -> None:
    inputs = np.concatenate([read_windows(split, "x") for split in SPLITS])
    targets = np.concatenate([read_windows(split, "y") for split in SPLITS])
    flows = pd.DataFrame(join_windows(inputs, targets))
    flows.index = pd.date_range(end=LAST_STEP, periods=len(flows), freq="5min")
    write_table(flows, "5min", folder / TABLE)
    write_edges(read_adjacency(flows.shape[1]), flows.columns, folder / EDGES)


SAMPLE = Sample((TABLE, EDGES), make)
