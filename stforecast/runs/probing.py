"""What a run tells the probe: its windows and their targets, the roads, and the conditions of each window."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from stforecast.config import ProtocolConfig
from stforecast.data.batch import Batch
from stforecast.data.series import Series
from stforecast.data.windows import Windows, split_series
from stforecast.diagnosis.measure.conditions import MISSING, SENSOR
from stforecast.models.forecaster import Forecaster
from stforecast.runs.record import Record
from stforecast.runs.tables import Tables

_TIMES_OF_DAY = {0: "00-06", 6: "06-10", 10: "10-15", 15: "15-20", 20: "20-24"}  # by their first hour


def probe_arguments(
    forecaster: Forecaster, tables: Tables, record: Record, targets: np.ndarray | None
) -> dict[str, Any]:
    """For `probe`, after the model. `targets` are those of the sample, in the data's units."""
    sample = tables.sample
    readings = sample.readings[..., 0]  # [window, step, sensor]
    last = pd.DataFrame(readings.swapaxes(0, 1).reshape(readings.shape[1], -1)).ffill().to_numpy()[-1]
    last = last.reshape(readings[:, 0].shape)
    times = np.digitize(24 * sample.time_of_day[:, -1], list(_TIMES_OF_DAY)) - 1
    conditions = {
        SENSOR: [record.sensors],
        "last reading": np.select(
            [np.isnan(last), last < tables.congested_below], ["none", "low (congestion)"], "other"
        ),
        MISSING: np.where(np.isnan(readings).any(1), "some", "none"),
        "time of day": np.array(list(_TIMES_OF_DAY.values()))[times],
    }
    scaled = None
    if targets is not None and not np.isnan(targets[..., 0]).all():
        scaled = (torch.tensor(targets[..., :1]) - forecaster.mean[0]) / forecaster.std[0]
    return {
        "inputs": forecaster.tensor_form(sample.map(torch.tensor)),
        "targets": scaled,
        "horizon_axis": 1,
        "sensor_axis": 2,
        "adjacency": tables.adjacency,
        "conditions": conditions,
    }


def recovered_targets(
    series: Series | None, sample: Batch[np.ndarray], record: Record, protocol: ProtocolConfig
) -> np.ndarray | None:
    """For a run that kept none, from its training data: its windows were spread evenly over validation."""
    if series is None:
        return None
    val = split_series(series, protocol.window, protocol.horizon, record.fractions, protocol.purge).val
    starts = np.linspace(val[0], val[-1], len(sample.readings)).astype(int)
    windows = Windows(series, protocol.window, protocol.horizon)[starts]
    return windows.targets if np.array_equal(windows.readings, sample.readings, equal_nan=True) else None
