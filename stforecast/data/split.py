"""Which windows of a series train, which validate and which test."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stforecast.data.series import Series
from stforecast.data.windows import row_chunks
from stforecast.errors import InputError, NoReadings

Purge = Literal["auto"] | bool
PUBLISHED_SIZES = (12, 12)  # the window and the horizon of the published tables


@dataclass(frozen=True)
class Split:
    """The first row of each window, by part."""

    train: range
    val: range
    test: range
    span: int  # window + horizon

    @property
    def training_rows(self) -> slice:
        """Anything fitted sees only these rows."""
        return slice(self.train.start, self.train.stop + self.span - 1)

    def parts(self) -> dict[str, range]:
        return {"train": self.train, "val": self.val, "test": self.test}


def shares_targets(window: int, horizon: int, purge: Purge) -> bool:
    """Whether neighbouring parts have some targets in common, as in the published tables."""
    if purge == "auto":
        return (window, horizon) == PUBLISHED_SIZES
    return not purge and horizon > 1


def cut(steps: int, window: int, horizon: int, fractions: tuple[float, float], purge: Purge) -> Split:
    """Of n windows, the first round(f0 n) train, the last round(f1 n) test, and the rest validate.

    Windows less than a horizon apart share targets, so some are dropped at the borders. `auto` takes them
    all from training, since a long horizon would leave no validation. A purge takes them from the end of
    training and of validation. The test windows are the same either way.
    """
    count = max(steps - window - horizon + 1, 0)
    val_start = round(fractions[0] * count)
    test_start = count - round(fractions[1] * count)
    gap = horizon - 1
    if purge is False:
        train_stop, val = val_start, range(val_start, test_start)
    elif purge is True:
        train_stop, val = val_start - gap, range(val_start, test_start - gap)
    elif shares_targets(window, horizon, purge):
        train_stop, val = min(val_start, test_start - gap), range(val_start, test_start)
    else:
        train_stop, val = val_start - 2 * gap, range(val_start - gap, test_start - gap)
    return Split(range(train_stop), val, range(test_start, count), window + horizon)


def fewest_windows(horizon: int) -> int:
    """In a part. With fewer, its windows would all have nearly the same targets."""
    return math.ceil(horizon / 4)


def split_series(
    series: Series,
    window: int,
    horizon: int,
    fractions: tuple[float, float],
    purge: Purge = "auto",
    used: tuple[str, ...] = ("train", "val", "test"),
) -> Split:
    """`cut`, refusing a series that leaves a part too short, or a `used` part with no observed target."""
    steps = len(series.values)
    needed = _rows_needed(window, horizon, fractions, purge if "train" in used else False)
    if steps < needed:
        raise InputError(
            f"{series.source}: too short to split. It has {steps} rows, and a window of {window} with a "
            f"horizon of {horizon} needs {needed}. Give more rows, or lower --window and --horizon."
        )
    split = cut(steps, window, horizon, fractions, purge)
    for name in used:
        require_targets(series, split.parts()[name], window, horizon, name)
    return split


def _rows_needed(window: int, horizon: int, fractions: tuple[float, float], purge: Purge) -> int:
    least = fewest_windows(horizon) + 1  # one more, for the rounding
    gap = horizon - 1
    smallest_share = min(*fractions, 1 - sum(fractions))
    windows = (least + gap * (purge is True)) / smallest_share
    if purge == "auto":
        dropped = gap if shares_targets(window, horizon, purge) else 2 * gap
        windows = max(windows, (least + dropped) / fractions[0])
    return window + gap + math.ceil(windows - 1e-6)


def require_targets(series: Series, starts: range, window: int, horizon: int, part: str) -> None:
    first, stop = starts.start + window, starts.stop + window + horizon - 1
    targets = series.values[first:stop, :, : series.targets]
    empty = np.all([np.isnan(targets[rows]).all((0, 1)) for rows in row_chunks(targets)], 0)
    if empty.any():
        what = series.channels[empty.argmax()] if series.targets > 1 else "reading"
        times = series.timestamps()
        raise NoReadings(
            f"{series.source}: the {part} split, {times[first]} to {times[stop - 1]}, has no observed "
            f"{what}. Give a period with readings or, if they are all zeros, --zeros real."
        )
