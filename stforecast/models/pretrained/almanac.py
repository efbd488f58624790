"""Which earlier rows a forecast reads, and what the calendar says of them. It looks at no reading.

A horizon is forecast in blocks. For each block, a sensor's history is a table of `[1 + DAYS, SPAN]`:

- The first row is today: `SAMPLES` readings spread over the last 24 hours, and the last `RECENT`.
- Each further row is an earlier day, oldest first: the same samples, the last `WINDOW`, and the `BLOCK`.
"""

import math
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stforecast.data.week import EPOCH, WEEKEND, main_rest_day
from stforecast.nn.calendar import waves

SAMPLES = WINDOW = BLOCK = 12
RECENT = WINDOW + BLOCK
SPAN = SAMPLES + WINDOW + BLOCK
DAYS = 24
ALWAYS_READ = 7  # days. The others are those most like the day to forecast
YEAR = 364  # days to the same weekday a year ago
FEWEST_DAYS, MOST_DAYS, MOST_ROWS = 28, 371, 20_160  # to choose among: 70 days at 5 minutes
SAME_HOLIDAY = 4.0  # the likeness of this holiday last year, which alone shows whether people work on it
HALF_WEIGHT_DAYS = 21.37  # the age at which a day counts half; no round number, so that no two days tie

# Kinds of day 0 to 6 are Monday to Sunday, or the days that play those parts where the weekend is another.
MIDWEEK, FRIDAY, SATURDAY, SUNDAY = 2, 4, 5, 6
HOLIDAY = 7
YEAR_END = 8  # a working day from 24 to 31 December, where Christmas is a holiday
KINDS = 9
DAY_FACTS = 4
CLOCK_FACTS = 3 * KINDS + 14


class Outlook(NamedTuple):
    """Of some blocks to forecast, each on its first axis."""

    offsets: Tensor  # [1 + DAYS, SPAN]: rows after the last reading. Those above 0 cannot be read
    likeness: Tensor  # [DAYS, SPAN]: how much each earlier reading says about today's
    freshness: Tensor  # [DAYS]
    day_facts: Tensor  # [DAYS, DAY_FACTS]
    clock: Tensor  # [CLOCK_FACTS]


def blocks_in(horizon: float) -> int:
    return math.ceil(horizon / BLOCK)


def days_to_choose_from(steps_per_day: float) -> int:
    return min(max(int(MOST_ROWS / steps_per_day), FEWEST_DAYS), MOST_DAYS)


def rows_back(steps_per_day: float) -> int:
    """How many of the latest rows a forecast may read. The oldest day's samples begin a day before it."""
    return math.ceil((days_to_choose_from(steps_per_day) + 1) * steps_per_day) + 2


class Almanac(nn.Module):
    """`holidays` are in days since 1970."""

    weekday_kinds: Tensor
    special_kinds: Tensor  # of each date from `first_date`, or 0
    kinds_alike: Tensor  # [the kind to forecast, the earlier day's kind]
    ages: Tensor  # [candidate], in days
    lags: Tensor  # [candidate], in rows
    preference: Tensor  # [candidate]
    today: Tensor  # [SPAN]: offsets
    span: Tensor  # [SPAN]: an earlier day's, before its lag and the block's lead
    in_block: Tensor  # [SPAN]

    def __init__(
        self, steps_per_day: float, holidays: Iterable[int] = (), weekend: Sequence[int] = WEEKEND
    ) -> None:
        super().__init__()
        self.steps_per_day = steps_per_day
        special = _special_days(holidays, weekend)
        self.first_date = min(special, default=0) - 1
        special_kinds = torch.zeros(max(special, default=0) + 2 - self.first_date, dtype=torch.long)
        special_kinds[[day - self.first_date for day in special]] = torch.tensor([*special.values()]).long()
        ages = torch.arange(1, days_to_choose_from(steps_per_day) + 1)
        samples = -(torch.arange(SAMPLES, 0, -1) * steps_per_day / SAMPLES).round().long()
        buffers = {
            "weekday_kinds": torch.tensor(_weekday_kinds(weekend)),
            "special_kinds": special_kinds,
            "kinds_alike": _kinds_alike(),
            "ages": ages,
            "lags": (ages.double() * steps_per_day).round().long(),
            "preference": 2.0 * ((ages <= ALWAYS_READ) | (ages == YEAR)),
            "today": torch.cat([samples, torch.arange(1 - RECENT, 1)]),
            "span": torch.cat([samples, torch.arange(1 - WINDOW, 1 + BLOCK)]),
            "in_block": (torch.arange(SPAN) >= SPAN - BLOCK).long(),
        }
        for name, values in buffers.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, time_of_day: Tensor, weekday: Tensor, date: Tensor, lead: Tensor) -> Outlook:
        """Each is `[block]`: the calendar of the last reading, and the steps between it and the block."""
        steps = self.span + lead[:, None] * self.in_block
        # The nudge keeps a float32 midnight from falling into the day before.
        turns = time_of_day[:, None] + (steps + 0.1) / self.steps_per_day
        days = turns.floor().long()
        weekdays, dates = weekday.long()[:, None] + days, date.long()[:, None] + days
        kinds = self._kinds(weekdays, dates)

        middle = SPAN - BLOCK // 2
        candidates = self._kinds(weekdays[:, middle, None] - self.ages, dates[:, middle, None] - self.ages)
        merit = self._likeness(kinds[:, middle, None], candidates, self.ages) + self.preference
        chosen = merit.topk(DAYS).indices.topk(DAYS).values
        ages = self.ages[chosen]
        earlier = self._kinds(weekdays[:, None] - ages[..., None], dates[:, None] - ages[..., None])
        likeness = self._likeness(kinds[:, None], earlier, ages[..., None])

        today = self.today + torch.zeros_like(steps)
        offsets = torch.cat([today[:, None], steps[:, None] - self.lags[chosen][..., None]], 1)
        day_facts = [
            likeness[..., -BLOCK:].mean(-1).log() / 3,
            likeness[..., SAMPLES:-BLOCK].mean(-1).log() / 3,
            ages.float().log() / 3,
            (ages % 7 == 0).float(),
        ]
        clock = self._clock(turns, kinds, weekdays[:, -BLOCK], dates[:, -BLOCK], lead.float())
        return Outlook(offsets, likeness, _freshness(ages), torch.stack(day_facts, -1), clock)

    def todays_offsets(self, lead: Tensor) -> Tensor:
        """`[block, 1 + DAYS, SPAN]`: the `offsets` as they would be if every day were today."""
        steps = self.span + lead[:, None] * self.in_block
        return torch.cat([self.today.expand(len(lead), 1, -1), steps[:, None].expand(-1, DAYS, -1)], 1)

    def _kinds(self, weekdays: Tensor, dates: Tensor) -> Tensor:
        special = self.special_kinds[(dates - self.first_date).clamp(0, len(self.special_kinds) - 1)]
        return torch.where(special > 0, special, self.weekday_kinds[weekdays % 7])

    def _likeness(self, kinds: Tensor, earlier_kinds: Tensor, ages: Tensor) -> Tensor:
        same_holiday = (kinds == HOLIDAY) & (earlier_kinds == HOLIDAY) & (ages >= YEAR)
        return torch.where(
            same_holiday, SAME_HOLIDAY, self.kinds_alike[kinds, earlier_kinds] * _freshness(ages)
        )

    def _clock(self, turns: Tensor, kinds: Tensor, weekday: Tensor, date: Tensor, lead: Tensor) -> Tensor:
        """`weekday` and `date` are those of the block's first step."""
        now, first = SPAN - BLOCK - 1, SPAN - BLOCK
        every_kind = torch.arange(KINDS, device=kinds.device)
        numbers = [
            (self._kinds(weekday + 1, date + 1) == HOLIDAY).float(),
            (self._kinds(weekday - 1, date - 1) == HOLIDAY).float(),
            torch.full_like(lead, math.log(96 / self.steps_per_day)),
            (lead > 0).float(),
            (lead / BLOCK).log1p() / 2,
            lead / self.steps_per_day,
        ]
        columns = [
            *((kinds[:, step, None] == every_kind).float() for step in (now, first, -1)),
            waves(turns[:, first], 3),
            waves(turns[:, now], 1),
            torch.stack(numbers, -1),
        ]
        return torch.cat(columns, -1)


def _weekday_kinds(weekend: Sequence[int]) -> list[int]:
    kinds = [SATURDAY] * 7
    kinds[main_rest_day(weekend)] = SUNDAY
    first = next(day for day in range(7) if day not in weekend and (day - 1) % 7 in weekend)
    working = [day % 7 for day in range(first, first + 7) if day % 7 not in weekend]
    for place, day in enumerate(working):
        kinds[day] = place if place < FRIDAY else MIDWEEK
    kinds[working[-1]] = FRIDAY
    return kinds


def _special_days(holidays: Iterable[int], weekend: Sequence[int]) -> dict[int, int]:
    """The kind of each, by its days since 1970."""
    special = dict.fromkeys(holidays, HOLIDAY)
    for number in list(special):
        day = EPOCH + timedelta(days=number)
        if (day.month, day.day) == (12, 25):
            for later in range(-1, 7):
                if (day.weekday() + later) % 7 not in weekend:
                    special.setdefault(number + later, YEAR_END)
    return special


def _freshness(ages: Tensor) -> Tensor:
    return 1 / (1 + ages / HALF_WEIGHT_DAYS)


def _kinds_alike() -> Tensor:
    table = torch.full((KINDS, KINDS), 0.01)
    table[:SATURDAY, :SATURDAY] = 0.5
    table[FRIDAY, :FRIDAY] = table[:FRIDAY, FRIDAY] = 0.3
    table[SATURDAY:, SATURDAY:] = 0.15
    table[HOLIDAY, SUNDAY] = 0.6
    table[YEAR_END, :SATURDAY] = 0.1
    table[YEAR_END, SATURDAY] = 0.3
    table.fill_diagonal_(1)
    table[HOLIDAY, HOLIDAY] = table[YEAR_END, YEAR_END] = 2  # they are rare, so the last one is old
    return table
