"""What an update knows of its detectors: the newer readings' evidence, joined with the old run's."""

from dataclasses import replace

import numpy as np

from stforecast.data.series import Series
from stforecast.errors import warn
from stforecast.faults.coverage import untrained_sensors
from stforecast.faults.flat_runs import FlatRule
from stforecast.faults.screen import Screen
from stforecast.faults.training import Remembered, untrained_note
from stforecast.runs.store.record import Record


def widened_screen(series: Series, rows: slice, old: Screen, places: np.ndarray) -> Screen:
    """The new readings may be one quiet month, so what the old run knew to be sound stays so.

    `places` holds each sensor's among the old run's, or -1 for one of which that run learned nothing.
    """
    new = Screen.fit(replace(series, zeros_given=old.flat.zero_evidence is None), rows)
    limits = tuple(before.widened(now) for before, now in zip(old.limits, new.limits, strict=True))
    evidence = new.flat.zero_evidence
    if evidence is not None and old.flat.zero_evidence is not None:
        known = places >= 0
        evidence[known] = np.minimum(evidence[known], old.flat.zero_evidence[places[known]])
    stuck_steps = max(new.flat.stuck_steps or 0, old.flat.stuck_steps or 0)
    return Screen(limits, FlatRule(stuck_steps, evidence))


def with_old_knowledge(
    health: Remembered, series: Series, rows: slice, recent: int, was: Record, newcomers: np.ndarray
) -> Remembered:
    """A sensor or an hour is unknown only if the old run did not learn it either."""
    lately = untrained_sensors(series, slice(max(rows.stop - recent, 0), rows.stop))
    few = {*health["untrained"]} & {*lately} & {*np.array(series.sensors)[newcomers].tolist()}
    untrained = tuple(sensor for sensor in series.sensors if sensor in few)
    earlier = {*was.untrained}
    if fresh := [sensor for sensor in untrained if sensor not in earlier]:
        warn(untrained_note(fresh, "new sensor", series.index[rows][-1]))
    unseen_hours = tuple(hour for hour in health["unseen_hours"] if hour in was.unseen_hours)
    return {**health, "untrained": untrained, "unseen_hours": unseen_hours}
