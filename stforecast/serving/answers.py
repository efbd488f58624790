"""What the routes return, from the state of a `Live`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from stforecast.data.series import DAY
from stforecast.data.windows import Windows
from stforecast.errors import FlagError, InputError, warnings_held
from stforecast.evaluation.drift import find_drift
from stforecast.evaluation.score_json import to_json, write_targets
from stforecast.evaluation.scores import ByTarget
from stforecast.faults.finder import find_faults
from stforecast.faults.findings import periods
from stforecast.runs.use.scorer import Scorer
from stforecast.serving.doubts import NEVER_HEARD, Doubt, doubts_of
from stforecast.serving.live import Live
from stforecast.serving.news import NEVER
from stforecast.serving.outlook.answer import NetworkOutlook, outlook_of
from stforecast.serving.outlook.conditions import conditions_of
from stforecast.serving.outlook.scene import find_target, scene_of

WEEK = 7 * DAY
RECENT_STEPS = 168  # that are scored, or a day's if that is more
SCORED_CELLS = 2**22  # beyond so many, only every second, third, ... forecast is scored
EXAMINED_CELLS = 2**22  # readings in which faults are looked for


def forecast_rows(live: Live, sensors: list[str], step: int | None, *asked: Any) -> pd.DataFrame:
    """`asked` is the quantiles, `below` and `above`."""
    served, predictor = live.served, live.served.predictor
    with warnings_held():
        try:
            questions = served.predictor.questions(*asked)
        except FlagError as error:  # here they are parameters, and not flags
            raise InputError(f"{error.name}: {error.problem}") from None
    places = live.find(sensors)
    if step is not None and not 1 <= step <= served.horizon:
        raise InputError(f"step: the run forecasts steps 1 to {served.horizon}.")
    issued = live.forecast()
    table = predictor.rows(pd.Index([each.isoformat() for each in issued.times]), issued.forecast, questions)
    table["status"] = issued.status[predictor.sensors]
    if sensors or step:
        table = table[np.isin(predictor.sensors, places) & (step is None or predictor.steps == step - 1)]
    return table


def outlook(live: Live, channel: str | None, limit: float | None) -> NetworkOutlook:
    scene = scene_of(live, find_target(live.served, channel))
    return outlook_of(scene, conditions_of(scene, limit), limit)


def statuses(live: Live) -> np.ndarray:
    """`[sensor]`, also where no forecast can be made."""
    if live.present is None:
        return np.full(len(live.served.record.sensors), "silent")
    with warnings_held():
        return live.recent().status


def _doubts(live: Live) -> list[Doubt]:
    """Also where no forecast can be made."""
    if live.present is None:
        return [Doubt(place, status, *NEVER_HEARD) for place, status in enumerate(statuses(live).tolist())]
    with warnings_held():
        recent = live.recent()
    return doubts_of(live, recent.status, recent.series.values)


def sensors(live: Live) -> Callable[[], list[dict[str, Any]]]:
    """Takes what it needs from `live`. The rest is slow, and may be called on another thread."""
    record, clock = live.served.record, live.served.clock
    heard = live.history.heard.tolist()
    spelled = {step: None if step == NEVER else clock.spell(step) for step in set(heard)}
    sound = {"status": "ok", "reason": None, "sends_zeros": False}
    rows: list[dict[str, Any]] = [
        {"sensor": name, **sound, "last_reading": spelled[step], "faults": []}
        for name, step in zip(record.sensors, heard, strict=True)
    ]
    for doubt in _doubts(live):
        rows[doubt.place].update(status=doubt.status, reason=doubt.reason, sends_zeros=doubt.sends_zeros)
    steps = min(clock.steps_in(WEEK), EXAMINED_CELLS // len(rows))
    series = None if live.present is None else live.readings(live.last(steps))

    def with_faults() -> list[dict[str, Any]]:
        if series is not None:
            faults = find_faults(series)
            named = periods(series, faults).drop(columns="sensor").to_dict("records")
            for sensor, fault in zip(faults["sensor"], named, strict=True):
                rows[sensor]["faults"].append(
                    fault | {end: fault[end].isoformat() for end in ("start", "end")}
                )
        return rows

    return with_faults


def accuracy(live: Live) -> Callable[[], dict[str, Any]]:
    """Of the recent forecasts, as `evaluate` scores them. It is called in two parts, as `sensors` is."""
    served, record, clock = live.served, live.served.record, live.served.clock
    now, count = live.present or 0, max(clock.steps_in(DAY), RECENT_STEPS)
    stride = 1 + count * served.horizon * len(record.sensors) * record.targets // SCORED_CELLS
    origins, issued = live.issued(range(now - count, now, stride))
    stretch = live.intervals.stretch.mean(0)
    head: dict[str, Any] = {"forecasts": len(origins), "start": None, "end": None}
    if len(origins):
        head |= {"start": clock.spell(origins[0] + 1), "end": clock.spell(now)}
        first = live.last(now - origins[0] + clock.steps_in(WEEK) + served.window).start
        first = min(first, origins[0] + 1 - served.window)
        series = live.sound(range(first, now + 1 + served.horizon))
        series.values[-served.horizon :] = np.nan  # an error counts only once its target's time has passed
        windows, starts = Windows(series, served.window, served.horizon), origins + 1 - served.window - first
        period = (now - origins[0]) * series.freq

    def of_target(target: int) -> dict[str, Any]:
        tested = served.scores.targets[target]
        section = {
            "recent": None,
            "test": to_json(tested.test),
            "coverage": None,
            "test_coverage": tested.intervals.coverage.overall,
            "stretch": float(stretch[target]),
            "drift": None,
        }
        if len(origins):
            scorer = Scorer(windows, range(starts[0], starts[-1] + 1), served.tables, record, target)
            scorer.add(starts, issued.of_target(target))
            scores = scorer.scores()
            section["recent"] = to_json(scores.test)
            section["coverage"] = scores.intervals.coverage.overall
            section["drift"] = to_json(find_drift(record.sensors, scores, tested, period))
        return section

    return lambda: head | write_targets(ByTarget.of(record.channels, range(record.targets)), of_target)
