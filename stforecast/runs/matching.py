"""New readings, read as a run read its own, and put in the order of its sensors."""

from bisect import bisect
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stforecast.data.health.limits import blank_impossible
from stforecast.data.large.derived import with_sensors_at
from stforecast.data.options import ReadOptions
from stforecast.data.read import read_series
from stforecast.data.series import Series
from stforecast.data.time.feed import Feed
from stforecast.errors import InputError, warn
from stforecast.io.spelling import id_key, label
from stforecast.runs.problem import zone_name
from stforecast.runs.record import Record

UNNAMED = ("value",)  # the channels of a wide table
LAYOUT = ("time_column", "sensor_column", "value_column", "input_columns", "table")
SPELLING = ("date_order", "decimal")  # a file may be misread by these, and give no sign of it
ALIKE = 250  # ids on either side of a misspelt one, in the order of the alphabet


class Matched(NamedTuple):
    series: Series
    absent: np.ndarray  # [sensor]: not in the source at all
    impossible: (
        np.ndarray
    )  # [reading, (row, sensor, channel)]: each sensor's latest that was taken as missing


def read_like(source: Any, record: Record, trained: ReadOptions, given: Mapping[str, Any]) -> Series:
    return match(source, record, trained, given).series


def read_network(source: Any, record: Record, trained: ReadOptions, given: Mapping[str, Any]) -> Series:
    """With the sensors that `source` has, whether or not the run knows them, and not yet screened."""
    series, _ = _read(source, record, trained, given, None)
    _require_shared(series, record.sensors, places_among(series.sensors, record.sensors))
    return replace(_in_zone(series, record), channels=record.channels)


def match(
    source: Any, record: Record, trained: ReadOptions, given: Mapping[str, Any], feed: Feed | None = None
) -> Matched:
    """Screened by the run's limits. Each note is a warning; only a forecast repeats those of training."""
    series, options = (
        (source, trained) if isinstance(source, Series) else _read(source, record, trained, given, feed)
    )
    series, absent = _by_id(series, record.sensors)
    series, impossible = _in_zone(series, record), np.empty((0, 3), int)
    for note in series.notes:
        if feed or note not in record.data.notes:
            warn(note)
    if options.screen:
        series, impossible = blank_impossible(series, record.channel_limits)
        if len(impossible):
            warn(series.notes[-1])
    return Matched(series, absent, impossible)


def reading_attempts(record: Record, trained: ReadOptions) -> list[dict[str, Any]]:
    """The options to try in turn. The last are for a plain wide table."""
    inherited = trained.model_dump(exclude={"start"}, exclude_none=True) | {"zeros": record.zeros}
    attempts = [inherited]
    if settled := record.model_dump(include={"date_order", "time_unit"}, exclude_none=True):
        attempts.append(inherited | settled)
    attempts.append({key: value for key, value in inherited.items() if key not in LAYOUT + SPELLING})
    return attempts


def _read(
    source: Any, record: Record, trained: ReadOptions, given: Mapping[str, Any], feed: Feed | None
) -> tuple[Series, ReadOptions]:
    """`given` overrides the options of training, which lapse for a plain wide table that they do not fit."""
    attempts = reading_attempts(record, trained)
    errors: dict[ReadOptions, InputError] = {}
    for attempt in attempts:
        if (options := ReadOptions.parse(attempt | dict(given))) in errors:
            continue
        try:
            series = read_series(source, options, freq=record.freq, feed=feed, sensors=record.sensors)
        except InputError as error:
            errors[options] = error
            continue
        if errors and attempt is attempts[-1] and series.channels not in (UNNAMED, record.channels):
            break
        reused = [
            f"--{key.replace('_', '-')} {attempt[key]}" for key in SPELLING if key in attempt.keys() - given
        ]
        if reused and not isinstance(getattr(source, "index", None), pd.DatetimeIndex):
            warn(
                f"{series.source}: what it leaves open is read with {' '.join(reused)}, as in training. "
                "Give the flag to change it."
            )
        _check_meaning(series, record)
        return series, options
    raise next(iter(errors.values()))


def _check_meaning(series: Series, record: Record) -> None:
    if series.freq != record.freq:
        raise InputError(
            f"{series.source}: its readings are {series.freq.total_seconds() / 60:g} min apart, and the "
            f"run's are {record.freq_seconds / 60:g} min. Give readings at that interval, or use --resample."
        )
    if len(series.channels) != len(record.channels):
        raise InputError(
            f"{series.source}: it gives {', '.join(series.channels)}, and the run reads "
            f"{', '.join(record.channels)}. Name them with --value-column and --input-columns."
        )
    for found, wanted in zip(series.channels, record.channels, strict=True):
        if UNNAMED[0] not in (found, wanted) and found.casefold() != wanted.casefold():
            warn(f"{series.source}: its {found} is taken for the run's {wanted}.")
    if series.zeros != record.zeros:
        raise InputError(
            f"The run was trained with --zeros {record.zeros}, and that cannot change. Leave it out."
        )


def places_among(found: tuple[str, ...], sensors: tuple[str, ...]) -> np.ndarray:
    """Each of `sensors`' place in `found`, or -1."""
    # Letter case and number format are no difference, unless they are all that tells two sensors apart.
    keys = [tuple(map(id_key, ids)) for ids in (found, sensors)]
    if all(len(set(each)) == len(each) for each in keys):
        found, sensors = keys
    place = {sensor: column for column, sensor in enumerate(found)}
    return np.array([place.get(sensor, -1) for sensor in sensors])


def _require_shared(series: Series, sensors: tuple[str, ...], places: np.ndarray) -> None:
    if (places < 0).all():
        raise InputError(
            f"{series.source}: none of its sensors ({_some(series.sensors)}) is one of the run's "
            f"({_some(sensors)}). Give readings from the network that the run was trained on."
        )


def _by_id(series: Series, sensors: tuple[str, ...]) -> tuple[Series, np.ndarray]:
    if series.sensors == sensors:
        return series, np.zeros(len(sensors), bool)
    columns = places_among(series.sensors, sensors)
    absent = [sensor for sensor, column in zip(sensors, columns, strict=True) if column < 0]
    _require_shared(series, sensors, columns)
    if absent:
        warn(
            f"{series.source}: it lacks {len(absent)} of the run's sensors, taken as missing: "
            f"{_some(absent)}."
        )
    used = set(columns.tolist())
    if unknown := [sensor for column, sensor in enumerate(series.sensors) if column not in used]:
        warn(
            f"{series.source}: {len(unknown)} of its sensors are not in the run, and are ignored: "
            f"{_some(unknown)}."
        )
    return replace(series, values=with_sensors_at(series.values, columns), sensors=sensors), columns < 0


def find_sensors(wanted: Any, sensors: tuple[str, ...]) -> list[str]:
    """The run's own ids for those that a user names, to the letter or else as a spreadsheet would."""
    names = [label(each) for each in (wanted if pd.api.types.is_list_like(wanted) else [wanted])]
    own = {id_key(sensor): sensor for sensor in sensors} | {sensor: sensor for sensor in sensors}
    for name in names:
        if name not in own and id_key(name) not in own:
            near = _nearest(name, sensors)
            hint = f"Did you mean {' or '.join(near)}?" if near else f"It has {_some(sensors)}."
            raise InputError(f"--sensor {name}: the run has no such sensor. {hint}")
    return list(dict.fromkeys(own.get(name) or own[id_key(name)] for name in names))


def _nearest(name: str, sensors: tuple[str, ...]) -> list[str]:
    """Comparing spellings is slow, so only the ids that begin or end most like `name` are compared."""
    alike = set()
    for key in (str.casefold, lambda each: each.casefold()[::-1]):
        ordered = sorted(sensors, key=key)
        place = bisect(ordered, key(name), key=key)
        alike.update(ordered[max(place - ALIKE, 0) : place + ALIKE])
    return get_close_matches(name, alike, 3)


def _in_zone(series: Series, record: Record) -> Series:
    """The model knows the time of day in the zone of its training data."""
    zone = record.timezone
    if series.index.tz is None or (zone and zone_name(series) == zone):
        return series
    if zone is None:
        now, then = series.index[-1], pd.Timestamp(record.end)
        # An offset beside bare training times is that of the road, unless it is UTC's.
        if now.utcoffset() != then.utcoffset() and (then.tz or not now.utcoffset()):
            warn(
                f"{series.source}: its times are in UTC{now:%z}, and training's were not. Unless that is the "
                "road's time of day as training had it, give --timezone."
            )
        return series
    index = series.index.tz_convert(zone)
    if not index.tz_localize(None).equals(series.index.tz_localize(None)):
        warn(f"{series.source}: its times are converted to {zone}, the zone of the run's training data.")
    return replace(series, index=index)


def _some(ids: Any) -> str:
    return ", ".join(ids[:5]) + (", ..." if len(ids) > 5 else "")
