"""One of the things that a run forecasts, such as its flow or its speed. Reports compare these."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stforecast.evaluation.metrics import as_score, ratio
from stforecast.evaluation.scores import ForecasterScores, HolidayErrors, ScoredProtocol, TargetScores
from stforecast.formatting import format_duration
from stforecast.runs.store.folder import DETAILS, RunFolder
from stforecast.runs.store.record import Record
from stforecast.runs.store.tables import details_prefix


@dataclass(frozen=True, eq=False)
class Target:
    run: RunFolder
    index: int = 0

    @classmethod
    def all_of(cls, run: RunFolder) -> list[Self]:
        return [cls(run, index) for index in range(run.record.targets)]

    @property
    def name(self) -> str:
        return self.run.record.channels[self.index]

    @property
    def seed(self) -> int:
        return self.run.config.train.seed

    @property
    def unit(self) -> str | None:
        return unit_of(self.run.record, self.index)

    @property
    def scores(self) -> TargetScores:
        return self.run.scores.targets[self.index]

    @property
    def protocol(self) -> ScoredProtocol:
        """With this target's rule for zeros, and without the history, so that equal ones compare."""
        protocol = self.run.scores.protocol
        zeros = self.run.record.zeros[self.index] if self.index else protocol.zeros
        return replace(protocol, zeros=zeros, history=None)

    @property
    def details(self) -> dict[str, np.ndarray]:
        prefix = details_prefix(self.index)
        return {
            key.removeprefix(prefix): each for key, each in self.run.details.items() if key.startswith(prefix)
        }

    def has(self, measured: str) -> bool:
        """Whether `errors` can give it. A short series has no `week_ago`, for one."""
        return f"test.{measured}" in self.details

    def errors(self, measured: str) -> np.ndarray:
        """`[sum or count, test window, step]` of a forecaster's absolute error, or of `interval_score`."""
        details, protocol = self.details, self.protocol
        with self.run.reading(DETAILS):
            errors = details[f"test.{measured}"].reshape(2, protocol.windows.test, protocol.horizon)
            if not (np.isfinite(errors).all() and errors[1].any()):
                raise ValueError("its errors are empty or not finite")
            return errors

    def holiday_errors(self, forecaster: str, calendar: "Target | None") -> HolidayErrors | None:
        """The MAE on the holidays that `calendar` knows of, and on other days. This run need not."""
        if calendar is None:
            return None
        errors = self.errors(forecaster)
        with calendar.run.reading(DETAILS):
            holiday = calendar.details["holiday"].reshape(errors.shape[1:]).astype(bool)
        return HolidayErrors(
            holidays=as_score(ratio(*errors[:, holiday].sum(1))),
            other_days=as_score(ratio(*errors[:, ~holiday].sum(1))),
        )

    def model_scores(self, calendar: "Target | None" = None) -> ForecasterScores:
        scores = self.scores
        holidays = self.holiday_errors("model", calendar)
        return ForecasterScores(scores.model, scores.intervals, scores.jams, holidays)

    def baseline_scores(self, baseline: str, calendar: "Target | None") -> ForecasterScores:
        return ForecasterScores(self.scores.test[baseline], holidays=self.holiday_errors(baseline, calendar))

    @property
    def also_reads(self) -> list[str]:
        """What the model is given besides a window of this target."""
        record = self.run.record
        context = record.context
        others = [name for at, name in enumerate(record.channels) if at != self.index]
        if context.history_rows:
            others.append(history_label(context.history_rows, record.freq_seconds))
        if context.holidays is not None:
            others.append(f"the holidays of {self.run.config.context.holidays}")
        if context.known:
            others += [f"{name} (known ahead)" for name in context.known.columns.names]
        return others


def unit_of(record: Record, target: int) -> str | None:
    return record.units[target] or None if record.units else None


def history_label(rows: int, freq_seconds: float) -> str:
    return f"{format_duration(max(round(rows * freq_seconds / 86_400), 1) * 86_400)} of history"


def holiday_calendar(targets: Mapping[str, Target]) -> Target | None:
    """The first of them that knows of a holiday in the test period."""
    return next((each for each in targets.values() if each.scores.holidays), None)
