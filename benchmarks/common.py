"""What the benchmarks share: the real files, a timer for ratios, and the command in a process of its own."""

import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from samples.source import samples_folder

# Absolute, since some scripts run their commands in another folder
DATA = Path(os.environ.get("STFORECAST_SAMPLES") or samples_folder()).resolve()
LA_GRAPH = DATA / "metr-la/adj_mx.pkl"
WEEK = DATA / "metr-la/week.csv"
DAY_AHEAD = ["--horizon", 24, "--zeros", "real"]
MUENSTER = [DATA / "muenster/hourly.parquet", *DAY_AHEAD]
I94 = [DATA / "i94/Metro_Interstate_Traffic_Volume.csv", "--value-column", "traffic_volume", *DAY_AHEAD]
WEATHER = [f"--known-columns={name}" for name in ("temp", "rain_1h", "snow_1h", "clouds_all", "weather_main")]
# The arguments of `stforecast train` for each file.
FILES: dict[str, list[object]] = {
    "week": [WEEK, "--graph", LA_GRAPH],
    "ten-sensors": [DATA / "metr-la/ten-sensors.h5", "--graph", LA_GRAPH],
    "den-haag": [
        *(DATA / "den-haag/DH.h5", "--zeros", "real"),
        *("--graph", DATA / "den-haag/adj_mx.pkl", "--graph-match", "position"),
    ],
    "aarhus": [DATA / "aarhus/speed.parquet", "--graph", DATA / "aarhus/edges.csv"],
    "muenster": [*MUENSTER, "--holidays", "DE-NW"],
    "i94": [*I94, "--holidays", "US-MN"],
    "i94-weather": [*I94, "--holidays", "US-MN", *WEATHER],
}
# Networks that are not in the pretrained model's corpus, and on which nothing was tuned
UNTUNED: dict[str, list[object]] = {
    "stockholm-speed": [DATA / "corpus/stockholm-e4-speed.parquet", "--resample", "5min"],
    "stockholm-flow": [DATA / "corpus/stockholm-e4-flow.parquet", "--resample", "5min"],
    "melbourne": [DATA / "corpus/melbourne-pedestrians.parquet", "--holidays", "AU-VIC"],
    "montevideo": [DATA / "corpus/montevideo-bus.parquet", "--zeros", "real"],
    "muenster-new": [DATA / "muenster/new-stations.parquet", "--holidays", "DE-NW"],
}


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    processor_seconds: float


def how_to_make(failure: str) -> str:
    """The command for the samples that a failure names and that are not there, or else nothing."""
    from samples.registry import SAMPLES  # late, since it imports pandas, and some scripts measure memory

    names = [
        name
        for name, sample in SAMPLES.items()
        if any(file in failure and not (DATA / file).exists() for file in sample.files)
    ]
    return f"To make the missing data: python -m samples {' '.join(names)}\n" if names else ""


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "stforecast", *map(str, arguments)]


def run(*arguments: object, cwd: Path | None = None) -> Cost:
    """The whole command's time and peak memory."""
    start = time.perf_counter()
    process = subprocess.Popen(command(*arguments), stdout=subprocess.DEVNULL, cwd=cwd)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        failure = f"failed: {' '.join(command(*arguments))}"
        sys.exit(f"{failure}\n{how_to_make(failure)}".strip())
    gigabytes = usage.ru_maxrss * 1024 / 1e9  # Linux counts KiB
    return Cost(time.perf_counter() - start, gigabytes, usage.ru_utime + usage.ru_stime)


def median_seconds(works: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """They take turns in a random order, so that a busy spell slows all alike. The first turn warms up."""
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(1 + rounds):
        for name, work in random.sample([*works.items()], len(works)):
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each[1:]) for name, each in times.items()}
