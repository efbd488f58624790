"""Cars an hour at the loops of Münster's traffic signals, 2015 and 2016."""

from pathlib import Path

import pandas as pd

from samples.corpus.tables import well_observed, without_dead_days, write_table
from samples.source import Sample, Source

SOURCE = Source("codeformuenster/kfzData", "cae956b02c70883ac5d7c6b1e1701c8bd949d38f")
COUNTS = "corpus/muenster-cars.parquet"
MOST_CARS = 5000  # in an hour; more is a fault
HIGHEST_MEAN = 1400  # above it are sums for large junctions, and a loop that is stuck at 3,600


def counts_on(day: pd.Timestamp, text: str) -> pd.DataFrame:
    """`text` has a heading, and then a line for each loop: `NAME;COUNT;...;COUNT;`."""
    loops = {}
    for line in text.splitlines()[1:]:
        name, *cells = line.split(";")
        if len(cells) >= 24:  # a shorter line does not say which hours it lacks
            loops[name] = [float(cell or "nan") for cell in cells[:24]]
    counts = pd.DataFrame(loops, pd.date_range(day, periods=24, freq="h"), dtype=float)
    return counts.where((counts >= 0) & (counts <= MOST_CARS))


def make(folder: Path) -> None:
    days = []
    for day in pd.date_range("2015-01-01", "2016-12-31"):
        file = SOURCE.file(f"data/raw/{day:%Y_%m_%d}_24mq.csv")
        days.append(counts_on(day, file.read_text(encoding="latin-1")))
    counts = well_observed(without_dead_days(pd.concat(days)), 0.7)
    write_table(counts.loc[:, counts.mean() <= HIGHEST_MEAN], "1h", folder / COUNTS)


MUENSTER = Sample((COUNTS,), make)
