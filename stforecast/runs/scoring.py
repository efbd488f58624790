"""Scoring a forecaster on windows, batch by batch, so that no more than a batch of forecasts is kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from stforecast.data.series import Series
from stforecast.data.windows import Windows
from stforecast.evaluation.baselines import HistoricalAverage, LastValue
from stforecast.evaluation.breakdown import Breakdown, Examples, window_errors
from stforecast.evaluation.intervals import Calibration, Coverage, Intervals
from stforecast.evaluation.metrics import Errors, Scores
from stforecast.nn.forecaster import Forecaster

BATCH_CELLS = 50_000  # of window by sensor: small enough for the processor's cache
MOST_WINDOWS = 512


def forecast(forecaster: Forecaster, readings: np.ndarray, calendar: np.ndarray) -> np.ndarray:
    """`[window, step, sensor]`, always by the plain float32 path."""
    device = forecaster.mean.device
    with torch.no_grad():
        inputs = torch.tensor(readings, device=device), torch.tensor(calendar, device=device)
        return forecaster(*inputs).cpu().numpy()


def forecasts(
    forecaster: Forecaster, windows: Windows, starts: range
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The first rows, forecasts and targets of each batch. Every window comes once, in order."""
    forecaster.eval()
    size = min(max(BATCH_CELLS // (windows.window * windows.readings.shape[2]), 1), MOST_WINDOWS)
    for first in range(0, len(starts), size):
        batch = np.array(starts[first : first + size])
        readings, calendar, targets = windows[batch]
        yield batch, forecast(forecaster, readings, calendar), targets


def overall_mae(forecaster: Forecaster, windows: Windows, starts: range) -> float:
    """NaN or infinite if any forecast is, even where its target is missing."""
    total = np.zeros(2)
    for _, predicted, targets in forecasts(forecaster, windows, starts):
        if not np.isfinite(predicted).all():
            return np.nan
        total += window_errors(predicted, targets).sum((1, 2))
    return float(total[0] / total[1])


@dataclass(frozen=True, eq=False)
class Validated:
    scores: Scores
    half_width: tuple[float, ...]
    by_window: np.ndarray


def validate(forecaster: Forecaster, windows: Windows, starts: range) -> Validated:
    errors, by_window = Errors(forecaster.horizon), []
    calibration = Calibration(len(starts) * windows.readings.shape[2])
    for _, predicted, targets in forecasts(forecaster, windows, starts):
        errors.add(predicted, targets)
        calibration.add(predicted, targets)
        by_window.append(window_errors(predicted, targets))
    return Validated(errors.scores(), calibration.half_widths(), np.concatenate(by_window, 1))


@dataclass(frozen=True, eq=False)
class Tested:
    metrics: dict[str, Any]  # the keys `test`, `zero_targets`, `intervals` and `breakdown` of metrics.json
    details: dict[str, np.ndarray]


def score_beside_baselines(
    forecaster: Forecaster,
    series: Series,
    windows: Windows,
    starts: range,
    average: HistoricalAverage,
    intervals: Intervals,
    congested_below: np.ndarray,
) -> Tested:
    last_value = LastValue(series.values[..., 0], average.table.mean((0, 1)))
    errors = {name: Errors(forecaster.horizon) for name in ("model", "last_value", "historical_average")}
    by_window: dict[str, list[np.ndarray]] = {name: [] for name in errors}
    coverage, breakdown, examples = Coverage(intervals), Breakdown(congested_below), Examples()
    for batch, predicted, targets in forecasts(forecaster, windows, starts):
        calendar = windows.calendar[batch, windows.window :]
        carried = np.broadcast_to(last_value(batch + windows.window - 1)[:, None], targets.shape)
        for name, each in zip(errors, (predicted, carried, average(calendar)), strict=True):
            errors[name].add(each, targets)
            by_window[name].append(window_errors(each, targets))
        coverage.add(predicted, targets)
        breakdown.add(predicted, targets, calendar)
        examples.add(batch, predicted, targets)
    metrics = {
        "test": {name: totals.scores() for name, totals in errors.items()},
        "zero_targets": errors["model"].zero_targets,
        "intervals": coverage.scores(),
        "breakdown": breakdown.scores(),
    }
    details = {f"test.{name}": np.concatenate(parts, 1) for name, parts in by_window.items()}
    return Tested(metrics, details | examples.arrays(series, windows.window))
