"""Scoring a forecaster on windows, batch by batch, so that no more than a batch of forecasts is kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from stforecast.data.batch import Batch, Forecast
from stforecast.data.series import Series
from stforecast.data.windows import Windows
from stforecast.evaluation.baselines import LastValue
from stforecast.evaluation.breakdown import Breakdown, Examples, window_errors
from stforecast.evaluation.intervals import Calibration, Coverage
from stforecast.evaluation.metrics import Errors, Scores
from stforecast.models.forecaster import Forecaster
from stforecast.runs.tables import Tables


def forecast(forecaster: Forecaster, batch: Batch[np.ndarray]) -> Forecast[np.ndarray]:
    """Always by the plain float32 path."""
    with torch.no_grad():
        inputs = batch._replace(targets=None).map(
            lambda each: torch.tensor(each, device=forecaster.mean.device)
        )
        return forecaster(inputs).map(lambda each: each.cpu().numpy())


def forecasts(
    forecaster: Forecaster, windows: Windows, starts: range
) -> Iterator[tuple[np.ndarray, Forecast[np.ndarray], np.ndarray]]:
    """The first rows, the forecast and the targets of each batch. Every window comes once, in order."""
    for rows in windows.in_order(starts):
        batch = windows[rows]
        assert batch.targets is not None
        yield rows, forecast(forecaster, batch), batch.targets[..., 0]


@dataclass(frozen=True, eq=False)
class Validated:
    scores: Scores
    half_width: np.ndarray
    by_window: np.ndarray


def validate(forecaster: Forecaster, windows: Windows, starts: range) -> Validated:
    task = forecaster.model.task
    errors, calibration, by_window = Errors(task.horizon), Calibration(len(starts) * task.sensors), []
    for _, predicted, targets in forecasts(forecaster, windows, starts):
        median = predicted.median[..., 0]
        errors.add(median, targets)
        calibration.add(median, targets)
        by_window.append(window_errors(median, targets))
    return Validated(errors.scores(), np.array(calibration.half_widths()), np.concatenate(by_window, 1))


@dataclass(frozen=True, eq=False)
class Tested:
    metrics: dict[str, Any]  # the keys `test`, `zero_targets`, `intervals` and `breakdown` of metrics.json
    details: dict[str, np.ndarray]


def score_beside_baselines(
    forecaster: Forecaster, series: Series, windows: Windows, starts: range, tables: Tables
) -> Tested:
    horizon, average = forecaster.model.task.horizon, tables.historical_average
    last_value = LastValue(series.values[..., 0], average.table.mean((0, 1)))
    errors = {name: Errors(horizon) for name in ("model", "last_value", "historical_average")}
    by_window: dict[str, list[np.ndarray]] = {name: [] for name in errors}
    coverage, breakdown, examples = Coverage(horizon), Breakdown(tables.congested_below), Examples()
    for rows, predicted, targets in forecasts(forecaster, windows, starts):
        median, calendar = predicted.median[..., 0], windows.calendar[rows, windows.window :]
        carried = np.broadcast_to(last_value(rows + windows.window - 1)[:, None], targets.shape)
        for name, each in zip(errors, (median, carried, average(calendar)), strict=True):
            errors[name].add(each, targets)
            by_window[name].append(window_errors(each, targets))
        coverage.add(predicted.lower[..., 0], predicted.upper[..., 0], targets)
        breakdown.add(median, targets, calendar)
        examples.add(rows, median, targets)
    metrics = {
        "test": {name: totals.scores() for name, totals in errors.items()},
        "zero_targets": errors["model"].zero_targets,
        "intervals": coverage.scores(),
        "breakdown": breakdown.scores(),
    }
    details = {f"test.{name}": np.concatenate(parts, 1) for name, parts in by_window.items()}
    return Tested(metrics, details | examples.arrays(series, windows.window))
