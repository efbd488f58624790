"""`/feed`: whether the forecast is fresh, and what is wrong if it is not."""

from typing import Any

import numpy as np

from stforecast.formatting import SECONDS, format_duration
from stforecast.io.spelling import counted, listed
from stforecast.serving.database import StoreFailure
from stforecast.serving.live import Issued, Live, NoForecast
from stforecast.serving.news import FEW_POSTS

KINDS = (
    "no_forecast",
    "old_forecast",
    "outage",
    "misdated",
    "store_unwritable",
    "store_damaged",
    "run_refused",
)
WIDE_OUTAGE = 0.5  # of the sensors


def feed(live: Live) -> dict[str, Any]:
    clock, present = live.served.clock, live.present
    issued, lacking = None, None
    try:
        issued = live.forecast()
    except NoForecast as error:
        lacking = str(error)
    except StoreFailure as failure:
        lacking = None if live.store.damage else str(failure)

    moment, age, behind = clock.moment(), None, None
    if present is not None:
        age = round(clock.seconds(max(moment.now - live.history.time.moved_at, 0)), 1)
        if clock.tz is not None:
            behind = round(clock.seconds((moment.earliest + moment.latest) / 2 - present), 1)
    found = {
        "no_forecast": lacking,
        "old_forecast": _old(live, age),
        "outage": None if issued is None else _outage(live, issued),
        "misdated": _misdated(live),
        "store_unwritable": None if live.store.damage else _unwritable(live),
        "store_damaged": live.store.damage,
        "run_refused": live.refusal,
    }
    kinds = [kind for kind in KINDS if found[kind]]
    return {
        "run": live.served.id,
        "revision": live.revision,
        "ready": issued is not None,
        "present": None if present is None else clock.spell(present),
        "forecast_age_seconds": age,
        "seconds_since_readings": age,
        "seconds_behind_clock": behind,
        "replay": live.replay,
        "problems": [found[kind] for kind in kinds],
        "problem_kinds": kinds,
        "notes": [] if issued is None else issued.notes,
    }


def _old(live: Live, age: float | None) -> str | None:
    if age is None or age <= live.served.clock.seconds(live.history.time.scales.near):
        return None
    remedy = "The replay has ended." if live.replay == "ended" else "Check what sends the readings."
    return f"The feed has not moved on for {rough_duration(age)}, so the forecast is old. {remedy}"


def rough_duration(seconds: float) -> str:
    """In whole minutes, or from two hours in whole hours, or from two days in whole days."""
    unit = next((each for each in ("day", "hour") if seconds >= 2 * SECONDS[each]), "minute")
    return format_duration(round(seconds / SECONDS[unit]) * SECONDS[unit])


def _outage(live: Live, issued: Issued) -> str | None:
    trained = issued.status != "untrained"
    unheard = int((issued.unheard & trained).sum())
    if not unheard or unheard < WIDE_OUTAGE * trained.sum():
        return None
    span = format_duration(live.served.clock.seconds(live.served.window))
    return (
        f"A wide outage: {unheard:,} of {counted(trained.sum(), 'sensor')} have no sound reading in the "
        f"last {span}, so their forecasts do not follow the traffic."
    )


def _misdated(live: Live) -> str | None:
    clock, time = live.served.clock, live.history.time
    if (leap := live.history.doubtful_leap()) is not None and leap.left is not None:
        return (
            f"The feed has leapt from {clock.spell(leap.left)} to {clock.spell(leap.landed)}, faster than "
            "the clock. If those readings are misdated, the present goes back once the sound feed goes on."
        )
    if time.present is None:
        return None
    if (rival := time.contender()) is not None:
        return (
            f"The feed is sending for {clock.spell(rival.last)}, though it had leapt ahead and got to "
            f"{clock.spell(time.present)}. If it goes on there, the present goes back."
        )
    # One stray post is dealt with. A sensor that keeps to its wrong date needs a person.
    ahead = (time.senders.landed > time.present) & (time.senders.strayed >= FEW_POSTS)
    if not ahead.any():
        return None
    names = [live.served.record.sensors[sensor] for sensor in np.flatnonzero(ahead)]
    return (
        f"The readings of {listed(names, 5)} keep coming for well after the present, and are not used. "
        "Check their clocks. GET /readings?misdated=true lists them."
    )


def _unwritable(live: Live) -> str | None:
    if live.unwritten is None:
        return None
    return f"{live.unwritten} Until then, no reading can be taken."
