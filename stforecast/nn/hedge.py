"""How far to trust the usual pattern on a kind of day that training lacked. Sensors come first."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stforecast.data.batch import LEVELS, UPPER

HOURS = 24
FEWEST_STEPS, MOST_STEPS, MOST_HOURS = 4, 12, 12  # of the window's end, which is taken as evidence

# The log-odds of the last reading's weight are a sum of these terms. Their coefficients were fitted to the
# unfamiliar hours of 12 real weeks or weekends, and of 47 simulated weeks.
INTERCEPT = -5.55
PER_LOG_SPAN, PER_LOG_AHEAD = 1.8, -1.2  # each in hours
PER_LAPSE = 2.0
PER_LOG_MOVEMENT = -1.85
PER_USUAL = 0.6  # rush hours are the least likely to recur
PER_AGREEMENT = -1.55

# These are in a sensor's spreads.
LEAST_MOVEMENT = 0.02
CLEAR_CHANGE = 0.2  # from about here on, only a change's direction counts
LEAST_ERROR = 0.05  # so that the tiny errors of a night prove nothing

PRIOR_TARGETS = 100  # of the least error, so that a few targets prove little
MOST_LAPSE = 1.0
WIDENING = 0.15  # the share of the misfit by which each end of the 90% interval moves out


class Signs(NamedTuple):
    """What the window's end shows. Each is `[sensor, batch, target, 1]`."""

    misfit: Tensor  # the readings' mean distance from the profile
    movement: Tensor  # their mean distance from their own mean
    trend: Tensor  # the mean of their last quarter, less that of the quarter before
    tells: Tensor  # 1 where the sensor has enough readings, and else 0

    def pooled(self, own: Tensor) -> Tensor:
        """One sensor's few readings are noisy, so the mean of the network has an equal say."""
        network = (own * self.tells).sum(0, keepdim=True) / self.tells.sum(0, keepdim=True).clamp(min=1)
        return network + self.tells * (own - network) / 2


class Hedge(nn.Module):
    """Weighs the last reading against a model's median, by the window and by what validation showed.

    It is idle until `learn` is called, so it has no say in which epoch is kept.
    """

    lapse: Tensor  # [target, 1]: see `lapse_of`
    log_odds: Tensor  # [horizon]: before any evidence
    widening: Tensor  # [level]

    def __init__(self, window: int, horizon: int, steps_per_day: float, targets: int) -> None:
        super().__init__()
        step_hours = HOURS / steps_per_day
        self.window, self.active = window, False
        self.steps = min(window, MOST_STEPS, math.ceil(MOST_HOURS / step_hours))
        hours_ahead = step_hours * torch.arange(1, horizon + 1)
        log_span = math.log(self.steps * step_hours)
        log_odds = INTERCEPT + PER_LOG_SPAN * log_span + PER_LOG_AHEAD * hours_ahead.log()
        logits = torch.tensor(LEVELS).logit()
        self.register_buffer("log_odds", log_odds, persistent=False)
        self.register_buffer("widening", WIDENING * logits / logits[LEVELS.index(UPPER)], persistent=False)
        self.register_buffer("lapse", torch.zeros(targets, 1), persistent=False)

    def learn(self, lapse: Tensor) -> None:
        """`lapse` is `[target]`."""
        self.lapse.copy_(lapse[:, None])
        self.active = self.steps >= FEWEST_STEPS

    def signs(self, reading: Tensor, observed: Tensor, usual: Tensor) -> Signs:
        """Each argument is `[sensor, batch, target, step]`, from the window's first step."""
        latest = slice(self.window - self.steps, self.window)
        reading, usual, present = reading[..., latest], usual[..., latest], observed[..., latest].to(usual)
        count = present.sum(-1, keepdim=True)

        def mean(values: Tensor) -> Tensor:
            return (values * present).sum(-1, keepdim=True) / count.clamp(min=1)

        quarter = self.steps // 4
        changes = reading[..., -quarter:] - reading[..., -2 * quarter : -quarter]
        return Signs(
            misfit=mean((reading - usual).abs()),
            movement=mean((reading - mean(reading)).abs()),
            trend=changes.mean(-1, keepdim=True),
            tells=(count >= FEWEST_STEPS).to(usual),
        )

    def weight(self, signs: Signs, change: Tensor, usual: Tensor) -> Tensor:
        """The last reading's, `[sensor, batch, target, horizon]`. `change` is the median less that."""
        so_far = (signs.pooled(signs.trend) / CLEAR_CHANGE).tanh()
        to_come = (signs.pooled(change) / CLEAR_CHANGE).tanh()
        log_odds = (
            self.log_odds
            + PER_LAPSE * self.lapse
            + PER_LOG_MOVEMENT * (signs.pooled(signs.movement) + LEAST_MOVEMENT).log()
            + PER_USUAL * usual[..., self.window :]
            + PER_AGREEMENT * so_far * to_come
        )
        return log_odds.sigmoid()

    def margins(self, signs: Signs) -> Tensor:
        """What to add to each quantile, `[sensor, batch, target, 1, level]`."""
        return signs.pooled(signs.misfit)[..., None] * self.widening


def lapse_of(of_pattern: Tensor, of_last: Tensor, count: Tensor) -> Tensor:
    """How much worse it was to move the last reading as the profile moves than to hold it, as a logarithm.

    The arguments are the two rules' total absolute errors, and the number of targets. With none, it is 0.
    """
    least = LEAST_ERROR * (count + PRIOR_TARGETS)
    return ((of_pattern + least) / (of_last + least)).log().clamp(-MOST_LAPSE, MOST_LAPSE)
