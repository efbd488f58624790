"""One vector for each step ahead, from all that is known of it beforehand."""

import os

import torch
from torch import Tensor, nn

from stforecast.nn.calendar import TimeEmbedding, Times, waves
from stforecast.nn.history import PastDays
from stforecast.nn.quantiles import GAPS

SEASONS = int(os.environ.get("X_SEASONS", 3))  # harmonics of the year
YEAR = 365.2425


class DayEmbedding(nn.Module):
    """The times `[batch, step]` to `[batch, step, width]`: the hour, the weekday, the holiday and the season.

    A holiday has a vector of its own beside the one that all share. It starts from zero, so that a holiday
    that training never saw counts as any holiday.
    """

    def __init__(self, width: int, weekly: bool, holidays: int | None, yearly: bool) -> None:
        super().__init__()
        self.time = TimeEmbedding(width, weekly)
        self.near = None if holidays is None else nn.Linear(3, width, bias=False)
        self.holiday = None if holidays is None else nn.Parameter(torch.zeros(3, 1 + holidays, width))
        self.season = (
            nn.Linear(2 * SEASONS, width, bias=False) if yearly and holidays is not None and SEASONS else None
        )

    def forward(self, times: Times, holiday: Tensor | None) -> Tensor:
        """`holiday` is `[batch, step, (yesterday's, today's, tomorrow's)]`, as numbers."""
        embedded = self.time(times.time_of_day, times.weekday)
        if holiday is None or self.near is None or self.holiday is None or times.date is None:
            return embedded
        own = self.holiday[torch.arange(3, device=holiday.device), holiday].sum(-2)
        embedded = embedded + self.near((holiday > 0).float()) + own
        return embedded if self.season is None else embedded + self.season(waves(times.date / YEAR, SEASONS))


class FutureSteps(nn.Module):
    """Corrects a forecast step by step, and sets the gaps between its quantiles.

    Each step weighs its `candidates`, such as the usual reading and those of earlier days. So it can take
    last Sunday for a holiday, and last week for a working day.
    """

    def __init__(
        self,
        hidden: int,
        width: int,
        horizon: int,
        targets: int,
        candidates: int,
        known: int,
        past: PastDays | None,
    ) -> None:
        super().__init__()
        self.state = nn.Linear(hidden, width)
        self.position = nn.Parameter(torch.randn(horizon, width) * 0.3)
        self.embed = nn.Linear(targets * candidates + known, width, bias=False)
        self.past = past
        self.mix = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU())
        self.out = nn.Linear(width, targets * (candidates + 1 + GAPS))
        with torch.no_grad():
            self.out.weight.mul_(0.1)
            self.out.bias.zero_()

    def forward(
        self, hidden: Tensor, days: Tensor, candidates: Tensor, known: Tensor | None, past: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Returns the correction `[sensor, batch, target, step]`, and the gaps with one more axis.

        Args:
            hidden: `[sensor, batch, hidden]`.
            days: `[batch, step, width]`.
            candidates: `[sensor, batch, target, step, candidate]`.
            known: `[sensor, batch, step, feature]`, as is `past`.
        """
        features = candidates.transpose(2, 3).flatten(3)
        features = features if known is None else torch.cat([features, known], -1)
        steps = self.embed(features) + self.state(hidden)[:, :, None] + (days + self.position)
        if self.past is not None and past is not None:
            steps = self.past(steps.flatten(0, 1), past.flatten(0, 1), self.position).view(steps.shape)
        out = self.out(self.mix(steps)).unflatten(-1, (candidates.shape[2], -1)).transpose(2, 3)
        weights, shift, gaps = out.split([candidates.shape[-1], 1, GAPS], -1)
        return (weights * candidates).sum(-1) + shift[..., 0], gaps
