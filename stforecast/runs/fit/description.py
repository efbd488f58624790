"""A new run's record, from its series."""

import hashlib
from pathlib import Path
from typing import Any

from stforecast.config import Config
from stforecast.data.scaling import Scaler, steps_per_day
from stforecast.data.series import Series
from stforecast.data.simulate import SIMULATED
from stforecast.data.windows import row_chunks
from stforecast.faults.training import Remembered
from stforecast.formatting import split_units
from stforecast.models.pretrained.model import PretrainedOptions
from stforecast.models.pretrained.weights import read_architecture
from stforecast.runs.store.provenance import versions
from stforecast.runs.store.record import Context, Record, StartingWeights

# Days of training rows. A profile needs another day to compare each one with, and a weekday another week.
PROFILE_FROM, WEEKLY_FROM = 2, 14


def record_of(
    series: Series, rows: slice, config: Config, context: Context, health: Remembered, **origins: Any
) -> Record:
    """All that is fitted sees only the `rows`. `origins` are the fields that the series cannot tell."""
    seen = series.values[rows]
    scaler = Scaler.fit(seen, health["limits"])
    days = len(seen) / steps_per_day(series.freq)
    record = Record(
        **origins,
        chosen=config.chosen(),
        simulated=series.source == SIMULATED,
        sensors=series.sensors,
        channels=series.channels,
        steps=len(series.index),
        start=series.index[0].isoformat(),
        end=series.index[-1].isoformat(),
        freq_seconds=series.freq.total_seconds(),
        timezone=zone_name(series),
        date_order=series.date_order,
        time_unit=series.time_unit,
        zeros=series.zeros,
        raw_limits=series.raw_limits,
        mean=scaler.mean,
        std=scaler.std,
        non_negative=not any((seen[some, :, : series.targets] < 0).any() for some in row_chunks(seen)),
        profile=days >= PROFILE_FROM,
        weekly=days >= WEEKLY_FROM,
        targets=series.targets,
        units=split_units(config.context.unit or series.unit, series.targets),
        context=context,
        **health,
        versions=versions(),
        directory=str(Path.cwd()),
    )
    if all(map(record.is_speed, range(series.targets))):
        return record.model_copy(update={"context": context.model_copy(update={"drifts": False})})
    return record


def starting_weights(config: Config) -> StartingWeights | None:
    if not isinstance(config.model, PretrainedOptions):
        return None
    architecture = read_architecture(config.model.file)
    return StartingWeights(
        architecture=architecture, hash=hashlib.sha256(config.model.file.read_bytes()).hexdigest()
    )


def zone_name(series: Series) -> str | None:
    zone = series.index.tz
    return None if zone is None or zone.utcoffset(None) else str(zone)
