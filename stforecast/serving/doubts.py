"""What is wrong with each doubtful detector at the present, in a few words. For `/sensors` and the page."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from stforecast.serving.live import Live
from stforecast.serving.news import NEVER
from stforecast.serving.outlook.scene import fresh_steps, sound_readings
from stforecast.serving.outlook.sentences import short_time

GRAVITY = ("suspect", "silent", "late", "untrained")  # the order of the list


class Reason(NamedTuple):
    text: str
    sends_zeros: bool = False  # where those count as missing, the status alone would say that nothing comes


NEVER_HEARD = Reason("Has sent no reading")


@dataclass(frozen=True)
class Doubt:
    place: int
    status: str  # as `predict` gives it
    reason: str
    sends_zeros: bool


@dataclass(frozen=True, eq=False)
class AsSent:
    """One target's recent past, before any screening. The arrays are `[past, sensor]`."""

    values: np.ndarray  # the last of each step; or an impossible one, which a mean of several would hide
    impossible: np.ndarray
    left_out: np.ndarray  # something was sent that is not among the sound readings

    @classmethod
    def of(cls, live: Live, screened: np.ndarray, target: int) -> Self:
        """`screened` is `[time, sensor, target]`, up to the present."""
        served, steps = live.served, live.shown_past()
        rows = live.history.as_sent(steps)
        limits = (served.raw_screen.limits or served.record.limits)[target]
        values = np.full((len(steps), len(served.record.sensors)), np.nan, np.float32)
        for step, row in zip(rows.steps - steps.start, rows.values[..., target], strict=True):
            values[step] = np.where(np.isnan(row) | limits.impossible(values[step]), values[step], row)
        impossible = limits.impossible(values)
        unsound = ~np.isnan(values) & np.isnan(sound_readings(served, screened, target))
        return cls(values, impossible, impossible | unsound)


def doubts_of(live: Live, statuses: np.ndarray, screened: np.ndarray) -> list[Doubt]:
    """The gravest first. A status is of all a sensor's targets, and so is the search for its reason."""
    served, record, heard = live.served, live.served.record, live.history.heard.tolist()
    sent = [AsSent.of(live, screened, target) for target in range(record.targets)]
    past = served.clock.times(live.shown_past())
    labels = [short_time(time, past[-1], record.freq) for time in past]
    last_heard = {
        step: short_time(served.clock.times(range(step, step + 1))[0], past[-1], record.freq)
        for step in set(heard) - {NEVER}
    }

    def reason_for(place: int, status: str) -> Reason:
        if status == "untrained":
            return Reason("Had next to no readings in training")
        if heard[place] == NEVER:
            return NEVER_HEARD
        age = live.now() - heard[place]
        if age > (fresh_steps(record.freq) if status == "suspect" else 0):
            return Reason(f"No reading since {last_heard[heard[place]]}")
        for channel, own in zip(record.channels, sent, strict=False):
            fault = _fault(own, place, status, labels, served.window)
            if fault is not None:
                return fault._replace(text=f"{fault.text} ({channel})") if record.targets > 1 else fault
        if status != "suspect":
            return Reason("Has gaps in its latest readings")
        return Reason("Its latest readings were frozen, or out of its usual range")

    return [
        Doubt(place, status, *reason_for(place, status))
        for status in GRAVITY
        for place in np.flatnonzero(statuses == status).tolist()
    ]


def _fault(sent: AsSent, place: int, status: str, labels: list[str], window: int) -> Reason | None:
    """In one target of a detector that is still sending. `labels` are those of the past's steps."""
    values = sent.values[:, place]
    steps = np.flatnonzero(~np.isnan(values))
    if not len(steps):
        return Reason("Sends other measures, but not the target")
    last = values[steps[-1]]
    others = steps[values[steps] != last]
    repeats = steps[steps > others.max(initial=-1)]
    since = f" since {labels[repeats[0]]}" if repeats[0] > 0 else ""
    impossible = np.flatnonzero(sent.impossible[:, place])
    is_flat = len(repeats) >= window and status == "suspect"
    is_unsound = is_flat or sent.left_out[steps[-1], place]

    if last == 0 and is_unsound:
        return Reason(f"Sends zeros{since}", sends_zeros=True)
    if len(impossible) and impossible[-1] >= len(values) - window:
        return Reason(f"Sent an impossible {values[impossible[-1]]:,.7g} at {labels[impossible[-1]]}")
    if is_unsound:
        return Reason(f"Stuck at {last:,.5g}{since}")
    return None
