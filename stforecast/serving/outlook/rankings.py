"""The sensors to look at, each list with the most pressing first."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from stforecast.evaluation.odds import ALARM
from stforecast.serving.outlook.conditions import Condition
from stforecast.serving.outlook.scene import Scene

# From this chance a change is listed. A jam is listed from ALARM, at which reports count it as foreseen.
LIKELY = 0.5
ListName = Literal[
    "about_to_jam", "jammed", "about_to_clear", "busy", "quiet", "turning_busy", "turning_quiet"
]


@dataclass(frozen=True)
class Listed:
    """One sensor in a list. Its times are places among those of the scene."""

    place: int
    chance: float  # of a change, at its highest; or else that the condition lasts to the horizon's end
    at: int  # when the chance is that
    start: int | None  # when the change may first come; or when the condition began, if the scene shows it


def rankings_of(scene: Scene, conditions: list[Condition]) -> dict[ListName, list[Listed]]:
    if scene.jam_below is not None:
        (jam,) = conditions
        return {
            "about_to_jam": _changing(scene, jam.known & ~jam.holds, jam.chances, ALARM),
            "jammed": _holding(scene, jam),
            "about_to_clear": _changing(scene, jam.holds, 1 - jam.chances, LIKELY),
        }
    busy, quiet = conditions
    return {
        "busy": _holding(scene, busy),
        "quiet": _holding(scene, quiet),
        "turning_busy": _changing(scene, busy.known & ~busy.holds, busy.chances, LIKELY),
        "turning_quiet": _changing(scene, quiet.known & ~quiet.holds, quiet.chances, LIKELY),
    }


def _holding(scene: Scene, condition: Condition) -> list[Listed]:
    """The most severe first."""
    places = np.flatnonzero(condition.holds)
    places = places[np.argsort(-condition.severity[-1, places], kind="stable")]
    held = condition.severity > 0
    lasted = held[::-1].argmin(0)  # steps, and 0 if it held throughout
    return [
        Listed(
            place=place,
            chance=float(condition.chances[-1, place]),
            at=len(scene.times) - 1,
            start=scene.now + 1 - int(lasted[place]) if lasted[place] else None,
        )
        for place in places.tolist()
    ]


def _changing(scene: Scene, candidates: np.ndarray, chances: np.ndarray, least: float) -> list[Listed]:
    """Those whose `chances`, `[horizon, sensor]`, reach the `least` at some step. The likeliest first."""
    highest, peaks, firsts = chances.max(0), chances.argmax(0), (chances >= least).argmax(0)
    places = np.flatnonzero(candidates & (highest >= least))
    places = places[np.argsort(-highest[places], kind="stable")]
    return [
        Listed(
            place=place,
            chance=float(highest[place]),
            at=scene.now + 1 + int(peaks[place]),
            start=scene.now + 1 + int(firsts[place]),
        )
        for place in places.tolist()
    ]
