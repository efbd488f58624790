"""What is wrong with each doubtful detector at the present, in a few words."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stforecast.serving.live import Live
from stforecast.serving.news import NEVER
from stforecast.serving.outlook.scene import Scene
from stforecast.serving.outlook.sentences import short_time, spell

GRAVITY = ("suspect", "silent", "late", "untrained")  # the order of the list


@dataclass(frozen=True)
class Doubt:
    place: int
    status: str
    reason: str


@dataclass(frozen=True, eq=False)
class AsSent:
    """The scene's past before any screening. The arrays are `[past, sensor]`."""

    values: np.ndarray  # the last of each step; or an impossible one, which a mean of several would hide
    impossible: np.ndarray

    @classmethod
    def of(cls, live: Live, target: int) -> Self:
        served = live.served
        steps = range(live.now() + 1 - served.shown_steps, live.now() + 1)
        rows = live.history.as_sent(steps)
        limits = (served.raw_screen.limits or served.record.limits)[target]
        values = np.full((len(steps), len(served.record.sensors)), np.nan, np.float32)
        for step, row in zip(rows.steps - steps.start, rows.values[..., target], strict=True):
            values[step] = np.where(np.isnan(row) | limits.impossible(values[step]), values[step], row)
        return cls(values, limits.impossible(values))

    def left_out(self, scene: Scene) -> np.ndarray:
        """`[past, sensor]`: something was sent that is not among the scene's readings."""
        return np.asarray(self.impossible | (~np.isnan(self.values) & np.isnan(scene.readings)))


def doubts_of(live: Live, scene: Scene, sent: AsSent) -> list[Doubt]:
    """The gravest first."""
    clock, heard = live.served.clock, live.history.heard.tolist()
    last_heard = {
        step: short_time(clock.times(range(step, step + 1))[0], scene.times[scene.now], scene.step)
        for step in set(heard) - {NEVER}
    }
    statuses = live.forecast().status
    # To a forecast, an outage's zeros are no readings. Yet the detector that sends them is not late.
    sends_nonsense = sent.left_out(scene)[-1] & np.isin(statuses, ("late", "silent"))
    statuses = np.where(sends_nonsense, "suspect", statuses)

    def reason(place: int, status: str) -> str:
        if status == "untrained":
            return "Had next to no readings in training"
        if heard[place] == NEVER:
            return "Has sent no reading"
        age = live.now() - heard[place]
        if age > (scene.fresh_steps if status == "suspect" else 0):
            return f"No reading since {last_heard[heard[place]]}"
        return _fault(scene, sent, place, status, live.served.window)

    return [
        Doubt(place, status, reason(place, status))
        for status in GRAVITY
        for place in np.flatnonzero(statuses == status).tolist()
    ]


def _fault(scene: Scene, sent: AsSent, place: int, status: str, window: int) -> str:
    """Of a detector that is still sending."""
    values = sent.values[:, place]
    steps = np.flatnonzero(~np.isnan(values))
    if not len(steps):
        return "Sends other measures only"
    last = values[steps[-1]]
    is_left_out = np.isnan(scene.readings[steps[-1], place])
    others = steps[values[steps] != last]
    repeats = steps[steps > others.max(initial=-1)]
    since = f" since {spell(scene, repeats[0])}" if repeats[0] > 0 else ""
    impossible = np.flatnonzero(sent.impossible[:, place])
    is_flat = len(repeats) >= window and status == "suspect"

    if last == 0 and (is_left_out or is_flat):
        return f"Sends zeros{since}"
    if len(impossible) and impossible[-1] > scene.now - window:
        return f"Sent an impossible {values[impossible[-1]]:,.7g} at {spell(scene, impossible[-1])}"
    if is_left_out or is_flat:
        return f"Stuck at {last:,.5g}{since}"
    if status != "suspect":
        return "Has gaps in its latest readings"
    return "Its latest readings were frozen, or out of its usual range"
