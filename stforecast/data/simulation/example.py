"""The simulated city as CSV files, on which a newcomer can try every command."""

from pathlib import Path

import numpy as np
import pandas as pd

from stforecast.data.simulation.city import SENSORS, city_locations, city_roads, city_speeds
from stforecast.errors import InputError
from stforecast.io.writing import writable, write_whole


def write_example(folder: Path, days: int) -> list[Path]:
    """A file of the same name may hold real readings, so nothing is written if one differs."""
    files = {folder / name: table.to_csv(index=False).encode() for name, table in _tables(days).items()}
    with writable(folder):
        for path, content in files.items():
            if path.exists() and path.read_bytes() != content:
                raise InputError(f"{path}: another file has this name. Give another folder to --out.")
    for path, content in files.items():
        write_whole(path, content)
    return list(files)


def _tables(days: int) -> dict[str, pd.DataFrame]:
    series = city_speeds(days)
    speeds = pd.DataFrame(series.values[..., 0], series.index, SENSORS).round(1)
    starts, ends = city_roads().nonzero()
    return {
        "speeds.csv": speeds.reset_index(names="time"),
        "roads.csv": pd.DataFrame(
            {"from": np.take(SENSORS, starts), "to": np.take(SENSORS, ends), "weight": 1}
        ),
        "locations.csv": city_locations().set_index("sensor").round(5).reset_index(),
    }
