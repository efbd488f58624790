"""Plants each kind of fault in real speeds and real counts, and counts how many `health` finds.

A fault is found if periods of its kind cover half of its readings. Flagged readings are the observed ones
inside any period of the untouched file, so the file's own faults count against the detectors.
"""

import argparse
import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
from common import DATA
from tabulate import tabulate

from stforecast.data.health.faults import FAULTS, find_faults
from stforecast.data.health.limits import blank_impossible, fit_limits
from stforecast.data.options import ReadOptions
from stforecast.data.read import read_series
from stforecast.data.series import DAY, HOUR, Series

PEMS04 = {"start": "2018-01-01", "freq": "5min"}
SPEEDS, COUNTS = {"zeros": "missing"}, {"zeros": "real"}
# The thresholds were set on the first group.
GROUPS = {
    "tuning": {
        "week": ("metr-la/week.csv", SPEEDS),
        "aarhus": ("aarhus/speed.parquet", SPEEDS),
        "den-haag": ("den-haag/DH.h5", COUNTS),
        "muenster": ("muenster/hourly.parquet", COUNTS),
    },
    "confirming": {
        "ten-sensors": ("metr-la/ten-sensors.h5", SPEEDS),
        "first-days": ("metr-la/first-days.csv", SPEEDS),
        "pems04 speed": ("pems04/PEMS04_first694.npz", SPEEDS | PEMS04 | {"value_column": "2"}),
        "pems04 flow": ("pems04/PEMS04_first694.npz", COUNTS | PEMS04 | {"value_column": "0"}),
        "new-stations": ("muenster/new-stations.parquet", COUNTS),
        "i94": ("i94/Metro_Interstate_Traffic_Volume.csv", COUNTS | {"value_column": "traffic_volume"}),
        "paris": (
            "paris/comptages-routiers-permanents-washington.csv",
            COUNTS | {"value_column": "Débit horaire"},
        ),
    },
}
HOURS = {"silent": (4, 72), "stuck": (8, 48), "zero": (12, 168)}
SHIFT_DAYS = {"missing": (1, 14), "real": (4, 28)}  # for speeds and for counts


def plant(series: Series, sensor: int, kind: str, rng: np.random.Generator) -> np.ndarray | None:
    """Changes the series, and returns the rows. None if the place that was drawn has too few readings."""
    track, steps, speed = series.values[:, sensor, 0], len(series.index), series.zeros == "missing"
    if kind == "spike":
        length = int(rng.integers(1, 3))
    elif kind == "shift":
        shortest, longest = np.array(SHIFT_DAYS[series.zeros]) * (DAY / series.freq)
        if 2 * shortest > steps:
            return None
        length = int(rng.uniform(shortest, min(longest, steps / 2)))
    else:
        length = min(int(np.exp(rng.uniform(*np.log(HOURS[kind]))) * (HOUR / series.freq)), steps // 2)
    first = int(rng.integers(steps // 5, steps - length + 1))
    rows = np.arange(first, first + length)
    if not track[first] > 0 or np.isnan(track[rows]).mean() > 0.3:
        return None
    rows = rows[~np.isnan(track[rows])]
    if kind == "spike":  # above the sensor's busiest hours, but mostly within what the network can read
        track[rows] = np.round(np.nanquantile(track, 0.99) * rng.uniform(1.5, 3, len(rows)))
    elif kind == "shift":
        track[rows] *= rng.choice([0.5, 0.5, 0.3, 2])
        track[rows] = track[rows] if speed else np.round(track[rows])
    else:
        track[rows] = {"silent": np.nan, "stuck": track[first], "zero": 0}[kind]
    return rows


def covered(faults: pd.DataFrame, shape: tuple[int, ...]) -> np.ndarray:
    cells = np.zeros(shape[:2], bool)
    for fault in faults.itertuples():
        cells[fault.first : fault.last + 1, fault.sensor] = True
    return cells


def measure(series: Series, each: int, seed: int) -> dict[str, object]:
    start = time.process_time()
    own = find_faults(series)
    seconds, observed = time.process_time() - start, ~np.isnan(series.values[..., 0])
    flagged = covered(own[own["fault"] != "silent"], observed.shape)
    rng, planted, found = np.random.default_rng(seed), Counter[str](), Counter[str]()
    for _ in range(10 * each):
        spoiled, placed = replace(series, values=series.values.copy()), []
        # A quarter of the sensors at a time, so that the network as a whole stays sound.
        for sensor in rng.permutation(len(series.sensors))[: -(-len(series.sensors) // 4)]:
            if not (kinds := [kind for kind in FAULTS if planted[kind] < each]):
                break
            kind = str(rng.choice(kinds))
            rows = plant(spoiled, sensor, kind, rng)
            if rows is not None and not flagged[rows, sensor].any():
                planted[kind] += 1
                placed.append((sensor, kind, rows))
        if placed:
            faults = find_faults(spoiled)
            cells = {kind: covered(faults[faults["fault"] == kind], observed.shape) for kind in FAULTS}
            found.update(kind for sensor, kind, rows in placed if cells[kind][rows, sensor].mean() >= 0.5)
    shares = {
        kind: (covered(own[own["fault"] == kind], observed.shape) & observed).sum() / observed.sum()
        for kind in FAULTS[1:]
    }
    training = slice(int(0.7 * len(series.index)))
    return {
        **{kind: f"{found[kind]}/{planted[kind]}" for kind in FAULTS},
        "flagged": f"{(flagged & observed).sum() / observed.sum():.2%}",
        "of which": ", ".join(f"{kind} {share:.2%}" for kind, share in shares.items() if share >= 5e-5),
        "blanked": len(blank_impossible(series, fit_limits(series, training))[1]),
        "CPU s": round(seconds, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS))
    parser.add_argument("--each", type=int, default=50, help="faults of each kind in each file")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rows = [
        {"file": name}
        | measure(read_series(DATA / file, ReadOptions(**flags)), arguments.each, arguments.seed)
        for group in arguments.groups
        for name, (file, flags) in GROUPS[group].items()
    ]
    print(tabulate(rows, "keys", "github"))


if __name__ == "__main__":
    main()
