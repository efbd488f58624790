"""The present of a store of format 1, which kept its readings and nothing of how they had come."""

import numpy as np

from stforecast.serving.clock import Clock
from stforecast.serving.news import STANDING, News
from stforecast.serving.present import Timekeeper
from stforecast.serving.store import Store


def recall_present(time: Timekeeper, store: Store, places: np.ndarray, clock: Clock, piece: int) -> None:
    """Tells `time` of the readings in their order, `piece` steps at once. Each gap becomes a leap."""
    moment = clock.moment()
    if (received := store.get("received")) is not None:
        moment = moment._replace(now=received / clock.seconds(1))

    def tell(steps: range) -> None:
        rows = store.read("readings", steps, places)
        row, sensor = np.nonzero(~np.isnan(rows.values).all(2))
        time.hear(News(rows.steps[row], sensor, np.zeros(len(row), bool)), moment)

    for steps in store.pieces("readings", store.span(), piece):
        tell(steps)
    time.trail = time.trail[-1:]
    time.leaps = [leap for leap in time.leaps if leap.left is None or leap.gap]
    for leap in time.leaps:  # each present that was moved on from has left a forecast
        ((issued,),) = store.run("SELECT count(DISTINCT step) FROM forecasts WHERE step >= ?", leap.landed)
        leap.moves = max(issued, 1)

    # Rows are numbered as they are written. If the last ones end where a leap left, the feed went on there.
    latest = [
        step for (step,) in store.run("SELECT step FROM readings ORDER BY rowid DESC LIMIT ?", STANDING)
    ]
    for leap in time.leaps:
        if leap.left == latest[0] and leap.steps <= STANDING:
            went_on = sorted({step for step in latest[: leap.moves] if 0 <= leap.left - step < leap.moves})
            leap.left = went_on[0] - 1
            for step in went_on:
                tell(range(step, step + 1))
            break
