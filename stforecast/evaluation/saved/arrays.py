"""Forecasts saved as arrays: in an `.npz`, such as LibCity's, or in memory."""

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stforecast.data.batch import MEDIAN
from stforecast.errors import InputError
from stforecast.evaluation.saved.parts import (
    FLATTER,
    ONE_STEP,
    READINGS,
    Saved,
    Subject,
    Tracks,
    quantile_levels,
    source_name,
    stated_zeros,
    unused_note,
)
from stforecast.io.arrays import Layout, NamedArrays, check_layout, read_npz
from stforecast.io.file import FileOptions, OpenFile, refusing_damage
from stforecast.io.limits import MOST_STEPS, check_sensors

SAVE = "Save it with numpy.savez(FILE, prediction=..., target=...), each [window, step, sensor]."
NAMES = ("prediction", "target", "lower", "upper", "p_below")
LIBCITY_TARGET = "truth"
LABELS = ("timestamp", "sensor", "channel", "zeros")  # as `evaluate --out` writes them


def read_arrays(path: Path) -> dict[Subject, Saved]:
    try:
        stream = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of an .npz file.") from None
    with stream, refusing_damage(str(path)):
        arrays = read_npz(OpenFile(str(path), stream, path.stat().st_size, FileOptions(), ExitStack()))
        if not isinstance(arrays, NamedArrays):
            raise InputError(f"{path}: it holds a sparse matrix. {SAVE}")
        return _by_channel(str(path), arrays.layouts, arrays.load)


def arrays_in_memory(given: Mapping[str, Any]) -> dict[Subject, Saved]:
    arrays = {str(name): np.asarray(values) for name, values in given.items()}
    layouts = {name: (values.shape, values.dtype) for name, values in arrays.items()}
    return _by_channel(source_name(given), layouts, arrays.__getitem__)


def _by_channel(
    source: str, layouts: Mapping[str, Layout], load: Callable[[str], Any]
) -> dict[Subject, Saved]:
    """The arrays' headers are checked before any is loaded."""
    stored = _stored_names(source, layouts)
    for name, key in stored.items():
        check_layout(source, layouts[key])
        shape, dtype = layouts[key]
        if dtype.kind not in "iuf":
            raise InputError(f"{source}: '{key}' holds {dtype.name}, not real numbers. {SAVE}")
        if name not in ONE_STEP:
            windows, steps, sensors, channels = _common_shape(
                source, key, shape, layouts[stored["target"]][0]
            )
    for name in stored.keys() & ONE_STEP:
        shape = layouts[name][0]
        if [size for size in shape if size > 1] != [
            size for size in (windows, sensors, channels) if size > 1
        ]:
            raise InputError(f"{source}: '{name}' is {shape}. Save it as [window, sensor].")
    parts = {name: load(key).reshape(windows, -1, sensors, channels) for name, key in stored.items()}
    _refuse_not_finite(source, parts)
    labels = {
        name: [str(each) for each in load(name).ravel()]
        for name in ("channel", "zeros")
        if name in layouts and math.prod(layouts[name][0]) == channels
    }
    names = labels.get("channel", [str(place) for place in range(channels)] if channels > 1 else [""])
    if len({*names}) < channels:
        raise InputError(f"{source}: two channels have the same name. Give each its own.")
    extent = [f"{windows:,} windows", f"{steps:,} steps", f"{sensors:,} sensors"]
    unused = unused_note([name for name in layouts if name not in (*stored.values(), *LABELS)])
    found = {}
    for place, channel in enumerate(names):
        own = {name: values[..., place] for name, values in parts.items()}
        saved = Saved.of(source, own, layouts, extent)
        found[Subject(channel=channel)] = replace(
            saved,
            windowed=True,
            notes=saved.notes + unused,
            tracks=_tracks(saved.target),
            zeros=stated_zeros(source, [labels["zeros"][place]]) if "zeros" in labels else None,
        )
    return found


def _stored_names(source: str, layouts: Mapping[str, Layout]) -> dict[str, str]:
    """By our name of each array that is scored, the file's."""
    levels = quantile_levels(source, layouts)
    stored = {name: name for name in (*NAMES, *levels, *ONE_STEP) if name in layouts}
    if LIBCITY_TARGET in layouts:
        stored.setdefault("target", LIBCITY_TARGET)
    for name in ["target"] if MEDIAN in levels.values() else NAMES[:2]:
        if name not in stored:
            held = ", ".join(list(layouts)[:10]) or "nothing"
            raise InputError(f"{source}: it has no array '{name}'; it holds {held}. {SAVE}")
    return stored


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


def _common_shape(source: str, name: str, given: tuple[int, ...], target: tuple[int, ...]) -> tuple[int, ...]:
    """With a fourth axis, of channels, which an only channel need not have."""
    shape, other = ((*each, 1) if len(each) == 3 else each for each in (given, target))
    if shape != other:
        raise InputError(
            f"{source}: the shapes differ: '{name}' is {given} and 'target' is {target}. "
            "Save both as [window, step, sensor]."
        )
    if len(shape) != 4 or 0 in shape:
        raise InputError(
            f"{source}: its arrays have the shape {target}, not three axes with cells in them. {SAVE}"
        )
    if shape[1] > MOST_STEPS:
        raise InputError(f"{source}: {shape[1]:,} steps ahead, and the limit is {MOST_STEPS:,}. {SAVE}")
    check_sensors(source, shape[2])
    return shape


def _refuse_not_finite(source: str, parts: dict[str, np.ndarray]) -> None:
    for name, values in parts.items():
        what, remedy = f"infinite {'targets' if name == 'target' else 'readings'}", "Make a missing one NaN."
        if forecasts := name not in READINGS:
            what, remedy = "forecasts that are not finite (NaN or infinite)", FLATTER
        bad = ~np.isfinite(values) if forecasts else np.isinf(values)
        if bad.any():
            place = np.unravel_index(bad.argmax(), bad.shape)
            first = ", ".join(map(str, place if bad.shape[3] > 1 else place[:3]))
            raise InputError(
                f"{source}: '{name}' holds {what}: {bad.sum():,}, the first at [{first}]. {remedy}"
            )
