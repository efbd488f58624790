"""The outlook in words."""

import numpy as np
import pandas as pd

from stforecast.data.series import DAY
from stforecast.evaluation.breakdown import CONGESTED_BELOW
from stforecast.formatting import joined
from stforecast.io.spelling import counted
from stforecast.serving.outlook.conditions import UNUSUAL_ERRORS, UNUSUAL_SHARE, Condition
from stforecast.serving.outlook.rankings import LIKELY, Listed, ListName
from stforecast.serving.outlook.scene import Scene

CHANGES: dict[ListName, str] = {
    "about_to_jam": "jam",
    "about_to_clear": "clear",
    "turning_busy": "turn busy",
    "turning_quiet": "turn quiet",
}


def short_time(time: pd.Timestamp, present: pd.Timestamp, step: pd.Timedelta) -> str:
    """On the road's clock, with as much of the date as it takes."""
    date = f"{time.day} {time:%b}" if time.year == present.year else f"{time.day} {time:%b %Y}"
    if step >= DAY:
        return f"{time:%a} {date}"
    clock = f"{time:%H:%M:%S}" if step.total_seconds() % 60 else f"{time:%H:%M}"
    if time.date() == present.date():
        return clock
    return f"{time:%a} {clock}" if abs(time - present) <= 3 * DAY else f"{date} {clock}"


def spell(scene: Scene, place: int) -> str:
    """One of the scene's times."""
    return short_time(scene.times[place], scene.times[scene.now], scene.step)


def headline(scene: Scene, conditions: list[Condition]) -> str:
    """The present, and the step ahead that differs most from it."""
    known = int(conditions[0].known.sum())
    if not known:
        return "No sensor has a recent reading, so the state of the roads is unknown."
    totals = np.stack([condition.totals()[scene.now :] for condition in conditions]).round().astype(int)
    changes = np.abs(totals[:, 1:] - totals[:, :1]).sum(0)
    step = len(changes) - int(changes[::-1].argmax())  # the latest of equals
    now, later = totals[:, 0].tolist(), totals[:, step].tolist()
    sensors = counted(known, "sensor" if known == len(scene.sensors) else "reporting sensor")
    when = spell(scene, scene.now + step)
    if scene.jam_below is not None:
        return _of_jams(now[0], later[0], sensors, when)
    return _of_counts(now, later, sensors, when)


def _of_jams(now: int, later: int, sensors: str, when: str) -> str:
    if not now:
        ahead = f"but about {later:,} will be by {when}" if later else f"and none is expected to be by {when}"
        return f"None of {sensors} is jammed now, {ahead}."
    if later == now:
        ahead = f"and about as many will be at {when}"
    else:
        ahead = (
            f"{'rising' if later > now else 'falling'} to {f'about {later:,}' if later else 'none'} by {when}"
        )
    return f"{now:,} of {sensors} {_is(now)} jammed now, {ahead}."


def _of_counts(now: list[int], later: list[int], sensors: str, when: str) -> str:
    """The counts are of the busy sensors, and of the quiet ones."""
    busy, quiet = now
    if busy and quiet:
        first = f"{busy:,} of {sensors} {_is(busy)} unusually busy now and {quiet:,} unusually quiet"
    elif busy or quiet:
        first = f"{max(now):,} of {sensors} {_is(max(now))} unusually {'busy' if busy else 'quiet'} now"
    else:
        first = f"None of {sensors} is unusually busy or quiet now"
    expected = [f"{count:,} {word}" for count, word in zip(later, ("busy", "quiet"), strict=True) if count]
    return f"{first}; expect {f'about {joined(expected)}' if expected else 'usual traffic'} at {when}."


def _is(count: int) -> str:
    return "is" if count == 1 else "are"


def changes(scene: Scene, conditions: list[Condition], rankings: dict[ListName, list[Listed]]) -> str:
    """How many sensors are about to change, and how many cannot be judged."""
    known = int(conditions[0].known.sum())
    if not known:
        return ""
    clauses = [_change(verb, rankings[name]) for name, verb in CHANGES.items() if rankings.get(name)]
    verbs = "jam or clear" if scene.jam_below is not None else "turn busy or quiet"
    end = spell(scene, len(scene.times) - 1)
    sentence = f"Up to {end}, {'; '.join(clauses) or f'no single sensor is likely to {verbs}'}."
    unknown = len(scene.sensors) - known
    if unknown:
        sentence += f" {counted(unknown, 'sensor')} {_is(unknown)} without a usable reading."
    return sentence


def _change(verb: str, ranking: list[Listed]) -> str:
    likely = sum(each.chance >= LIKELY for each in ranking)
    possible = len(ranking) - likely
    if not likely:
        return f"{possible:,} may {verb}"
    return f"{likely:,} {_is(likely)} likely to {verb}" + (f" and {possible:,} more may" if possible else "")


def rule(scene: Scene, limit: float | None) -> str:
    given = None if limit is None else f"{limit:g} {scene.unit or ''}".strip()
    if scene.jam_below is not None:
        own = f"{CONGESTED_BELOW:.0%} of the sensor's own free-flow speed"
        return f"A jam is a speed under {given or own}."
    margin = (
        f"the average for the time of day by over {UNUSUAL_SHARE:.0%}, and by over {UNUSUAL_ERRORS} times "
        "the sensor's typical forecast error"
    )
    return (
        f"Busy is over {given}. Quiet is below {margin}."
        if given
        else f"An unusual reading differs from {margin}."
    )
