"""Work on a whole series that may lie in the cache. What comes of it is kept there too, for all processes."""

import hashlib
from collections.abc import Callable, Iterator

import numpy as np

from stforecast.data.windows import row_chunks
from stforecast.io.cache import View
from stforecast.progress import tracked

BAND_CELLS = 2**26  # the rows lie one after the other, so each band of sensors is a pass over the file


def changed(values: np.ndarray, change: Callable[[np.ndarray], np.ndarray], recipe: object) -> np.ndarray:
    """`change(values)`, for a change that takes each row by itself. The `recipe` says all that it does."""
    if (view := View.of(values)) is None:
        return change(values)
    shape = len(values), *change(values[:1]).shape[1:]
    return _kept(view, values, shape, lambda rows: change(values[rows]), recipe)


def edited(values: np.ndarray, edit: Callable[[np.ndarray, int], None], recipe: object) -> np.ndarray:
    """A copy on which `edit(block, its first row)` has worked. The `recipe` says all that it does."""

    def block(rows: slice) -> np.ndarray:
        copy = np.array(values[rows])
        edit(copy, rows.start)
        return copy

    if (view := View.of(values)) is None:
        return block(slice(0, None))
    return _kept(view, values, values.shape, block, recipe)


def _kept(
    view: View,
    values: np.ndarray,
    shape: tuple[int, ...],
    block: Callable[[slice], np.ndarray],
    recipe: object,
) -> np.ndarray:
    def save(name: str) -> None:
        blocks = map(block, tracked([*row_chunks(values)], "writing the cache"))
        view.entry.save(name, shape, values.dtype, blocks)

    return view.entry.derived("changed", (view.recipe, recipe), save)


def preceded_by(earlier: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The rows of `earlier`, then those of `values`."""
    if (view := View.of(values)) is None:
        return np.concatenate([earlier, values])
    shape = len(earlier) + len(values), *values.shape[1:]
    blocks = [earlier, *(values[rows] for rows in row_chunks(values))]

    def save(name: str) -> None:
        view.entry.save(name, shape, values.dtype, blocks)

    return view.entry.derived("changed", (view.recipe, hashlib.sha256(earlier.data).hexdigest()), save)


def remembered(values: np.ndarray, find: Callable[[], np.ndarray], recipe: object) -> np.ndarray:
    """`find()`, which takes long, and follows from the `values` and the `recipe`."""
    if (view := View.of(values)) is None:
        return find()

    def save(name: str) -> None:
        view.entry.save(name, (found := find()).shape, found.dtype, [found])

    return np.array(view.entry.derived("found", (view.recipe, recipe), save))


def by_sensor(values: np.ndarray, sensors: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """`[time, sensor]` as `[sensor, time]`, a few sensors at a time: all of them, or these."""
    count, width = values.shape[1] if sensors is None else len(sensors), max(BAND_CELLS // len(values), 1)
    band = np.empty((min(width, count), len(values)), values.dtype)
    for first in range(0, count, width):
        columns = slice(first, first + width) if sensors is None else sensors[first : first + width]
        filled = band[: count - first]
        for start in range(0, len(values), 256):  # tiles that fit the processor's cache
            filled[:, start : start + 256] = values[start : start + 256, columns].T
        yield from (filled[some].copy() for some in row_chunks(filled))


def with_sensors_at(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`values[:, places]`, with NaN for the place -1."""

    def change(rows: np.ndarray) -> np.ndarray:
        chosen = rows[:, places]
        chosen[:, places < 0] = np.nan
        return chosen

    same = np.array_equal(places, np.arange(values.shape[1]))
    return values if same else changed(values, change, places.tolist())
