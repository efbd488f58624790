"""The scores of a run, as typed values. `score_json.py` reads and writes them.

The fields have the names and the order of the keys in `metrics.json`. A field whose default is None is
optional: scores need not have it, and the JSON then leaves its key out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

Score = float | None  # None where there was no target to score
T = TypeVar("T")


@dataclass(frozen=True)
class StepScores:
    """One measure at each step ahead, and over all steps together."""

    by_step: tuple[Score, ...]
    overall: Score


@dataclass(frozen=True)
class ErrorScores:
    """The errors of one forecaster."""

    by_metric: dict[str, StepScores]  # the `METRICS` that there were when it was scored

    @property
    def horizon(self) -> int:
        return len(self.by_metric["mae"].by_step)

    @property
    def mae(self) -> float:
        """Over all steps, of a period that has targets."""
        mae = self.by_metric["mae"].overall
        if mae is None:
            raise ValueError("it has no overall MAE")
        return mae


@dataclass(frozen=True)
class RegimeScores:
    """The intervals in one state of the traffic, such as congestion."""

    coverage: Score
    width: Score
    interval_score: Score
    share: float  # of all targets


@dataclass(frozen=True)
class Reliability:
    levels: tuple[float, ...]
    observed: tuple[Score, ...]  # the share of the targets under each level's quantile


@dataclass(frozen=True)
class IntervalScores:
    level: float  # the share of the targets that the intervals should cover
    coverage: StepScores
    width: StepScores
    interval_score: StepScores | None = None
    crps: StepScores | None = None
    regimes: dict[str, RegimeScores] | None = None
    reliability: Reliability | None = None


@dataclass(frozen=True)
class JamScores:
    """An onset is a sensor that flows freely at the end of the window, and is jammed at the step ahead."""

    alarm: float  # the chance of a jam from which it counts as foreseen
    onsets: int
    brier: StepScores
    onset_brier: StepScores  # of the forecasts from free flow
    onset_rate: StepScores  # the share of those that are onsets
    caught: StepScores  # the share of the onsets that had an alarm
    precision: StepScores  # the share of the alarms that were right


@dataclass(frozen=True)
class BreakdownScores:
    """The model's MAE, by where it falls."""

    sensor: tuple[Score, ...]
    hour: tuple[Score, ...]
    congested: Score
    free_flow: Score
    congested_share: Score


@dataclass(frozen=True)
class SensorScores:
    """Each tuple has a figure for every sensor."""

    mae: dict[str, tuple[Score, ...]]  # by forecaster
    count: tuple[int, ...]  # of observed targets
    level: tuple[Score, ...]  # the mean reading, as a share of the historical average at the same times
    level_error: tuple[Score, ...] | None = None  # its standard error
    coverage: tuple[Score, ...] | None = None  # in a backtest, of the intervals that adapt


@dataclass(frozen=True)
class DriftedSensor:
    sensor: str
    reason: Literal["error", "level"]
    mae: Score
    test_mae: Score
    baseline_mae: Score  # of the best baseline
    level: Score  # 0.6 for readings that fell to 60%


@dataclass(frozen=True)
class Drift:
    """Recent errors beside those in the run's own test."""

    mae: Score
    test_mae: float
    baselines: dict[str, Score]  # the recent MAE of each
    level: Score  # of the median sensor, as a share of its level in the test
    judged: int  # sensors that have enough targets
    stale: bool  # the whole network meets the rule for a sensor's error
    sensors: tuple[DriftedSensor, ...]  # worst first


@dataclass(frozen=True, kw_only=True)
class TargetScores:
    """All the scores of one thing that a run forecasts, such as its speed."""

    val: ErrorScores | None = None  # of the model; `evaluate` leaves it out
    test: dict[str, ErrorScores]  # of "model" and of each baseline
    zero_targets: int  # observed, and left out of MAPE
    intervals: IntervalScores
    breakdown: BreakdownScores
    sensors: SensorScores | None = None
    holidays: dict[str, dict[str, Score]] | None = None  # by forecaster, and then by metric
    jams: JamScores | None = None  # for speeds
    drift: Drift | None = None  # for new readings

    @property
    def model(self) -> ErrorScores:
        """The model's errors in the test."""
        return self.test["model"]

    @property
    def test_maes(self) -> dict[str, float]:
        """Of the model and of each baseline."""
        return {forecaster: errors.mae for forecaster, errors in self.test.items()}

    @property
    def validation_mae(self) -> Score:
        return None if self.val is None else self.val.by_metric["mae"].overall


@dataclass(frozen=True)
class ByTarget(Generic[T]):
    """A value for each of a run's targets, in their order."""

    values: tuple[T, ...]
    names: tuple[str, ...]  # empty for an only target, which results do not name

    @staticmethod
    def of(channels: Sequence[str], values: Sequence[T]) -> "ByTarget[T]":
        """The targets are the first of a run's `channels`."""
        names = channels[: len(values)] if len(values) > 1 else ()
        return ByTarget(tuple(values), tuple(names))

    def __getitem__(self, target: int) -> T:
        return self.values[target]

    def __iter__(self) -> Iterator[T]:
        return iter(self.values)

    def named(self) -> list[tuple[str | None, T]]:
        """Each value after its target's name, which is None for an only target."""
        if not self.names:
            return [(None, self.values[0])]
        return list(zip(self.names, self.values, strict=True))


@dataclass(frozen=True)
class UpdateVerdict:
    """Of one target. The figures are None if the sensors that both runs have had no reading."""

    old_mae: Score
    new_mae: Score
    better: Literal["old", "new"] | None
    low: Score  # these two bound the new MAE minus the old
    high: Score
    clear: bool  # that interval leaves out zero


@dataclass(frozen=True)
class UpdateComparison:
    """An updated run beside the `run` that it came from, on readings that neither has learned."""

    run: str
    start: str
    end: str
    added: tuple[str, ...]  # sensors
    retired: tuple[str, ...]
    targets: ByTarget[UpdateVerdict]


@dataclass(frozen=True, kw_only=True)
class WindowCounts:
    """Readings that are scored whole have only a test."""

    train: int | None = None
    val: int | None = None
    test: int


@dataclass(frozen=True)
class ScoredProtocol:
    """What must be the same for two runs' scores to compare, and the history, which need not be."""

    window: int
    horizon: int
    zeros: str  # the first target's rule
    windows: WindowCounts
    history: int | None = None  # in rows


@dataclass(frozen=True)
class RunScores:
    """The content of `metrics.json`, or the result of `evaluate`."""

    protocol: ScoredProtocol
    targets: ByTarget[TargetScores]
    update: UpdateComparison | None = None
    # Whether the model forecasts one number, so that the intervals and jams score a fit to its errors
    borrows_quantiles: bool | None = None


@dataclass(frozen=True)
class HolidayErrors:
    """A forecaster's MAE on the holidays of some calendar, and on other days."""

    holidays: Score
    other_days: Score


@dataclass(frozen=True)
class ForecasterScores:
    """What a table of forecasters says of one: a model, a baseline or someone's saved forecasts."""

    errors: ErrorScores
    intervals: IntervalScores | None = None
    jams: JamScores | None = None
    holidays: HolidayErrors | None = None

    def measure(self, name: str) -> StepScores | None:
        """A metric such as "mae", or a field of the intervals or the jams such as "coverage"."""
        if name in self.errors.by_metric:
            return self.errors.by_metric[name]
        return getattr(self.intervals, name, None) or getattr(self.jams, name, None)

    def regime(self, name: str) -> RegimeScores | None:
        if self.intervals is None or self.intervals.regimes is None:
            return None
        return self.intervals.regimes.get(name)
