"""Saved forecasts, scored by the same code as a run's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stforecast.data.batch import LEVEL, MEDIAN, QuantileForecast
from stforecast.data.options import ReadOptions
from stforecast.data.quantities import measure_of_unit
from stforecast.data.series import ZeroRule
from stforecast.data.windows import row_chunks
from stforecast.errors import InputError
from stforecast.evaluation.distribution import chance_below
from stforecast.evaluation.metrics import Errors
from stforecast.evaluation.odds import CRPS_FROM, IntervalTotals, Jams, traffic_regimes
from stforecast.evaluation.saved.arrays import SAVE, arrays_in_memory, last_from_windows, read_arrays
from stforecast.evaluation.saved.parts import Saved, Subject, chosen_channel, source_name
from stforecast.evaluation.saved.tables import read_tables
from stforecast.evaluation.saved.zeros import judge_zeros
from stforecast.evaluation.scores import ForecasterScores
from stforecast.formatting import split_units
from stforecast.io.spelling import counted, listed
from stforecast.io.table import as_pandas

# A zero that was scaled and unscaled in float32 comes back within about 2e-7 of the mean.
ROUNDING = 1e-6
SCORED_AT_ONCE = 2**15  # forecasts; with their quantiles, so many stay in the processor's cache


@dataclass(frozen=True)
class Scored:
    """Of one target."""

    extent: list[str]
    freq: pd.Timedelta | None
    zeros: ZeroRule
    scores: ForecasterScores
    notes: list[str]  # what was assumed
    unit: str | None = None


def score_saved(
    predictions: Any,
    data: Any = None,
    options: ReadOptions = ReadOptions(),  # noqa: B008 - frozen
    below: float | None = None,
    channel: str | None = None,
    unit: str | None = None,
) -> dict[Subject, Scored]:
    """`predictions` are a path, a DataFrame or a mapping of arrays. A reading under `below` is a jam."""
    source = source_name(predictions)
    found = _read(predictions, data, options, channel, unit)
    channels = list(dict.fromkeys(subject.channel for subject in found))
    if below is not None and not math.isfinite(below):
        raise InputError(f"--below: {below} is not a speed. Write one such as 35.")
    if below is not None and len(channels) > 1:
        raise InputError(
            f"{source}: it forecasts {listed(channels)}. Say which --below is for, with --channel."
        )
    units = dict(zip(channels, split_units(unit, len(channels)) or (), strict=False))
    scored = {}
    for subject, saved in found.items():
        which = [f"{field} {name}" for field, name in subject._asdict().items() if name]
        own_unit = units.get(subject.channel)
        measure = measure_of_unit(own_unit or "") or subject.channel
        own = _score(", ".join([source, *which]), measure, saved, options, below)
        scored[subject] = replace(own, unit=own_unit)
    return scored


def _read(
    predictions: Any, data: Any, options: ReadOptions, channel: str | None, unit: str | None
) -> dict[Subject, Saved]:
    source, predictions = source_name(predictions), as_pandas(predictions)
    if isinstance(predictions, pd.DataFrame):
        return read_tables(predictions, data, options, channel, unit)
    if not isinstance(predictions, str | Path | Mapping):
        raise InputError(
            f"cannot score a {type(predictions).__name__}. Give a path, a DataFrame, or arrays by name: "
            "{'prediction': ..., 'target': ...}."
        )
    if not isinstance(predictions, Mapping) and Path(predictions).suffix.lower() != ".npz":
        return read_tables(Path(predictions), data, options, channel, unit)
    if data is not None:
        raise InputError(f"{source}: a set of arrays holds its own targets. Leave out --data.")
    found = (
        arrays_in_memory(predictions) if isinstance(predictions, Mapping) else read_arrays(Path(predictions))
    )
    if channel is None:
        return found
    chosen = Subject(
        channel=chosen_channel(source, [each.channel for each in found if each.channel], channel)
    )
    return {chosen: found[chosen]}


def _score(source: str, channel: str, saved: Saved, options: ReadOptions, below: float | None) -> Scored:
    """A target that is NaN is missing, and a zero may be."""
    target, count = saved.target, saved.target.size - saved.padding
    with np.errstate(over="ignore", invalid="ignore"):
        size = sum(float(np.nansum(np.abs(target[rows], dtype=np.float64))) for rows in row_chunks(target))
        nothing = ROUNDING * size / count
        zeros, dead, notes_on_zeros = judge_zeros(saved, channel, nothing, options)
        errors = Errors(target.shape[1])
        odds = _OddsScorer.of(source, saved, below, nothing if zeros == "missing" else -1)
        blank, exact, near, in_runs = -saved.padding, 0, 0, 0
        for rows in row_chunks(target, SCORED_AT_ONCE):
            targets = target[rows].astype(np.float64)
            zero = np.abs(targets) <= nothing
            blank += np.isnan(targets).sum()
            exact += (targets == 0).sum()
            near += zero.sum()
            targets[zero] = np.nan if zeros == "missing" else 0
            if dead is not None and saved.tracks is not None:
                places = np.broadcast_arrays(saved.tracks.rows, saved.tracks.columns)
                left_out = zero & dead[places[0][rows], places[1][rows]]
                targets[left_out] = np.nan
                in_runs += left_out.sum()
            errors.add(saved.prediction[rows], targets)
            if odds:
                odds.add(rows, targets)
    totals = [errors.totals, size, *(odds.intervals.totals.values() if odds else ())]
    if not all(np.isfinite(each).all() for each in totals):
        raise InputError(
            f"{source}: its values are too large to square and sum. Save them in the data's units."
        )
    scored = count - blank - (near if zeros == "missing" else in_runs)
    if not scored:
        remedy = "If the zeros are readings, add --zeros real." if near or saved.zeros == "missing" else SAVE
        raise InputError(f"{source}: every target is missing, so there is nothing to score. {remedy}")

    notes = []
    if zeros == "real" and near > in_runs:
        notes.append(f"Took {near - in_runs:,} zero targets as readings; MAPE leaves them out.")
    elif zeros == "missing" and near and saved.zeros is None:  # or else the notes on the readings say so
        notes.append(f"Took {near:,} zero targets as missing; --zeros real scores them.")
    if in_runs:
        notes.append(f"Took {in_runs:,} zero targets for a dead detector's; --zeros real scores them.")
    notes += notes_on_zeros
    if near > exact:
        notes.append(f"Of those, {near - exact:,} are within {nothing:.1g} of zero, as unscaling leaves one.")
    if blank:
        notes.append(f"Took {blank:,} NaN targets as missing.")
    notes += saved.notes
    if odds is None:
        if saved.quantiles.keys() - {MEDIAN}:
            notes.append("No two quantiles bound an interval around the median, so none is scored.")
        return Scored(saved.extent, saved.freq, zeros, ForecasterScores(errors.scores()), notes)
    if odds.crossed > scored / 2:
        raise InputError(
            f"{source}: in most forecasts a lower bound lies above a higher one. Check their names."
        )
    jams = None if odds.limit is None else odds.jams.scores()
    scores = ForecasterScores(errors.scores(), odds.intervals.scores(), jams)
    return Scored(saved.extent, saved.freq, zeros, scores, notes + odds.notes())


class _OddsScorer:
    def __init__(self, saved: Saved, bounds: tuple[float, float], below: float | None, outage: float) -> None:
        self.saved = saved
        self.below = below
        self.limit = saved.jam_below if below is None else np.broadcast_to(below, saved.target.shape)
        self.intervals = IntervalTotals(bounds)
        self.jams = Jams()
        self.crossed = 0  # forecasts whose quantiles were out of order
        self.last = None
        if self.limit is not None and saved.last is not None:
            self.last = np.where(np.abs(saved.last) <= outage, np.nan, saved.last)
        elif self.limit is not None and saved.windowed:
            self.last = last_from_windows(saved.target, np.abs(saved.target[:, 0]) <= outage)

    @classmethod
    def of(cls, source: str, saved: Saved, below: float | None, outage: float) -> "_OddsScorer | None":
        """For the central interval that is nearest to 90%. A reading no larger than `outage` is missing."""
        levels = saved.quantiles
        pairs = [
            (low, high) for low in levels for high in levels if low < high and math.isclose(low + high, 1)
        ]
        if below is not None and not pairs:
            raise InputError(
                f"{source}: --below scores the odds of a jam, and it has no interval. Save lower and upper."
            )
        if (
            below is not None
            and saved.p_below is not None
            and not (0 <= saved.p_below.min() <= saved.p_below.max() <= 1)
        ):
            raise InputError(f"{source}: its p_below is not between 0 and 1. Save a share, not a percentage.")
        return (
            cls(saved, min(pairs, key=lambda pair: abs(pair[1] - pair[0] - LEVEL)), below, outage)
            if pairs
            else None
        )

    def add(self, rows: slice, targets: np.ndarray) -> None:
        forecast, regimes = self._forecast(rows, targets), {}
        if self.limit is not None:
            limit, last = self.limit[rows], np.nan if self.last is None else self.last[rows]
            regimes = traffic_regimes(np.broadcast_to(last, targets.shape), targets, limit)
            given = None if self.below is None else self.saved.p_below
            chance = chance_below(forecast, limit) if given is None else given[rows]
            self.jams.add(
                chance.astype(float), targets < limit, ~np.isnan(targets + limit), regimes["free_flow"]
            )
        self.intervals.add(forecast, targets, regimes)

    def _forecast(self, rows: slice, targets: np.ndarray) -> QuantileForecast[np.ndarray]:
        levels = [*self.saved.quantiles]
        by_level = np.stack([each[rows] for each in self.saved.quantiles.values()], dtype=np.float64)
        crossed = (by_level[1:] < by_level[:-1]).any(0)
        self.crossed += int((crossed & ~np.isnan(targets)).sum())
        quantiles = np.moveaxis(np.sort(by_level, 0) if crossed.any() else by_level, 0, -1)
        if MEDIAN not in levels:
            at = int(np.searchsorted(levels, MEDIAN))
            median = self.saved.prediction[rows].clip(quantiles[..., at - 1], quantiles[..., at])
            quantiles = np.insert(quantiles, at, median, -1)
            levels.insert(at, MEDIAN)
        return QuantileForecast(quantiles, tuple(levels))

    def notes(self) -> list[str]:
        notes = []
        if MEDIAN not in self.saved.quantiles:
            notes.append("Took the forecast for the median.")
        level = self.intervals.level
        if level != LEVEL:
            notes.append(f"Scored its {level:.0%} interval, which does not compare with one of {LEVEL:.0%}.")
        if len(self.intervals.levels) < CRPS_FROM:
            notes.append(f"CRPS needs {CRPS_FROM} quantiles.")
        if self.crossed:
            notes.append(f"Sorted the crossed quantiles of {counted(self.crossed, 'forecast')}.")
        if self.limit is None:
            if not self.saved.is_ours:  # which has limits wherever it has speeds
                notes.append("For speeds, --below adds coverage by regime and the scores of jams.")
            return notes
        if self.below is not None and self.saved.p_below is not None:
            notes.append(f"Took p_below for the chance of a reading under {self.below or 0:g}.")
        if self.last is None:
            notes.append("Regimes and onsets need the reading before each forecast. Save it as 'last'.")
        return notes
