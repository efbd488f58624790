"""Scoring a forecaster on windows, batch by batch, so that no more than a batch of forecasts is kept."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stforecast.data.batch import Batch, QuantileForecast
from stforecast.data.windows import Windows
from stforecast.evaluation.baselines import LastValue, WeekAgo
from stforecast.evaluation.breakdown import Breakdown, Examples, window_errors
from stforecast.evaluation.distribution import chance_below
from stforecast.evaluation.drift import SensorErrors
from stforecast.evaluation.metrics import Errors
from stforecast.evaluation.odds import IntervalTotals, Jams, traffic_regimes
from stforecast.evaluation.scores import ByTarget, TargetScores
from stforecast.models.forecaster import Forecaster
from stforecast.progress import tracked
from stforecast.runs.store.record import Record
from stforecast.runs.store.tables import Tables, details_prefix
from stforecast.runs.use.totals import pool
from stforecast.training.ranks import ALONE, Ranks

Predicted = QuantileForecast[np.ndarray]


def on_device(batch: Batch[np.ndarray], forecaster: Forecaster) -> Batch[Tensor]:
    return batch.map(lambda each: torch.tensor(each, device=forecaster.mean.device))


def forecast(forecaster: Forecaster, batch: Batch[np.ndarray]) -> Predicted:
    """Always by the plain float32 path."""
    with torch.no_grad():
        return forecaster(on_device(batch._replace(targets=None), forecaster)).map(
            lambda each: each.cpu().numpy()
        )


@dataclass(frozen=True, eq=False)
class Tested:
    targets: ByTarget[TargetScores]
    details: dict[str, np.ndarray]


def score_beside_baselines(
    forecaster: Forecaster,
    windows: Windows,
    starts: range,
    tables: Tables,
    record: Record,
    adapt: Callable[[np.ndarray, Predicted], Predicted] = lambda starts, predicted: predicted,
    ranks: Ranks = ALONE,
    *,
    save: Callable[[np.ndarray, Predicted], None] | None = None,
) -> Tested:
    """`adapt` changes each batch's forecast before it is scored, and `save` is given what is scored."""
    scorers = [Scorer(windows, starts, tables, record, target) for target in range(record.targets)]
    for rows in tracked(ranks.share(windows.in_order(starts)), "scoring the test windows"):
        predicted = adapt(rows, forecast(forecaster, windows.inputs(rows)))
        if save is not None:
            save(rows, predicted)
        for target, scorer in enumerate(scorers):
            scorer.add(rows, predicted.of_target(target))
    pool(scorers, ranks)
    details = {name: each for scorer in scorers for name, each in scorer.details().items()}
    return Tested(ByTarget.of(record.channels, [scorer.scores() for scorer in scorers]), details)


class Scorer:
    """The running totals of one target. Those named in `RUNNING` are added up over several processes."""

    RUNNING = ("errors", "on_holidays", "by_window", "odds", "breakdown", "examples", "sensors", "jams")

    def __init__(self, windows: Windows, starts: range, tables: Tables, record: Record, target: int) -> None:
        self.windows = windows
        self.starts = starts
        self.target = target
        self.values = windows.series.values[..., target]
        self.bounds = record.bounds.of_target(target)
        self.threshold = tables.congested_below[target]
        self.holidays = None  # [row]
        if record.context.holidays is not None:
            self.holidays = np.isin(windows.dates, [*record.context.days()])

        self.average = tables.historical_averages[target]
        self.last_value = LastValue(self.values, self.average.table.mean((0, 1)))
        self.week_ago = WeekAgo.within(self.values, record.freq, starts.start + windows.window)

        self.errors: dict[str, Errors] = defaultdict(lambda: Errors(windows.horizon))
        self.on_holidays: dict[str, Errors] = defaultdict(lambda: Errors(windows.horizon))
        self.by_window: dict[str, list[np.ndarray]] = defaultdict(list)
        self.odds = IntervalTotals()
        self.breakdown = Breakdown(self.threshold)
        self.examples = Examples()
        self.sensors = SensorErrors()
        self.jams = Jams() if record.is_speed(target) else None

    def add(self, starts: np.ndarray, predicted: Predicted) -> None:
        rows, median = self.windows.target_rows(starts), predicted.median.copy()
        targets, calendar = self.values[rows], self.windows.calendar[rows]
        last = np.broadcast_to(self.last_value(rows[:, 0] - 1)[:, None], targets.shape)
        forecasts = {"model": median, "last_value": last, "historical_average": self.average(calendar)}
        if self.week_ago is not None:
            forecasts["week_ago"] = self.week_ago(rows, forecasts["historical_average"])
        regimes = {"reading_missing": np.isnan(self.values[rows[:, :1] - 1])}
        if self.holidays is not None:
            regimes["holiday"] = self.holidays[rows, None]
        for name, each in forecasts.items():
            self.errors[name].add(each, targets)
            self.by_window[name].append(window_errors(each, targets))
            if "holiday" in regimes and regimes["holiday"].any():
                self.on_holidays[name].add(each, np.where(regimes["holiday"], targets, np.nan))
        if self.jams is None:
            regimes |= {"quiet": median < self.threshold, "busy": median >= self.threshold}
        else:
            regimes |= traffic_regimes(last, targets, self.threshold)
            jammed, free = targets < self.threshold, regimes["free_flow"]
            chance = chance_below(predicted, self.threshold, self.bounds)
            self.jams.add(chance, jammed, ~np.isnan(targets + self.threshold), free)
        self.by_window["interval_score"].append(self.odds.add(predicted, targets, regimes))
        self.breakdown.add(median, targets, calendar)
        self.sensors.add(forecasts, targets, regimes.get("holiday", False))
        self.examples.add(starts, predicted, targets)

    def scores(self) -> TargetScores:
        on_holidays = {}
        for forecaster, totals in self.on_holidays.items():
            by_metric = totals.scores().by_metric
            on_holidays[forecaster] = {metric: scores.overall for metric, scores in by_metric.items()}
        return TargetScores(
            test={forecaster: totals.scores() for forecaster, totals in self.errors.items()},
            zero_targets=self.errors["model"].zero_targets,
            intervals=self.odds.scores(),
            breakdown=self.breakdown.scores(),
            sensors=self.sensors.scores(),
            holidays=on_holidays or None,
            jams=None if self.jams is None else self.jams.scores(),
        )

    def details(self) -> dict[str, np.ndarray]:
        details = {f"test.{name}": np.concatenate(parts, 1) for name, parts in self.by_window.items()}
        details |= self.examples.arrays(self.windows.series, self.windows.window, self.target)
        if self.holidays is not None:  # so that a run without the calendar can be scored on them too
            details["holiday"] = self.holidays[self.windows.target_rows(np.array(self.starts))]
        return {details_prefix(self.target) + name: each for name, each in details.items()}
