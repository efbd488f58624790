"""Why a model may have lost to a baseline, as far as its run and its scores show."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from stforecast.evaluation.metrics import as_array
from stforecast.evaluation.scores import SensorScores, TargetScores
from stforecast.faults.coverage import DAY_NAMES, hour_of_week
from stforecast.formatting import SECONDS, joined
from stforecast.io.spelling import counted, listed
from stforecast.reporting.targets import Target

UNSEEN_SHARE = 0.1  # of the test's targets
SHIFTED = 1.15  # times the usual level, up or down
FEW_SENSORS = 0.1  # of the network
WIDE_RANGE = 5  # times the error of the small sensors, in the large ones
HARDER = 1.5  # times the validation error
STILL_LEARNING = 0.02  # the fall of the validation error in the last epoch
FEWEST_DAYS = 7  # of training
MOST_CAUSES = 2
NO_CAUSE = "No cause stands out in the data. Try more epochs or another model, or use that rule."


def winning_baseline(errors: Mapping[str, float]) -> str | None:
    """The best baseline, if the model is behind it."""
    best = min((name for name in errors if name != "model"), key=errors.__getitem__)
    return best if errors[best] < errors["model"] else None


def likely_causes(target: Target, on_new_data: TargetScores | None = None) -> list[str]:
    """Of a loss in the run's own test or in these scores, the likeliest first. Empty if there is none."""
    scores = on_new_data or target.scores
    baseline = winning_baseline(scores.test_maes)
    if baseline is None:
        return []
    record = target.run.record
    by_sensor = []
    if scores.sensors is not None:
        by_sensor = causes_by_sensor(scores.sensors, baseline, record.sensors, record.untrained)
    if on_new_data:
        in_the_data = [*by_sensor, _unseen_in_new_data(target)]
    else:
        in_the_data = [_unseen_in_test(target), *by_sensor]
    causes = [
        _diverged(target),
        *in_the_data,
        _no_history(target, baseline),
        _still_learning(target),
        _little_training(target),
        _harder_than_validation(target, scores),
    ]
    return [cause for cause in causes if cause][:MOST_CAUSES] or [NO_CAUSE]


def causes_by_sensor(
    by_sensor: SensorScores, baseline: str, sensors: tuple[str, ...], untrained: tuple[str, ...] = ()
) -> list[str]:
    scored = np.array(by_sensor.count) > 0
    causes = [
        _few_sensors(sensors_behind_a_loss(by_sensor, baseline, sensors, untrained), untrained),
        _shifted_level(as_array(by_sensor.level)),
        _small_sensors(as_array(by_sensor.mae["model"])[scored], as_array(by_sensor.mae[baseline])[scored]),
    ]
    return [cause for cause in causes if cause]


def sensors_behind_a_loss(
    by_sensor: SensorScores, baseline: str, sensors: tuple[str, ...], untrained: tuple[str, ...] = ()
) -> list[str]:
    """The few without which the model would be ahead of the `baseline`. Empty if it would take more."""
    count = np.array(by_sensor.count)
    scored = count > 0
    names = np.array(sensors)[scored]
    behind = as_array(by_sensor.mae["model"]) - as_array(by_sensor.mae[baseline])
    excess = (behind * count)[scored]  # each sensor's total error beyond the baseline's
    is_untrained = np.isin(names, untrained)
    if is_untrained.any() and excess[~is_untrained].sum() <= 0:
        return names[is_untrained].tolist()
    largest_first = np.argsort(-excess)
    most = min(max(int(FEW_SENSORS * len(names)), 1), len(names) - 1)
    for few in range(1, most + 1):
        if excess[largest_first[few:]].sum() < 0:
            return names[largest_first[:few]].tolist()
    return []


def _diverged(target: Target) -> str | None:
    if target.run.training.ended != "diverged":
        return None
    return "Its training diverged. Lower train.learning_rate."


def _unseen_in_test(target: Target) -> str | None:
    record = target.run.record
    counts = target.errors("model")[1]
    windows, horizon = counts.shape
    times = pd.date_range(end=record.end, periods=windows + horizon - 1, freq=record.freq)
    hours = hour_of_week(times)[np.arange(windows)[:, None] + np.arange(horizon)]
    unseen = np.isin(hours, record.unseen_hours) & (counts > 0)
    share = counts[unseen].sum() / counts.sum()
    if share < UNSEEN_SHARE:
        return None
    return (
        f"{share:.0%} of the test falls in hours that training never saw, on {_days(hours[unseen])}. "
        "Train on two weeks or more."
    )


def _unseen_in_new_data(target: Target) -> str | None:
    """The scores do not say which hours they are of."""
    hours = np.array(target.run.record.unseen_hours, int)
    if not len(hours):
        return None
    return (
        f"Training never saw some or all hours of {_days(hours)}. "
        "If these readings hold them, run `stforecast update`."
    )


def _days(hours_of_week: np.ndarray) -> str:
    return joined([DAY_NAMES[day] for day in np.unique(hours_of_week // 24)])


def _few_sensors(names: list[str], untrained: tuple[str, ...]) -> str | None:
    if not names:
        return None
    if set(names) <= set(untrained):
        return (
            f"The loss comes from {counted(len(names), 'sensor')} with next to no readings in "
            f"training: {listed(names)}. Train again once there are more."
        )
    return (
        f"The loss comes from {counted(len(names), 'sensor')}: {listed(names)}. "
        "On the others together the model is ahead. `stforecast health` looks for faults."
    )


def _shifted_level(levels: np.ndarray) -> str | None:
    known = levels[np.isfinite(levels)]
    level = np.median(known) if len(known) else 1.0
    if 1 / SHIFTED < level < SHIFTED:
        return None
    return (
        f"The level has shifted: the typical sensor reads {level:.0%} of what it did in training at the same "
        "times. If that lasts, run `stforecast update` with newer readings."
    )


def _small_sensors(model: np.ndarray, rule: np.ndarray) -> str | None:
    """A sensor's size shows in the baseline's error there."""
    small = rule < np.median(rule)
    if not small.any() or rule[~small].mean() < WIDE_RANGE * rule[small].mean():
        return None
    behind = model - rule
    if behind[small].sum() <= behind[~small].sum():
        return None
    return (
        f"The sensors differ widely in size, and most of the loss is at the {int(small.sum()):,} small ones. "
        "Train those apart from the large ones."
    )


def _no_history(target: Target, baseline: str) -> str | None:
    if baseline != "week_ago" or target.run.record.context.history_rows:
        return None
    return "The weeks resemble each other, and the model reads no earlier days. Set context.history to 7d."


def _still_learning(target: Target) -> str | None:
    errors = [epoch.val_mae for epoch in target.run.training.epochs]
    if not errors:
        return "It was not fine-tuned. Set train.epochs above 0."
    if len(errors) == 1:
        return "It trained for one epoch only. Raise train.epochs."
    if errors[-1] < (1 - STILL_LEARNING) * min(errors[:-1]):
        return "It was still learning when its training ended. Raise train.epochs."
    return None


def _little_training(target: Target) -> str | None:
    record = target.run.record
    windows = target.protocol.windows.train or 0
    days = windows * record.freq_seconds / SECONDS["day"]
    if days >= FEWEST_DAYS or record.update is not None:
        return None
    return f"It had only {days:.1f} days of readings to learn from. Train on two weeks or more."


def _harder_than_validation(target: Target, scores: TargetScores) -> str | None:
    validated = target.scores.validation_mae
    error = scores.model.mae
    if not validated or error < HARDER * validated:
        return None
    return (
        f"Its error is {error / validated:.1f} times that in validation, so the traffic may have changed. "
        "Run `stforecast update` with newer readings."
    )
