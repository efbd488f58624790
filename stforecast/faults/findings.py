"""Faults as a user is given them: a table of periods, and its summary."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from stforecast.data.series import Series
from stforecast.faults.finder import FAULTS
from stforecast.io.spelling import counted
from stforecast.settings import Settings

LONGEST = 10  # periods that a summary keeps of each fault


def periods(series: Series, faults: pd.DataFrame) -> pd.DataFrame:
    """From what `find_faults` returns. Several targets add the column `channel`."""
    columns = {
        "sensor": pd.Index(series.sensors)[faults["sensor"]],
        "fault": faults["fault"],
        "start": series.index[faults["first"]],
        "end": series.index[faults["last"]],
    }
    if series.targets > 1:
        columns["channel"] = pd.Index(series.channels)[faults["channel"]]
    return pd.DataFrame(columns)


class Period(Settings):
    sensor: str
    start: str
    end: str


@dataclass(frozen=True)  # far quicker to check than `Settings`, and a large network has thousands
class FaultySensor:
    """One kind of fault at one sensor."""

    sensor: str
    target: int  # its place among the channels
    periods: int
    share: float  # of the sensor's steps
    start: str  # of its longest period
    end: str
    ongoing: bool  # one of its periods lasts to the end of the readings


class FaultSummary(Settings):
    """One kind of fault, over a whole series."""

    fault: str
    sensors: int
    periods: int
    share: float  # of all sensors' steps
    longest: tuple[Period, ...]
    by_sensor: tuple[FaultySensor, ...] | None = None  # all, by falling share; an older run has none

    @classmethod
    def of_each(cls, series: Series, faults: pd.DataFrame) -> tuple[Self, ...]:
        """Of the kinds that occur."""
        named = periods(series, faults).assign(
            target=faults["channel"],
            steps=faults["last"] - faults["first"] + 1,
            ongoing=faults["last"] == len(series.index) - 1,
        )
        return tuple(
            cls(
                fault=fault,
                sensors=some["sensor"].nunique(),
                periods=len(some),
                share=some["steps"].sum() / series.values[:, :, : series.targets].size,
                longest=tuple(
                    Period(sensor=row.sensor, start=spell_time(row.start), end=spell_time(row.end))
                    for row in some.nlargest(LONGEST, "steps").itertuples()
                ),
                by_sensor=_by_sensor(some, len(series.index)),
            )
            for fault in FAULTS
            if len(some := named[named["fault"] == fault])
        )

    def __str__(self) -> str:
        share = f"{self.share:.1%}" if self.share >= 0.001 else "under 0.1%"
        where = f"{counted(self.periods, 'period')} at {counted(self.sensors, 'sensor')}"
        return f"{self.fault}: {where}, {share} of the time"


def _by_sensor(of_one_fault: pd.DataFrame, steps: int) -> tuple[FaultySensor, ...]:
    longest_first = of_one_fault.sort_values("steps", ascending=False, kind="stable")
    totals = longest_first.groupby(["sensor", "target"], sort=False, as_index=False).agg(
        periods=("steps", "size"),
        steps=("steps", "sum"),
        start=("start", "first"),
        end=("end", "first"),
        ongoing=("ongoing", "any"),
    )
    return tuple(
        FaultySensor(
            sensor=row.sensor,
            target=row.target,
            periods=row.periods,
            share=row.steps / steps,
            start=spell_time(row.start),
            end=spell_time(row.end),
            ongoing=row.ongoing,
        )
        for row in totals.sort_values("steps", ascending=False, kind="stable").itertuples()
    )


def spell_time(time: pd.Timestamp) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}".removesuffix(":00")
