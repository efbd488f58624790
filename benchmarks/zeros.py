"""How many zeros of real counts screening takes for a dead detector's."""

import numpy as np
from tabulate import tabulate

from benchmarks.common import DATA
from stforecast.data.options import ReadOptions
from stforecast.data.series import Series
from stforecast.faults.screen import Screen
from stforecast.reading.read import read_series

FILES = {
    "Manhattan, taxis": "corpus/manhattan-taxi.parquet",
    "Manhattan, hired bicycles": "corpus/manhattan-bike.parquet",
    "Baden-Württemberg, bicycles": "corpus/bw-bicycles.parquet",
    "York, bicycles": "corpus/york-bicycles.parquet",
    "Münster, bicycles": "muenster/hourly.parquet",
}


def zeros_in(series: Series) -> int:
    return int(np.count_nonzero(series.values == 0))


def zeros_removed(series: Series, learned_share: float) -> int:
    """Usual behaviour is learned from that share of the rows, counted from the first."""
    screen = Screen.fit(series, slice(int(learned_share * len(series.index))))
    return zeros_in(series) - zeros_in(screen.apply(series).series)


def main() -> None:
    rows = []
    for name, file in FILES.items():
        series = read_series(DATA / file, ReadOptions())
        rows.append([name, zeros_in(series), zeros_removed(series, 1), zeros_removed(series, 0.7)])
    print(tabulate(rows, ["Data", "Zeros", "Removed, all rows", "Removed, first 70%"], "pipe", intfmt=","))


if __name__ == "__main__":
    main()
