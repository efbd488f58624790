"""What saved forecasts consist of, whatever their file."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from stforecast.data.batch import LEVEL, LOWER, MEDIAN, UPPER
from stforecast.data.series import ZeroRule
from stforecast.errors import InputError
from stforecast.io.spelling import find_name, listed

QUANTILE = re.compile(r"(?:q|quantile)?[ _]?(0?\.\d*[1-9]\d*)|q(\d*(?:\.\d+)?e-\d+)", re.IGNORECASE)
FLATTER = "Mend the model: leaving them out would flatter it."
ONE_STEP = ("last", "jam_below")  # the same at every step, so as arrays they are [window, sensor]
READINGS = ("target", *ONE_STEP)  # these may be missing, as forecasts may not
OUR_MARKS = {"last", "zeros"}  # a file with both is taken for one of `evaluate --out`


class Subject(NamedTuple):
    """Whose forecasts they are, and of what. Each is "" where the file does not say."""

    model: str = ""
    channel: str = ""


class Tracks(NamedTuple):
    """Each sensor's targets in order, and where each cell of the saved arrays lies among them."""

    values: np.ndarray  # [row, sensor]
    rows: np.ndarray  # these two broadcast to [window, step, sensor]
    columns: np.ndarray
    consecutive: bool  # each row is one step after the row before
    times: pd.DatetimeIndex | None = None


@dataclass(frozen=True, eq=False)
class Saved:
    """Of one target. Each array is `[window, step, sensor]`."""

    prediction: np.ndarray
    target: np.ndarray  # NaN where missing
    quantiles: dict[float, np.ndarray]  # by level
    extent: list[str]  # how much there is, in words
    last: np.ndarray | None = None  # the last reading before each forecast
    p_below: np.ndarray | None = None
    jam_below: np.ndarray | None = None  # the speed under which each sensor is jammed
    is_ours: bool = False  # so nothing is assumed of its bounds and its median
    padding: int = 0  # NaN targets that only fill out the arrays
    notes: list[str] = field(default_factory=list)
    windowed: bool = False  # the arrays' windows and sensors are the file's own, in its order
    freq: pd.Timedelta | None = None
    # Where the targets' zeros have been judged already: they are from readings, or the file gives the rule.
    zeros: ZeroRule | None = None
    tracks: Tracks | None = None

    @classmethod
    def of(
        cls,
        source: str,
        parts: dict[str, np.ndarray],
        names: Iterable[str],
        extent: list[str],
        padding: int = 0,
    ) -> "Saved":
        """`parts` are named as the fields are, or `lower` and `upper`, or as quantiles.

        `names` are those of all the file's arrays or columns.
        """
        is_ours = OUR_MARKS.issubset(names)
        quantiles = {level: parts[name] for name, level in quantile_levels(source, parts).items()}
        notes = []
        if ("lower" in parts) != ("upper" in parts):
            raise InputError(f"{source}: it has only one of lower and upper. Save both, or neither.")
        if "lower" in parts and not is_ours:
            notes.append(
                f"Took lower and upper to bound {LEVEL:.0%}. Name other bounds by level, as q0.1 and q0.9."
            )
        if "lower" in parts:
            for name, level in ("lower", LOWER), ("upper", UPPER):
                bound = quantiles.setdefault(level, parts[name])
                if bound is not parts[name] and not np.allclose(bound, parts[name], rtol=1e-4, atol=0):
                    raise InputError(
                        f"{source}: {name} differs from q{level}, which it stands for. Remove one."
                    )
        prediction = parts["prediction"] if "prediction" in parts else quantiles[MEDIAN]
        if is_ours and quantiles:
            quantiles.setdefault(MEDIAN, prediction)
        jam_below = parts.get("jam_below")
        return cls(
            prediction,
            parts["target"],
            dict(sorted(quantiles.items())),
            extent,
            last=parts.get("last"),
            p_below=parts.get("p_below"),
            jam_below=None if jam_below is None or np.isnan(jam_below).all() else jam_below,
            is_ours=is_ours,
            padding=padding,
            notes=notes,
        )


def source_name(predictions: Any) -> str:
    if isinstance(predictions, str | Path):
        return str(predictions)
    return "the arrays" if isinstance(predictions, Mapping) else "the DataFrame"


def chosen_channel(source: str, names: list[str], channel: str) -> str:
    """The one of `names` that `--channel` means."""
    if not names:
        raise InputError(f"{source}: it names no channel. Leave out --channel.")
    place = find_name(names, channel)
    if place is None:
        raise InputError(f"--channel {channel}: {source} has no such channel. It has {listed(names)}.")
    return names[place]


def stated_zeros(source: str, texts: Iterable[str]) -> ZeroRule:
    """The rule that a file's `zeros` gives for one channel."""
    stated = {*texts}
    for rule in get_args(ZeroRule):
        if stated == {rule}:
            return rule
    raise InputError(
        f"{source}: `zeros` must be `real` or `missing` throughout a channel. Mend or remove it."
    )


def quantile_levels(source: str, names: Iterable[str]) -> dict[str, float]:
    """Those of the `names` that are written like q0.1 or 0.1."""
    levels = {name: float(found[1] or found[2]) for name in names if (found := QUANTILE.fullmatch(name))}
    if len({*levels.values()}) < len(levels):
        raise InputError(f"{source}: two of {', '.join(levels)} are the same quantile. Remove one.")
    return {name: level for name, level in levels.items() if 0 < level < 1}


def unused_note(names: list[str]) -> list[str]:
    return [f"Did not use: {', '.join(names[:10])}. To mask a target, make it NaN."] if names else []
