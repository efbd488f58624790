"""Which of the readings that were sent are taken, and why each of the others is not."""

from typing import Any, NamedTuple

import numpy as np

from stforecast.data.health.limits import LARGEST
from stforecast.data.time.feed import CLOCK_ERROR
from stforecast.formatting import format_duration
from stforecast.io.spelling import shown
from stforecast.serving.bodies import Sent
from stforecast.serving.served import Served

OFF_STEP = 0.25  # of a step. A reading further from one is probably of another interval
PARTS = 360  # of a step, within which a run with --resample tells readings apart
LISTED = 100  # rejections in an answer


class Admitted(NamedTuple):
    """The arrays are `[reading]`."""

    steps: np.ndarray
    parts: np.ndarray
    sensors: np.ndarray
    channels: np.ndarray
    values: np.ndarray
    receipt: dict[str, Any]


def longest_leap(served: Served) -> int:
    """In steps. A reading further ahead of the feed than this is taken to be misdated."""
    return max(served.clock.steps_in(CLOCK_ERROR), served.window)


def admit(sent: Sent, served: Served, present: int | None, heard: np.ndarray, keep: int | None) -> Admitted:
    """The feed has reached the step `present`, and each sensor `heard`. The store holds `keep` steps."""
    clock, positions = served.clock, np.nan_to_num(sent.positions)
    sensors = np.array([served.find(name) for name in sent.names], int)[sent.sensors]
    averaged = served.config.data.resample is not None
    steps = np.floor(positions if averaged else positions + 0.5).astype(int)
    interval = format_duration(served.record.freq_seconds)
    reasons, failed = [""], np.zeros(len(steps), int)

    def reject(wrong: np.ndarray, reason: str) -> None:
        failed[wrong & (failed == 0)] = len(reasons)
        reasons.append(reason)

    reject(sensors < 0, "the run has no such sensor. `stforecast update` adds one.")
    reject(np.abs(sent.values) > LARGEST, "its value is not a finite number.")
    reject(
        np.isnan(sent.positions), f"the clocks of {clock.zone} skip or repeat its time. Give its UTC offset."
    )
    reject(positions > (latest := clock.latest()), "its time is in the future.")
    if not averaged:
        reject(np.abs(positions - steps) > OFF_STEP, f"its time falls between the run's steps of {interval}.")
    if not (failed.all() or sent.may_leap):
        anchor = int(np.quantile(steps[failed == 0], 0.5, method="lower")) if present is None else present
        end = _credible_end(np.union1d(steps[failed == 0], heard[heard > anchor]), served, anchor, latest)
        reject(
            steps > end,
            f"its time is far in the future of the feed, which is at {clock.spell(anchor)}. If the feed has "
            f"skipped ahead, send {served.window} steps in one request.",
        )
    if present is not None and keep is not None:
        age = format_duration(keep * served.record.freq_seconds)
        reject(steps < present - keep, f"it is older than the {age} that the store keeps.")

    wrong, taken = np.flatnonzero(failed), failed == 0
    rejected = sent.unreadable[:LISTED] + [
        (int(sent.rows[i]), f"sensor {shown(sent.names[sent.sensors[i]])}: {reasons[failed[i]]}")
        for i in wrong[:LISTED]
    ]
    receipt = {
        "accepted": int(taken.sum()),
        "rejected_count": len(sent.unreadable) + len(wrong),
        "rejected": [{"row": row, "reason": reason} for row, reason in sorted(rejected)[:LISTED]],
    }
    parts = np.round((positions - steps) * PARTS * averaged).astype(int)
    return Admitted(
        steps[taken], parts[taken], sensors[taken], sent.channels[taken], sent.values[taken], receipt
    )


def _credible_end(steps: np.ndarray, served: Served, present: int, latest: float) -> int:
    """The last step to believe. One wrong year must not carry the present off, and the store's age with it.

    Steps fall into stretches, with a long gap between each two. A stretch is believed if it holds the
    present, fills a window, or agrees with this machine's clock.
    """
    leap = longest_leap(served)
    distinct = np.union1d(steps, [present])
    stretches = np.split(distinct, np.flatnonzero(np.diff(distinct) > leap) + 1)
    return max(
        int(each[-1])
        for each in stretches
        if each[0] <= present or len(each) >= max(served.window, 2) or each[-1] >= latest - 2 * leap
    )
