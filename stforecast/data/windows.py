"""Windows over a series, and their split into training, validation and test."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stforecast.data.batch import Batch
from stforecast.data.history import history_rows
from stforecast.data.series import Series
from stforecast.errors import InputError, NoReadings

CHUNK_CELLS = 2**21
SCORING_CELLS = 50_000  # of window by sensor in a batch: small enough for the processor's cache
MOST_WINDOWS = 512
VALIDATION_CELLS = 6_000_000  # of window by sensor; more tell no more, and take minutes in every epoch
FEWEST_VALIDATED = 24  # windows; however many sensors a few moments have, they are not all hours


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


def cut(steps: int, window: int, horizon: int, fractions: tuple[float, float], purge: bool) -> Split:
    """Of n windows, the first round(f0 n) train, the last round(f1 n) test, and the rest validate.

    A purge drops windows from the end of the first two parts until no target belongs to two parts.
    """
    count = max(steps - window - horizon + 1, 0)
    train_end, test_start = round(fractions[0] * count), count - round(fractions[1] * count)
    gap = horizon - 1 if purge else 0
    return Split(
        range(train_end - gap), range(train_end, test_start - gap), range(test_start, count), window + horizon
    )


def validation_stride(windows: int, sensors: int) -> int:
    """Validation takes every so many windows: no factor of a day or a week, so that it meets all hours."""
    least = -(-windows * sensors // VALIDATION_CELLS)
    stride = next(each for each in itertools.count(least or 1) if math.gcd(each, 2 * 3 * 7) == 1)
    return stride if windows >= FEWEST_VALIDATED * stride else 1


def split_series(
    series: Series,
    window: int,
    horizon: int,
    fractions: tuple[float, float],
    purge: bool = False,
    used: tuple[str, ...] = ("train", "val", "test"),
) -> Split:
    """`cut`, refusing a series that leaves a part too short, or a `used` part with no observed target."""
    steps = len(series.values)
    # With fewer windows than steps ahead, a part's targets would nearly all be another part's too.
    least = -(-horizon // 4)
    shares = (*fractions, 1 - sum(fractions))
    needed = window + horizon - 1 + int(np.ceil((least + 1 + (horizon - 1) * purge) / min(shares) - 1e-6))
    if steps < needed:
        raise InputError(
            f"{series.source}: too short to split. It has {steps} rows, and a window of {window} with a "
            f"horizon of {horizon} needs {needed}. Give more rows, or lower --window and --horizon."
        )
    split = cut(steps, window, horizon, fractions, purge)
    for name in used:
        require_targets(series, split.parts()[name], window, horizon, name)
    return split


def require_targets(series: Series, starts: range, window: int, horizon: int, part: str) -> None:
    first, stop = starts.start + window, starts.stop + window + horizon - 1
    targets = series.values[first:stop, :, : series.targets]
    empty = np.all([np.isnan(targets[rows]).all((0, 1)) for rows in row_chunks(targets)], 0)
    if empty.any():
        what = series.channels[empty.argmax()] if series.targets > 1 else "reading"
        times = series.timestamps()
        remedy = "Use --zeros real if zeros are readings, or give" if series.zeros == "missing" else "Give"
        raise NoReadings(
            f"{series.source}: the {part} split, {times[first]} to {times[stop - 1]}, has no observed "
            f"{what}. {remedy} a period with readings."
        )


def row_chunks(values: np.ndarray) -> Iterator[slice]:
    """Slices of rows, small enough that work on one never amounts to a second copy of a series."""
    rows = max(CHUNK_CELLS // max(values[:1].size, 1), 1)
    return (slice(start, min(start + rows, len(values))) for start in range(0, len(values), rows))


def rows_heard(values: np.ndarray) -> np.ndarray:
    """`[time]` from `[time, sensor]`: whether any sensor has a reading."""
    return np.concatenate([~np.isnan(values[rows]).all(1) for rows in row_chunks(values)])


@dataclass(frozen=True, eq=False)
class Windows:
    """Every window of a series, by its first row. Indexing gathers a batch."""

    series: Series
    window: int
    horizon: int
    lags: tuple[int, ...] = ()  # rows back to each earlier day of the history
    known: np.ndarray | None = None  # [time, sensor or 1, feature]; it may go on after the series
    dated: bool = False

    @cached_property
    def calendar(self) -> np.ndarray:
        return self.series.calendar()

    @cached_property
    def dates(self) -> np.ndarray:
        return self.series.dates()

    def __len__(self) -> int:
        return len(self.series.values) - self.window - self.horizon + 1

    def __getitem__(self, starts: np.ndarray) -> Batch[np.ndarray]:
        targets = self.series.values[self.target_rows(starts), :, : self.series.targets]
        return self.inputs(starts)._replace(targets=targets)

    def spread_over(self, starts: range, count: int) -> Batch[np.ndarray]:
        """At most `count` of these windows, evenly spaced."""
        return self[np.linspace(starts[0], starts[-1], min(count, len(starts))).astype(int)]

    def target_rows(self, starts: np.ndarray) -> np.ndarray:
        return starts[:, None] + self.window + np.arange(self.horizon)

    def inputs(self, starts: np.ndarray) -> Batch[np.ndarray]:
        """What is at hand when each window ends. It reads no later row of the series."""
        span = starts[:, None] + np.arange(self.window + self.horizon)
        rows = span[:, : self.window]
        return Batch.of(
            self.series.values[rows],
            self.calendar[rows],
            date=self.dates[rows] if self.dated else None,
            history=self._history(starts) if self.lags else None,
            known=None if self.known is None else self.known[span],
        )

    def _history(self, starts: np.ndarray) -> np.ndarray:
        offsets, spanned = history_rows(self.lags, self.window, self.horizon)
        rows = starts[:, None, None] + offsets
        unknown = (rows < 0) | ~spanned
        history = self.series.values[np.where(unknown, 0, rows), :, : self.series.targets]
        history[unknown] = np.nan
        return history

    def in_order(self, starts: range) -> list[np.ndarray]:
        """`starts` in batches of a size that suits scoring."""
        steps = self.window + self.horizon * bool(self.lags)
        size = min(max(SCORING_CELLS // (steps * len(self.series.sensors)), 1), MOST_WINDOWS)
        return [np.array(starts[first : first + size]) for first in range(0, len(starts), size)]
