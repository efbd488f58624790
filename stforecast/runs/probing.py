"""What a run tells the probe: its windows and their targets, the roads, and the conditions of each window."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from stforecast.data.batch import Batch
from stforecast.diagnosis.measure.conditions import MISSING, SENSOR
from stforecast.models.base import NAMED_CHANNELS, READING
from stforecast.models.forecaster import Forecaster, time_axes
from stforecast.runs.record import Record
from stforecast.runs.tables import Tables

_TIMES_OF_DAY = {0: "00-06", 6: "06-10", 10: "10-15", 15: "15-20", 20: "20-24"}  # by their first hour


def probe_arguments(
    forecaster: Forecaster, tables: Tables, record: Record, sample: Batch[np.ndarray]
) -> dict[str, Any]:
    """For `probe`, after the model. All is in scaled units, so several targets weigh alike in the error."""
    batch = sample.map(torch.tensor)
    inputs, targets = forecaster.tensor_form(batch), forecaster.scale_targets(batch.targets)
    return {
        "inputs": inputs,
        "time_axis": time_axes(inputs),
        "targets": None if targets is None or targets.isnan().all() else targets,
        "horizon_axis": 1,
        "sensor_axis": 2,
        "forecast_channels": [READING, *range(NAMED_CHANNELS, NAMED_CHANNELS + record.targets - 1)],
        "adjacency": tables.adjacency,
        "conditions": {SENSOR: [record.sensors], **_conditions(sample, tables.congested_below[0])},
    }


def _conditions(sample: Batch[np.ndarray], congested_below: np.ndarray) -> dict[str, np.ndarray]:
    readings = sample.readings[..., 0]  # [window, step, sensor]
    last = pd.DataFrame(readings.swapaxes(0, 1).reshape(readings.shape[1], -1)).ffill().to_numpy()[-1]
    last = last.reshape(readings[:, 0].shape)
    times = np.digitize(24 * sample.time_of_day[:, -1], list(_TIMES_OF_DAY)) - 1
    return {
        "last reading": np.select(
            [np.isnan(last), last < congested_below], ["none", "low (congestion)"], "other"
        ),
        MISSING: np.where(np.isnan(readings).any(1), "some", "none"),
        "time of day": np.array(list(_TIMES_OF_DAY.values()))[times],
    }
