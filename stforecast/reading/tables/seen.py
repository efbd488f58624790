"""What the pieces of one file have shown so far. A small file is a single piece."""

from dataclasses import dataclass, field

import numpy as np

from stforecast.reading.tables.flagged import FlagTally


@dataclass
class Seen:
    # Counted while the pieces are read
    sensors: list[str] = field(default_factory=list)  # of a long table
    sensor_rows: int = 0  # of a table with a row for each sensor
    blank_rows: int = 0
    sums: np.ndarray | None = None  # of each column of readings, where a later piece may end in their total
    flags: FlagTally = field(default_factory=FlagTally)

    # Gathered while they are checked against the decision
    clock_numbers: set[int] = field(default_factory=set)  # times of day that are written as one number
    numeric: set[int] = field(default_factory=set)  # columns that hold numbers
    varying: set[int] = field(default_factory=set)  # those whose numbers change at one sensor
