"""Flows, and speeds in km/h, between the toll gantries of Taiwan's freeways, every 5 minutes of May 2024."""

from pathlib import Path

import pandas as pd

from samples.corpus.tables import write_table
from samples.source import Sample, Source

SOURCE = Source("rilv1005/cycu_ai2024", "a73d8b28995bb6bee13cbac2ae7e2d7841dd38cb")
SPEED, FLOW = "corpus/taiwan-speed.parquet", "corpus/taiwan-flow.parquet"
COLUMNS = ["time", "start", "end", "vehicle class", "speed", "flow"]
HIGHEST_SPEED = 150  # a mean above it is a fault
OUTAGE = 12  # so many steps in a row without a vehicle


def read_day(day: pd.Timestamp) -> pd.DataFrame:
    """The bureau's table M05A, which has a file for every 5 minutes."""
    times = pd.date_range(day, periods=288, freq="5min")
    files = [SOURCE.file(f"期末報告/May_M05A/TDCS_M05A_{time:%Y%m%d_%H%M%S}.csv") for time in times]
    return pd.concat(pd.read_csv(file, names=COLUMNS) for file in files)


def all_vehicles(rows: pd.DataFrame) -> pd.DataFrame:
    """The flow and the mean speed over the classes of vehicle, by time and pair of gantries."""
    rows = rows.assign(
        time=pd.to_datetime(rows["time"], format="%Y/%m/%d %H:%M"),
        pair=rows["start"] + "-" + rows["end"],
        timed=rows["flow"].where(rows["speed"] > 0, 0),  # a speed of zero stands for none
        sum_of_speeds=rows["speed"] * rows["flow"],
    )
    sums = rows.groupby(["time", "pair"])[["flow", "timed", "sum_of_speeds"]].sum()
    speeds = sums["sum_of_speeds"] / sums["timed"]
    return pd.DataFrame({"flow": sums["flow"], "speed": speeds.where(speeds <= HIGHEST_SPEED)})


def without_outages(flows: pd.Series) -> pd.Series:
    runs = (flows != flows.shift()).cumsum()
    lengths = flows.groupby(runs).transform("size")
    return flows.mask((flows == 0) & (lengths >= OUTAGE))


def carriageway(gantry: str) -> tuple[str, str]:
    """Gantry 01F3736N is on freeway 01F, at 373.6 km from its northern end, northbound. R marks a ramp."""
    return gantry[:3], gantry[-1]


def in_driving_order(pairs: list[str]) -> list[str]:
    """Without the pairs that change freeway or turn round."""
    places = {}
    for pair in pairs:
        start, end = pair.split("-")
        if carriageway(start) == carriageway(end):
            distance = int(start[3:-1].removeprefix("R"))
            places[pair] = (carriageway(start), -distance if start.endswith("N") else distance)
    return sorted(places, key=lambda pair: places[pair])


def make(folder: Path) -> None:
    month = pd.concat(all_vehicles(read_day(day)) for day in pd.date_range("2024-05-01", "2024-05-31"))
    speeds, flows = month["speed"].unstack(), month["flow"].unstack()
    pairs = in_driving_order(sorted(flows.columns))
    write_table(speeds[pairs].round(1), "5min", folder / SPEED)
    write_table(flows[pairs].apply(without_outages), "5min", folder / FLOW)


TAIWAN = Sample((SPEED, FLOW), make)
