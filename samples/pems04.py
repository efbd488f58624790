"""The first steps of PEMS04, its graph, and a download that broke off, which readers must refuse."""

import shutil
from pathlib import Path

import numpy as np

from samples.source import Sample, catalogue_file

CUT_AT = 1_310_720  # bytes
STEPS = 694  # as many as those bytes hold whole


def make(folder: Path) -> None:
    readings = catalogue_file("pems04", "PEMS04.npz")
    with np.load(readings) as arrays:
        np.savez_compressed(folder / "pems04/PEMS04_first694.npz", data=arrays["data"][:STEPS])
    (folder / "pems04/truncated.npz").write_bytes(readings.read_bytes()[:CUT_AT])
    shutil.copyfile(catalogue_file("pems04", "PEMS04.csv"), folder / "pems04/PEMS04.csv")


SAMPLE = Sample(("pems04/PEMS04_first694.npz", "pems04/truncated.npz", "pems04/PEMS04.csv"), make)
