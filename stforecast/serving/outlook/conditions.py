"""What staff look out for: a jam where speeds are read, and else unusually much or little traffic."""

from typing import Literal, NamedTuple

import numpy as np

from stforecast.evaluation.distribution import chance_above, chance_below
from stforecast.evaluation.metrics import ratio
from stforecast.serving.outlook.scene import Scene

# A count is unusual if it lies further from the usual one than both of these. The second keeps the few
# vehicles of a night from counting.
UNUSUAL_SHARE = 0.5  # of the usual count
UNUSUAL_ERRORS = 3  # times the sensor's typical error

ConditionName = Literal["jammed", "busy", "quiet"]


class Condition(NamedTuple):
    name: ConditionName
    limits: np.ndarray  # [time, sensor]: the reading beyond which it holds
    severity: np.ndarray  # [past, sensor]: above 0 where it holds, and NaN where that is unknown
    chances: np.ndarray  # [horizon, sensor]: that it will hold

    @property
    def known(self) -> np.ndarray:
        """`[sensor]`: it has a recent reading, and a limit to compare that with."""
        return np.asarray(~np.isnan(self.severity[-1]))

    @property
    def holds(self) -> np.ndarray:
        """`[sensor]`, at the present."""
        return np.asarray(self.severity[-1] > 0)

    def totals(self) -> np.ndarray:
        """`[time]`: at how many sensors it held, and then at how many of the known ones it is expected."""
        return np.concatenate([(self.severity > 0).sum(1), self.chances[:, self.known].sum(1)])


def conditions_of(scene: Scene, limit: float | None = None) -> list[Condition]:
    """A `limit` stands for every sensor's own limit of a jam, or of being busy."""
    shape = scene.usual.shape
    given = None if limit is None else np.full(shape, limit, np.float32)
    if scene.jam_below is not None:
        limits = np.broadcast_to(scene.jam_below, shape) if given is None else given
        return [_beyond(scene, "jammed", limits, scale=limits)]
    margin = np.maximum(UNUSUAL_SHARE * np.abs(scene.usual), UNUSUAL_ERRORS * scene.typical_error)
    return [
        _beyond(scene, "busy", scene.usual + margin if given is None else given, scale=margin),
        _beyond(scene, "quiet", scene.usual - margin, scale=margin),
    ]


def _beyond(scene: Scene, name: ConditionName, limits: np.ndarray, scale: np.ndarray) -> Condition:
    """`scale` makes the severities of different sensors alike."""
    past, ahead = slice(scene.now + 1), slice(scene.now + 1, None)
    if name == "busy":
        excess, chances = scene.readings - limits[past], chance_above
    else:
        excess, chances = limits[past] - scene.readings, chance_below
    severity = ratio(excess, np.maximum(scale[past], np.finfo(np.float32).eps))
    chance = np.where(np.isnan(limits[ahead]), np.nan, chances(scene.forecast, limits[ahead], scene.bounds))
    return Condition(name, limits, scene.carried(severity), chance)
