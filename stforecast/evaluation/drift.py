"""Drift: which sensors are forecast worse than in the run's own test, or no longer read what they did."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from stforecast.evaluation.metrics import ratio, to_json

WORSE = 1.5  # times the error in the test
SHIFTED = 1.35  # times the level in the test, up or down, beyond the network's own change
USUAL = 0.15  # a level so near that of training is no drift, whatever it was in the test
SURE = 4  # standard errors that a level must have moved by, since a small count swings widely by chance
FEWEST_TARGETS = 100  # scored for a sensor, before it is judged
SHORTEST = timedelta(hours=12)  # over less, one long jam looks like drift
SHORTEST_FOR_ERROR = timedelta(hours=22)  # about a day; until then, the level must have moved too
NETWORK_FROM = 7  # sensors; among fewer, the median one says little of the network


class SensorErrors:
    """Running totals for each sensor, of one target."""

    RUNNING = ("errors", "count", "read", "usual", "products")

    def __init__(self) -> None:
        self.errors: dict[str, Any] = defaultdict(float)
        self.count: Any = 0
        self.read: Any = 0.0
        self.usual: Any = 0.0
        self.products: Any = 0.0  # [read or usual, read or usual, sensor]

    def add(self, forecasts: Mapping[str, np.ndarray], target: np.ndarray, holiday: Any = False) -> None:
        """All are `[window, step, sensor]`, and a missing target is NaN.

        `forecasts` holds `model`, `last_value` and `historical_average`, and may hold `week_ago`.
        A `holiday` does not count towards the level, since the historical average knows of none.
        """
        observed = ~np.isnan(target)

        for name, forecast in forecasts.items():
            self.errors[name] += np.where(observed, np.abs(forecast - target), 0).sum(
                (0, 1), dtype=np.float64
            )
        self.count += observed.sum((0, 1))
        ordinary = observed & ~np.asarray(holiday)
        both = np.where(ordinary, np.stack([target, forecasts["historical_average"]], dtype=np.float64), 0)
        read, usual = both.sum((1, 2))
        self.read += read
        self.usual += usual
        horizon = target.shape[1]  # a reading is the target of so many windows, and yet varies as one
        self.products += horizon * np.einsum("iwhs,jwhs->ijs", both, both)

    def scores(self) -> dict[str, Any]:
        """A list over sensors for each forecast's MAE, for the count of targets, and for their `level`.

        A level is the mean reading, as a share of the historical average at the same times. `level_error`
        is its standard error, if each reading strayed from that share by itself.
        """
        level = ratio(self.read, self.usual)
        (read_squares, mixed), (_, usual_squares) = self.products
        strayed = np.maximum(read_squares - 2 * level * mixed + level**2 * usual_squares, 0)
        return {
            "mae": {name: to_json(ratio(total, self.count)) for name, total in self.errors.items()},
            "count": self.count.tolist(),
            "level": to_json(level),
            "level_error": to_json(ratio(np.sqrt(strayed), np.abs(self.usual))),
        }


def find_drift(
    sensors: Sequence[str], recent: Mapping[str, Any], tested: Mapping[str, Any], period: timedelta
) -> dict[str, Any]:
    """Compare recent errors with the run's own test, for one target.

    A sensor is named for its `error` if that is well above its error in the test, and a baseline now does
    clearly better. So a day that is hard for every method raises no alarm. It is named for its `level`
    if its readings rose or fell much more than the network's, though the model may have followed them.

    Args:
        recent: `SensorErrors.scores()` of the recent forecasts.
        tested: The run's `metrics`, or one target's section of them.
        period: From the first recent target to the last.

    Returns:
        `mae` and `test_mae` of all sensors together, each baseline's recent MAE under `baselines`, and
        `stale`, which says that the whole network meets the rule for an error. `level` is the median
        sensor's, as a share of its level in the test. `judged` counts the sensors
        that have enough targets, and `sensors` lists the named ones, worst first,
        as `{"sensor", "reason", "mae", "test_mae", "baseline_mae", "level"}`. There
        `baseline_mae` is the best baseline's, and `level` is 0.6 for readings that fell to 60%.
    """
    errors = {name: np.array(each, float) for name, each in recent["mae"].items()}
    count = np.array(recent["count"])
    pooled = {name: ratio(np.nansum(each * count), count.sum()) for name, each in errors.items()}
    mae, overall = errors.pop("model"), pooled.pop("model")
    baseline, before = np.min([*errors.values()], 0), np.array(tested["breakdown"]["sensor"], float)
    judged = (count >= FEWEST_TARGETS) & (period >= SHORTEST)
    # A run that was stored without levels has NaN here, and is judged by its errors alone.
    now, then = (np.array(each.get("level"), float) for each in (recent, tested.get("sensors", {})))
    changes = ratio(now, then)
    level, known = _beyond_network(changes, judged), changes[judged & (changes > 0)]
    as_trained = np.abs(_beyond_network(now, judged) - 1) < USUAL
    moved = (level > SHIFTED) | (level < 1 / SHIFTED)
    shifted = judged & ~as_trained & moved & ~_may_be_noise(recent, tested.get("sensors", {}), judged)
    worse = judged & _is_worse(mae, before, baseline) & (shifted | (period >= SHORTEST_FOR_ERROR))
    named = np.flatnonzero(worse | shifted)
    named = named[np.argsort(-np.nan_to_num(ratio(mae, before)[named]), kind="stable")]
    columns = {"mae": mae, "test_mae": before, "baseline_mae": baseline, "level": level}
    test_mae = tested["test"]["model"]["overall"]["mae"]
    return {
        "mae": to_json(overall),
        "test_mae": test_mae,
        "baselines": {name: to_json(each) for name, each in pooled.items()},
        "level": float(np.median(known)) if len(known) else None,
        "judged": int(judged.sum()),
        "stale": bool(judged.any() and _is_worse(overall, test_mae, min(pooled.values()))),
        "sensors": [
            {"sensor": sensors[int(each)], "reason": "error" if worse[each] else "level"}
            | {name: to_json(values[each]) for name, values in columns.items()}
            for each in named
        ],
    }


def _may_be_noise(recent: Mapping[str, Any], tested: Mapping[str, Any], judged: np.ndarray) -> np.ndarray:
    """Whether each sensor's level is within chance of where the test and the network's change put it."""
    now, now_error = (np.array(recent.get(key), float) for key in ("level", "level_error"))
    then, then_error = (np.array(tested.get(key), float) for key in ("level", "level_error"))
    network = _network(ratio(now, then), judged)
    then_error = network * np.nan_to_num(then_error)  # an older run has none
    # A day of zeros has no scatter of its own, so the test's stands in where it is larger.
    fewer = ratio(np.array(tested.get("count"), float), np.array(recent["count"]))
    now_error = np.fmax(now_error, then_error * np.sqrt(fewer))
    return np.abs(now - network * then) < SURE * np.hypot(now_error, then_error)


def _is_worse(mae: Any, before: Any, baseline: Any) -> Any:
    return (mae > WORSE * before) & (mae > WORSE * baseline)


def _beyond_network(levels: np.ndarray, judged: np.ndarray) -> np.ndarray:
    return levels / _network(levels, judged)


def _network(levels: np.ndarray, judged: np.ndarray) -> float:
    known = levels[judged & (levels > 0)]
    return float(np.median(known)) if len(known) >= NETWORK_FROM else 1.0
