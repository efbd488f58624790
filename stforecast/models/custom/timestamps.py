"""The times of a window and of its horizon, from which each library makes its own features."""

from functools import cache
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from stforecast.data.batch import Batch
from stforecast.models.base import Task

SECONDS_IN_DAY = 86_400
DAYS_IN_CYCLE = 146_097  # 400 years, after which the Gregorian calendar repeats


class Timestamps(NamedTuple):
    """Each is `[batch, window + horizon]`, by the local clock."""

    time_of_day: Tensor  # in [0, 1)
    weekday: Tensor  # from 0 (Monday) to 6
    date: Tensor | None  # in days since 1970

    @classmethod
    def of(cls, batch: Batch[Tensor], task: Task) -> Self:
        # Models index tables by the time of day, so it must round as that of a stored row would.
        last = (batch.time_of_day[:, -1:].double() * SECONDS_IN_DAY).round()
        steps = torch.arange(1, task.horizon + 1, device=last.device).double()
        seconds = last + (steps * (SECONDS_IN_DAY / task.steps_per_day)).round()
        days = (seconds / SECONDS_IN_DAY).floor()
        time_of_day = ((seconds - days * SECONDS_IN_DAY) / SECONDS_IN_DAY).float()
        return cls(
            torch.cat([batch.time_of_day, time_of_day], 1),
            torch.cat([batch.weekday, (batch.weekday[:, -1:] + days.float()) % 7], 1),
            None if batch.date is None else torch.cat([batch.date, batch.date[:, -1:] + days.float()], 1),
        )

    def feature(self, name: str) -> Tensor:
        """A second, minute, hour, weekday, day of the month or day of the year, each counted from 0."""
        if name == "weekday":
            return self.weekday
        if name in ("day of the month", "day of the year"):
            assert self.date is not None
            table = torch.from_numpy(_days_into("M" if name == "day of the month" else "Y"))
            table = table.to(self.date.device, non_blocking=True)  # or else a GPU would wait
            return table[self.date.long() % DAYS_IN_CYCLE].float()
        seconds = (self.time_of_day * SECONDS_IN_DAY).round().long()
        length, count = {"second": (1, 60), "minute": (60, 60), "hour": (3600, 24)}[name]
        return (seconds // length % count).float()


@cache
def _days_into(unit: str) -> np.ndarray:
    """For each date from 1970 on, the days since its month or year began. A table, so that ONNX has it."""
    dates = np.arange(DAYS_IN_CYCLE).astype("datetime64[D]")
    return (dates - dates.astype(f"datetime64[{unit}]")).astype(np.int32)
