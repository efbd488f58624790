"""Each fold in turn: make its run from the readings before it, and score that run on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from stforecast.backtesting.folder import RUNS, BacktestFolder, FinishedFold
from stforecast.backtesting.folds import Fold, before
from stforecast.backtesting.result import FoldResult, FoldScores
from stforecast.data.batch import QuantileForecast
from stforecast.data.series import Series
from stforecast.data.split import require_targets
from stforecast.errors import NoReadings, warn
from stforecast.evaluation.adaptive import AdaptiveIntervals, AdaptiveReplay
from stforecast.evaluation.drift import find_drift
from stforecast.evaluation.metrics import as_scores, ratio
from stforecast.evaluation.scores import ByTarget, Drift, StepScores, TargetScores
from stforecast.nn.randomness import seeded
from stforecast.runs.use.context import known_like, windows_of
from stforecast.runs.use.loaded import LoadedRun
from stforecast.runs.use.scorer import score_beside_baselines


@dataclass(frozen=True, eq=False)
class Backtest:
    """`fit(readings, old, out)` makes a run in `out`: by updating `old` or, if that is None, anew."""

    folder: BacktestFolder
    series: Series
    refit: str
    data: Any  # that the series was read from, for any known columns
    known: Any
    fit: Callable[[Series, LoadedRun | None, Path], LoadedRun]
    load: Callable[[Path], LoadedRun]

    def replay(self, folds: list[Fold]) -> Iterator[FoldResult]:
        """Each fold's scores. Those of a fold that is on disk are not computed again."""
        fresh = AdaptiveIntervals(len(self.series.sensors), self.series.targets, self.series.freq).state()
        latest: str | None = None  # the name of the run in use
        learned = fresh
        for fold in folds:
            finished = self.folder.finished_fold(fold.name)
            if finished is None:
                run = self._run_for(fold, latest)
                # As in the server, a stretch belongs to one run: the next has a calibration of its own.
                is_kept = latest is not None and run.path == self.folder.path / latest
                adaptive = AdaptiveIntervals.restored(learned if is_kept else fresh, self.series.freq)
                try:
                    result = self._score(run, fold, adaptive)
                except NoReadings:
                    warn(f"No reading from {fold.start} to {fold.end} is possible, so that fold is left out.")
                    continue
                finished = FinishedFold(result, adaptive.state())
                self.folder.finish_fold(fold.name, finished)
            latest = finished.result.run
            learned = finished.adaptive
            yield finished.result

    def _run_for(self, fold: Fold, latest: str | None) -> LoadedRun:
        readings, out = before(self.series, fold.rows.start), self.folder.path / RUNS / fold.name
        if latest is None:
            return self.fit(readings, None, out)
        old = self.load(self.folder.path / latest)
        if self.refit == "never":
            return old
        try:
            return self.fit(readings, old if self.refit == "update" else None, out)
        except NoReadings as error:
            warn(f"The fold from {fold.start} keeps the model of the one before. {error}")
            return old

    def _score(self, run: LoadedRun, fold: Fold, adaptive: AdaptiveIntervals) -> FoldResult:
        """Of the forecasts that lie wholly within the fold, so that no later reading can reach it."""
        record, config, series = run.record, run.config, before(self.series, fold.rows.stop)
        if config.data.screen:
            series = run.screen.apply(series).series
        known = known_like(record, config.data, series.index, self.data, self.known)
        windows = windows_of(series, record, config, known)
        replay = AdaptiveReplay(adaptive, series.values[..., : series.targets], record.bounds)

        def adapted(
            starts: np.ndarray, predicted: QuantileForecast[np.ndarray]
        ) -> QuantileForecast[np.ndarray]:
            return replay.issue(predicted, windows.target_rows(starts))

        starts = range(fold.rows.start - windows.window, len(windows))
        require_targets(series, starts, windows.window, windows.horizon, "test")
        with seeded(config.train.seed, config.model.foreign):
            tested = score_beside_baselines(run.forecaster, windows, starts, run.tables, record, adapted)
        replay.settle()
        period = len(fold.rows) * series.freq
        targets = []
        for target, scores in enumerate(tested.targets):
            drift = find_drift(record.sensors, scores, run.folder.scores.targets[target], period)
            targets.append(_fold_scores(scores, drift, replay, target))
        return FoldResult(
            start=fold.start.isoformat(),
            end=fold.end.isoformat(),
            run=run.path.relative_to(self.folder.path).as_posix(),
            targets=ByTarget.of(record.channels, targets),
            borrows_quantiles=run.folder.borrows_quantiles,
        )


def _fold_scores(scores: TargetScores, drift: Drift, replay: AdaptiveReplay, target: int) -> FoldScores:
    assert scores.sensors is not None  # only stored scores can lack them
    count = np.array(scores.sensors.count)
    intervals = scores.intervals
    return FoldScores(
        errors=scores.test,
        count=int(count.sum()),
        coverage=_overall(intervals.coverage),
        width=_overall(intervals.width),
        interval_score=_overall(intervals.interval_score),
        crps=None if intervals.crps is None else intervals.crps.overall,
        coverage_unadapted=float(replay.covered_unadapted[:, target].sum() / count.sum()),
        sensors=replace(scores.sensors, coverage=as_scores(ratio(replay.covered[:, target], count))),
        drift=drift.sensors,
    )


def _overall(measure: StepScores | None) -> float:
    assert measure is not None and measure.overall is not None  # a fold without targets is left out
    return measure.overall
