"""Scoring predictions that any program saved as `.npz`."""

import math
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from stforecast.data.windows import row_chunks
from stforecast.errors import InputError
from stforecast.evaluation.metrics import Errors, Scores
from stforecast.io.limits import MOST_STEPS, check_memory, check_sensors, check_unpacked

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
            blank, exact, near = (
                blank + np.isnan(targets).sum(),
                exact + (targets == 0).sum(),
                near + zero.sum(),
            )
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
        with zipfile.ZipFile(path) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            if lacking := [name for name in ARRAYS if name not in members]:
                held = ", ".join(list(members)[:10]) or "nothing"
                raise InputError(f"{path}: it has no array '{lacking[0]}'; it holds {held}. {SAVE}")
            unpacked = sum(members[name].file_size for name in ARRAYS)
            check_unpacked(str(path), path.stat().st_size, unpacked)
            shape = _common_shape(path, *(_shape(path, archive, members[name]) for name in ARRAYS))
            check_memory(unpacked, f"{path}: its arrays", "Score fewer windows at a time.")
            prediction, target = (
                npy.read_array(archive.open(members[name]), allow_pickle=False).reshape(shape)
                for name in ARRAYS
            )
            return prediction, target, [name for name in members if name not in ARRAYS]
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib and NumPy each have their own for damaged bytes
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"{path}: {error.strerror}. Give the path of an .npz file.") from None
        cause = " ".join(str(error).split())[:120] or type(error).__name__
        raise InputError(f"{path}: it is cut off, damaged, or no .npz file ({cause}). {SAVE}") from None


def _shape(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> tuple[int, ...]:
    with archive.open(member) as file:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        )
        shape, _, dtype = read_header(file)
    name = member.filename.removesuffix(".npy")
    if dtype.hasobject:
        raise InputError(f"{path}: '{name}' holds Python objects, and loading those could run code. {SAVE}")
    if dtype.kind not in "iuf":
        raise InputError(f"{path}: '{name}' holds {dtype.name}, not real numbers. {SAVE}")
    if math.prod(shape) * dtype.itemsize > member.file_size:
        raise ValueError(f"'{name}' is too short for its shape, {shape}")
    return shape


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
