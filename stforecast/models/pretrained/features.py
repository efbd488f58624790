"""A sensor's history on a scale of its own, with its gaps filled and its usual readings worked out."""

from typing import NamedTuple

import torch
from torch import Tensor

from stforecast.models.pretrained.almanac import BLOCK, RECENT, SAMPLES, WINDOW, Outlook

TODAYS_WEIGHT = 4.0  # in the scale, where yesterday has about 1
LEAST_SCALE = 0.05  # of the mean
TINY = 1e-6
ROUNDING = 1e-3  # of the scale: how far from 0 a reading of 0 may have come, once it was scaled and back
LIMIT = 20.0  # scaled readings are clipped to it


class SensorView(NamedTuple):
    """Each begins with `[block, sensor]`. Readings are scaled, and nothing is NaN."""

    recent: Tensor  # [RECENT]; a gap holds the reading before it
    seen: Tensor  # [RECENT], 1 or 0
    last: Tensor  # [1]
    usual: Tensor  # [SPAN]: the mean of the earlier days, weighted by their likeness
    spread: Tensor  # [SPAN]: their standard deviation
    support: Tensor  # [SPAN]: the sum of their weights
    departures: Tensor  # [SAMPLES + WINDOW]: today's, from the usual; 0 where missing
    sampled: Tensor  # [SAMPLES], 1 or 0: which of today's samples were read
    days: Tensor  # [DAYS, SPAN]: the earlier days' departures from the usual; 0 where missing
    days_seen: Tensor  # [DAYS, SPAN], 1 or 0
    mean: Tensor  # [1]; these two undo the scaling
    scale: Tensor  # [1]
    never_negative: Tensor  # [1], True or False

    @property
    def zero(self) -> Tensor:
        """A reading of 0, scaled."""
        return -self.mean / self.scale

    @property
    def window_departures(self) -> Tensor:
        return self.departures[..., SAMPLES:]


def view_of(history: Tensor, outlook: Outlook) -> SensorView:
    """`history` is `[block, sensor, 1 + DAYS, SPAN]`, in any unit whose 0 is no traffic."""
    missing = history.isnan()
    seen, values = (~missing).float(), torch.where(missing, 0, history)
    mean, scale = _mean_and_scale(values, seen, outlook.freshness)
    scaled = ((values - mean[..., None]) / scale[..., None]).clamp(-LIMIT, LIMIT) * seen
    today, today_seen = scaled[:, :, 0], seen[:, :, 0]
    days, days_seen = scaled[:, :, 1:], seen[:, :, 1:]

    weights = outlook.likeness[:, None] * days_seen
    support = weights.sum(2)
    usual = (weights * days).sum(2) / support.clamp(min=TINY)
    recent, last = _filled(today[..., SAMPLES:], today_seen[..., SAMPLES:], usual[..., -BLOCK - 1, None])
    usual = torch.where(support > 0, usual, recent[..., -WINDOW:].mean(-1, keepdim=True))
    days = (days - usual[:, :, None]) * days_seen
    spread = ((weights * days * days).sum(2) / support.clamp(min=TINY) + TINY).sqrt()

    compared = torch.cat([today[..., :SAMPLES], today[..., -WINDOW:]], -1)
    compared_seen = torch.cat([today_seen[..., :SAMPLES], today_seen[..., -WINDOW:]], -1)
    return SensorView(
        recent=recent,
        seen=today_seen[..., SAMPLES:],
        last=last,
        usual=usual,
        spread=spread,
        support=support,
        departures=(compared - usual[..., :-BLOCK]) * compared_seen,
        sampled=today_seen[..., :SAMPLES],
        days=days,
        days_seen=days_seen,
        mean=mean,
        scale=scale,
        never_negative=values.amin((2, 3))[..., None] >= -ROUNDING * scale,
    )


def magnified(differences: Tensor) -> Tensor:
    """Steep near zero and flat far out, so that both a quiet night's and a jam's differences are legible."""
    return 4 * differences * (1 + 8 * differences.abs()).rsqrt()


def softened(readings: Tensor) -> Tensor:
    """As they are near zero, and flatter far out."""
    return readings * (1 + readings.abs() / 2).rsqrt()


def _mean_and_scale(values: Tensor, seen: Tensor, freshness: Tensor) -> tuple[Tensor, Tensor]:
    by_day = torch.cat([torch.full_like(freshness[:, :1], TODAYS_WEIGHT), freshness], 1)
    weights = (seen * by_day[:, None, :, None]).flatten(2)
    values = values.flatten(2)
    total = weights.sum(-1, keepdim=True).clamp(min=TINY)
    mean = (weights * values).sum(-1, keepdim=True) / total
    variance = (weights * (values - mean).square()).sum(-1, keepdim=True) / total
    return mean, torch.maximum((variance + TINY**2).sqrt(), LEAST_SCALE * mean.abs())


def _filled(recent: Tensor, seen: Tensor, otherwise: Tensor) -> tuple[Tensor, Tensor]:
    """The readings with each gap filled by the one before it, and the last of them."""
    newest = seen * torch.arange(1, RECENT + 1, device=seen.device)
    for doubling in range((RECENT - 1).bit_length()):  # a running maximum, for which ONNX has no operator
        newest = torch.maximum(
            newest, torch.nn.functional.pad(newest[..., : -(2**doubling)], (2**doubling, 0))
        )
    carried = recent.gather(-1, newest.clamp(min=1).long() - 1)
    last = torch.where(newest[..., -1:] > 0, carried[..., -1:], otherwise)
    return torch.where(newest > 0, carried, last), last
