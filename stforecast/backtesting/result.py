"""What a backtest found, as typed values. `result_json.py` reads and writes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stforecast.evaluation.metrics import as_array, as_scores, ratio
from stforecast.evaluation.scores import ByTarget, DriftedSensor, ErrorScores, Score, SensorScores


@dataclass(frozen=True, kw_only=True)
class FoldScores:
    """Of one target in one fold. The intervals are those that adapt."""

    errors: dict[str, ErrorScores]  # of "model" and of each baseline
    count: int  # of observed targets
    coverage: float
    width: float
    interval_score: float
    crps: float | None = None
    coverage_unadapted: float  # of the run's own intervals
    sensors: SensorScores
    drift: tuple[DriftedSensor, ...]


@dataclass(frozen=True)
class FoldResult:
    start: str
    end: str
    run: str  # the folder of the run that forecast it, within the backtest's
    targets: ByTarget[FoldScores]
    borrows_quantiles: bool | None = None  # as in that run's scores; an older fold does not say


@dataclass(frozen=True)
class PooledSensors:
    """Each tuple has a figure for every sensor."""

    mae: dict[str, tuple[Score, ...]]  # by forecaster
    coverage: tuple[Score, ...]


@dataclass(frozen=True)
class PooledScores:
    """Of one target in all folds together, each weighed by its observed readings."""

    mae: dict[str, float]  # of the forecasters that every fold has
    coverage: float
    coverage_unadapted: float
    width: float
    interval_score: float
    sensors: PooledSensors

    @classmethod
    def of(cls, folds: Sequence[FoldScores]) -> Self:
        counts = np.array([fold.sensors.count for fold in folds])  # [fold, sensor]
        totals = counts.sum(1)

        def mean(by_fold: Sequence[float]) -> float:
            return float(np.sum(as_array(by_fold) * totals) / totals.sum())

        def mean_by_sensor(by_fold: Sequence[tuple[Score, ...] | None]) -> tuple[Score, ...]:
            return as_scores(ratio(np.nansum(np.array(by_fold, float) * counts, 0), counts.sum(0)))

        names = [name for name in folds[0].errors if all(name in fold.errors for fold in folds)]
        return cls(
            mae={name: mean([fold.errors[name].mae for fold in folds]) for name in names},
            coverage=mean([fold.coverage for fold in folds]),
            coverage_unadapted=mean([fold.coverage_unadapted for fold in folds]),
            width=mean([fold.width for fold in folds]),
            interval_score=mean([fold.interval_score for fold in folds]),
            sensors=PooledSensors(
                mae={name: mean_by_sensor([fold.sensors.mae[name] for fold in folds]) for name in names},
                coverage=mean_by_sensor([fold.sensors.coverage for fold in folds]),
            ),
        )


@dataclass(frozen=True)
class BacktestResult:
    refit: str
    sensors: tuple[str, ...]
    folds: tuple[FoldResult, ...]

    def overall(self) -> ByTarget[PooledScores]:
        by_target = zip(*(fold.targets for fold in self.folds), strict=True)
        return ByTarget.of(self.folds[0].targets.names, [PooledScores.of(folds) for folds in by_target])
