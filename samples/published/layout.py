"""The form that these benchmarks share: a wide Parquet table, and a list of edges beside it."""

from pathlib import Path

import numpy as np
import pandas as pd


def write_table(table: pd.DataFrame, freq: str, path: Path) -> None:
    """Steps without readings, such as a metro's nights, become rows of NaN."""
    regular = table.asfreq(freq).rename_axis("timestamp")
    regular.rename(columns=str).astype("float32").to_parquet(path)


def write_edges(adjacency: np.ndarray, sensors: pd.Index, path: Path) -> None:
    """Each link weighs 1, and no sensor is linked to itself."""
    starts, ends = np.nonzero(adjacency)
    edges = pd.DataFrame({"from": sensors[starts], "to": sensors[ends], "weight": 1.0})
    edges[starts != ends].to_csv(path, index=False)


def metro_sensors(stations: int) -> pd.Index:
    """A station is two sensors. All the entries come first, then all the exits."""
    return pd.Index([f"{station}_{way}" for way in ("in", "out") for station in range(stations)])


def metro_adjacency(tracks: np.ndarray) -> np.ndarray:
    """Entries are linked along the tracks, and so are exits. A station's two sensors are linked too."""
    same_station = np.eye(len(tracks))
    return np.block([[tracks, same_station], [same_station, tracks]])
