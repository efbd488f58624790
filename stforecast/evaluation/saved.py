"""Scoring predictions that any program saved as `.npz`."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stforecast.data.windows import row_chunks
from stforecast.errors import InputError
from stforecast.evaluation.metrics import Errors, Scores
from stforecast.io.arrays import NamedArrays, check_layout, read_npz
from stforecast.io.file import FileOptions, OpenFile, refusing_damage
from stforecast.io.limits import MOST_STEPS, check_sensors

ARRAYS = ("prediction", "target")
SAVE = "Save it with numpy.savez(FILE, prediction=..., target=...), each [window, step, sensor]."
# A zero that was scaled and unscaled in float32 comes back within about 2e-7 of the mean.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Scored:
    source: str
    shape: tuple[int, ...]  # windows, steps, sensors
    zeros: str
    scores: Scores
    notes: list[str]  # what was done with the targets


def score_saved(path: Path, zeros: str = "missing") -> Scored:
    """A target that is NaN is missing, and so is a zero unless `zeros` is "real"."""
    prediction, target, others = _read(path)
    _refuse_not_finite(path, prediction, target)
    size = sum(float(np.nansum(np.abs(target[rows], dtype=np.float64))) for rows in row_chunks(target))
    nothing = ROUNDING * size / target.size
    errors, blank, exact, near = Errors(target.shape[1]), 0, 0, 0
    with np.errstate(over="ignore"):
        for rows in row_chunks(target):
            targets = target[rows].astype(np.float64)
            zero = np.abs(targets) <= nothing
            blank += np.isnan(targets).sum()
            exact += (targets == 0).sum()
            near += zero.sum()
            targets[zero] = np.nan if zeros == "missing" else 0
            errors.add(prediction[rows], targets)
    if not (np.isfinite(errors.totals).all() and math.isfinite(size)):
        raise InputError(
            f"{path}: its values are too large to square and sum. Save them in the data's units."
        )

    if blank + (near if zeros == "missing" else 0) == target.size:
        remedy = "If the zeros are readings, add --zeros real." if near else SAVE
        raise InputError(f"{path}: every target is missing, so there is nothing to score. {remedy}")

    notes = [
        f"Took {near:,} zero targets as missing; --zeros real scores them."
        if zeros == "missing"
        else f"Took {near:,} zero targets as readings; MAPE leaves them out."
    ]
    if near > exact:
        notes.append(f"Of those, {near - exact:,} are within {nothing:.1g} of zero, as unscaling leaves one.")
    if blank:
        notes.append(f"Took {blank:,} NaN targets as missing.")
    if others:
        notes.append(f"Did not use: {', '.join(others[:10])}. To mask a target, make it NaN.")
    return Scored(str(path), target.shape, zeros, errors.scores(), notes)


def _read(path: Path) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The two arrays and the names of any others. Their headers are checked before either is loaded."""
    try:
        stream = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of an .npz file.") from None
    with stream, refusing_damage(str(path)):
        arrays = read_npz(OpenFile(str(path), stream, path.stat().st_size, FileOptions(), ExitStack()))
        if not isinstance(arrays, NamedArrays):
            raise InputError(f"{path}: it holds a sparse matrix. {SAVE}")
        for name in ARRAYS:
            if name not in arrays.layouts:
                held = ", ".join(list(arrays.layouts)[:10]) or "nothing"
                raise InputError(f"{path}: it has no array '{name}'; it holds {held}. {SAVE}")
            check_layout(str(path), arrays.layouts[name])
            if (dtype := arrays.layouts[name][1]).kind not in "iuf":
                raise InputError(f"{path}: '{name}' holds {dtype.name}, not real numbers. {SAVE}")
        shape = _common_shape(path, *(arrays.layouts[name][0] for name in ARRAYS))
        prediction, target = (arrays.load(name).reshape(shape) for name in ARRAYS)
    return prediction, target, [name for name in arrays.layouts if name not in ARRAYS]


def _common_shape(path: Path, prediction: tuple[int, ...], target: tuple[int, ...]) -> tuple[int, ...]:
    """Many models keep a last axis of one channel, which is dropped."""
    shape, other = (each[:3] if each[3:] == (1,) else each for each in (prediction, target))
    if shape != other:
        raise InputError(
            f"{path}: the shapes differ: 'prediction' is {prediction} and 'target' is {target}. "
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


def _refuse_not_finite(path: Path, prediction: np.ndarray, target: np.ndarray) -> None:
    checks = (
        (prediction, lambda values: ~np.isfinite(values), "forecasts that are not finite (NaN or infinite)",
         "Mend the model: leaving them out would flatter it."),
        (target, np.isinf, "infinite targets", "Make a missing target NaN."),
    )  # fmt: skip
    for values, is_bad, what, remedy in checks:
        bad = np.concatenate([is_bad(values[rows]).sum((1, 2)) for rows in row_chunks(values)])
        if bad.any():
            window = int(np.flatnonzero(bad)[0])
            step, sensor = np.argwhere(is_bad(values[window]))[0]
            raise InputError(
                f"{path}: it holds {what}: {bad.sum():,}, the first at [{window}, {step}, {sensor}]. {remedy}"
            )
