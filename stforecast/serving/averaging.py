"""The one way from stored readings to a `Series`."""

import numpy as np

from stforecast.data.health.screening import mask_zeros
from stforecast.data.series import Series
from stforecast.evaluation.metrics import ratio
from stforecast.serving.served import Served
from stforecast.serving.store import Rows


def series_of(rows: Rows, steps: range, served: Served) -> Series:
    """`rows` are as they were sent, `[row, sensor, channel]`. With --resample, a step has several."""
    raw, slots = rows.values, rows.steps - steps.start
    if served.record.zeros == "missing":  # before the mean, or an outage would lower it
        mask_zeros(raw, served.record.targets)
    values = np.full((len(steps), *raw.shape[1:]), np.nan, np.float32)
    filled, firsts = np.unique(slots, return_index=True)
    if len(filled) == len(slots):
        values[slots] = raw
    else:
        sums = np.add.reduceat(np.nan_to_num(raw), firsts, dtype=np.float64)
        values[filled] = ratio(sums, np.add.reduceat(~np.isnan(raw), firsts, dtype=np.int64))
    return served.series(values, steps)
