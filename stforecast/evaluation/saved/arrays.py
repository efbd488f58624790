"""Forecasts saved as `.npz`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from stforecast.data.batch import MEDIAN
from stforecast.errors import InputError
from stforecast.evaluation.saved.parts import FLATTER, Saved, Tracks, quantile_levels, unused_note
from stforecast.io.arrays import NamedArrays, check_layout, read_npz
from stforecast.io.file import FileOptions, OpenFile, refusing_damage
from stforecast.io.limits import MOST_STEPS, check_sensors

SAVE = "Save it with numpy.savez(FILE, prediction=..., target=...), each [window, step, sensor]."
NAMES = ("prediction", "target", "lower", "upper", "p_below")


def read_arrays(path: Path) -> Saved:
    """The arrays' headers are checked before any is loaded."""
    try:
        stream = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of an .npz file.") from None
    with stream, refusing_damage(str(path)):
        arrays = read_npz(OpenFile(str(path), stream, path.stat().st_size, FileOptions(), ExitStack()))
        if not isinstance(arrays, NamedArrays):
            raise InputError(f"{path}: it holds a sparse matrix. {SAVE}")
        layouts, levels = arrays.layouts, quantile_levels(str(path), arrays.layouts)
        for name in ["target"] if MEDIAN in levels.values() else NAMES[:2]:
            if name not in layouts:
                held = ", ".join(list(layouts)[:10]) or "nothing"
                raise InputError(f"{path}: it has no array '{name}'; it holds {held}. {SAVE}")
        names = [name for name in (*NAMES, *levels, "last") if name in layouts]
        for name in names:
            check_layout(str(path), layouts[name])
            if (dtype := layouts[name][1]).kind not in "iuf":
                raise InputError(f"{path}: '{name}' holds {dtype.name}, not real numbers. {SAVE}")
            if name != "last":
                shape = _common_shape(path, name, layouts[name][0], layouts["target"][0])
        windows, steps, sensors = shape
        if "last" in names and layouts["last"][0] not in ((windows, sensors), (windows, 1, sensors)):
            raise InputError(f"{path}: 'last' is {layouts['last'][0]}. Save it as [window, sensor].")
        parts = {name: arrays.load(name).reshape(windows, -1, sensors) for name in names}
    _refuse_not_finite(path, parts)
    saved = Saved.of(str(path), parts, [f"{windows:,} windows", f"{steps:,} steps", f"{sensors:,} sensors"])
    notes = saved.notes + unused_note([name for name in layouts if name not in names])
    return replace(saved, windowed=True, notes=notes, tracks=_tracks(saved.target))


def _tracks(target: np.ndarray) -> Tracks:
    windows, steps, sensors = target.shape
    columns = np.arange(sensors)[None, None]
    if _slides(target):
        values = np.concatenate([target[:, 0], target[-1, 1:]])
        return Tracks(
            values, np.add.outer(range(windows), range(steps))[..., None], columns, consecutive=True
        )
    rows = np.arange(windows * steps).reshape(windows, steps, 1)
    return Tracks(target.reshape(-1, sensors), rows, columns, consecutive=steps == 1)


def _slides(target: np.ndarray) -> bool:
    """Whether each window starts one step after the one before."""
    return min(target.shape[:2]) >= 2 and np.array_equal(target[1:, 0], target[:-1, 1], equal_nan=True)


def last_from_windows(target: np.ndarray, missing: np.ndarray) -> np.ndarray | None:
    """Where each window starts one step after the one before, the targets hold the last readings too.

    `missing` marks the targets of the first step that are no readings.
    """
    if not _slides(target):
        return None
    return pd.DataFrame(np.where(missing, np.nan, target[:, 0])).ffill().shift().to_numpy()[:, None]


def _common_shape(path: Path, name: str, given: tuple[int, ...], target: tuple[int, ...]) -> tuple[int, ...]:
    """Many models keep a last axis of one channel, which is dropped."""
    shape, other = (each[:3] if each[3:] == (1,) else each for each in (given, target))
    if shape != other:
        raise InputError(
            f"{path}: the shapes differ: '{name}' is {given} and 'target' is {target}. "
            "Save both as [window, step, sensor]."
        )
    if len(shape) != 3 or 0 in shape:
        raise InputError(
            f"{path}: its arrays have the shape {target}, not three axes with cells in them. {SAVE}"
        )
    if shape[1] > MOST_STEPS:
        raise InputError(f"{path}: {shape[1]:,} steps ahead, and the limit is {MOST_STEPS:,}. {SAVE}")
    check_sensors(str(path), shape[2])
    return shape


def _refuse_not_finite(path: Path, parts: dict[str, np.ndarray]) -> None:
    for name, values in parts.items():
        what, remedy = f"infinite {'targets' if name == 'target' else 'readings'}", "Make a missing one NaN."
        if forecasts := name not in ("target", "last"):
            what, remedy = "forecasts that are not finite (NaN or infinite)", FLATTER
        bad = ~np.isfinite(values) if forecasts else np.isinf(values)
        if bad.any():
            first = ", ".join(map(str, np.unravel_index(bad.argmax(), bad.shape)))
            raise InputError(
                f"{path}: '{name}' holds {what}: {bad.sum():,}, the first at [{first}]. {remedy}"
            )
