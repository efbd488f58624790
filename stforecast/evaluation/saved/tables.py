"""Forecasts saved as a table with a row for each, as `predict` writes it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stforecast.data.batch import MEDIAN
from stforecast.data.options import ReadOptions
from stforecast.data.series import ZeroRule
from stforecast.errors import InputError
from stforecast.evaluation.saved.joining import KEYS, with_readings
from stforecast.evaluation.saved.nixtla import model_columns, steps_after_cutoff
from stforecast.evaluation.saved.parts import (
    FLATTER,
    READINGS,
    Saved,
    Subject,
    Tracks,
    chosen_channel,
    quantile_levels,
    source_name,
    stated_zeros,
    unused_note,
)
from stforecast.io.file import FileOptions, refusing_damage
from stforecast.io.limits import MOST_STEPS, check_memory
from stforecast.io.place import Place
from stforecast.io.spelling import counted, listed
from stforecast.io.table import Table, from_frame
from stforecast.notes import NoteKind, Notes
from stforecast.reading.tables import headings
from stforecast.reading.tables.contents import open_content
from stforecast.reading.tables.numbers import decimal_mark, parse_numbers
from stforecast.reading.time.dates import parse_times, read_times

NUMBERS = {  # each column's names, the likeliest first
    "prediction": ("forecast", "predictions?|median|yhat"),
    "target": ("target", "actual|observed|y|truth"),
    "lower": ("lower", "yhat lower"),
    "upper": ("upper", "yhat upper"),
    "step": ("step",),
    "last": ("last",),
    "p_below": ("p below",),
    "jam_below": ("jam below",),
}
LABELS = {
    "timestamp": ("timestamp", "ds|time|date|date ?time"),
    "sensor": ("sensor", headings.SENSOR.pattern),
    "channel": ("channel", "target name"),
    "zeros": ("zeros",),
}
SPARSEST = 10  # steps for each time that has a target
ENDINGS = (".csv", ".tsv", ".parquet", ".xlsx", ".json", ".gz")  # of the files in a folder


def read_tables(
    predictions: Path | pd.DataFrame, data: Any, options: ReadOptions, channel: str | None, unit: str | None
) -> dict[Subject, Saved]:
    """From a file, a folder or a DataFrame. The targets are a column, or else the readings in `data`."""
    source, of_files, dated = source_name(predictions), Notes(), data is not None
    if isinstance(predictions, Path):
        frame = _read_files(predictions, options, of_files, dated)
    else:
        frame, _ = _columns(from_frame(predictions, source), options, of_files, dated)
    notes = list(of_files.texts())
    if ("target" in frame) == dated:
        raise InputError(
            f"{source}: it has a column of targets. Leave out --data, or remove the column."
            if dated
            else f"{source}: it has no column 'target'. Add one, or name the readings with --data."
        )
    if channel is not None:
        names = [*frame["channel"].unique()] if "channel" in frame else []
        chosen = chosen_channel(source, names, channel)
        frame = frame[frame["channel"] == chosen]
    keys = [key for key in (*KEYS, *Subject._fields) if key in frame]
    if {*KEYS} <= {*keys} and (twice := frame.duplicated(keys)).any():
        row = frame[twice].iloc[0]
        raise InputError(
            f"{source}: sensor {row['sensor']} has two forecasts for {row['timestamp']} at step "
            f"{row['step']}. Give each model a file of its own, and each forecast one row."
        )
    freq = None
    zeros: dict[str, ZeroRule] = {}
    if dated:
        frame, freq, zeros = with_readings(source, frame, data, options, unit, notes)
    named = [key for key in Subject._fields if key in frame]
    found = {}
    for names_of_rows, rows in frame.groupby(named, sort=False, observed=True) if named else [((), frame)]:
        subject = Subject(**dict(zip(named, names_of_rows, strict=True)))
        rule = zeros.get(subject.channel)
        if rule is None and "zeros" in rows:
            rule = stated_zeros(source, rows["zeros"].unique())
        of_other_models = [name for name in quantile_levels(source, rows) if rows[name].isna().all()]
        saved = _as_arrays(source, rows.drop(columns=of_other_models), options)
        found[subject] = replace(saved, notes=[*saved.notes, *dict.fromkeys(notes)], freq=freq, zeros=rule)
    return found


def _read_files(path: Path, options: ReadOptions, notes: Notes, dated: bool) -> pd.DataFrame:
    files = (
        sorted(each for each in path.glob("[!.]*") if each.suffix.lower() in ENDINGS)
        if path.is_dir()
        else [path]
    )
    if not files:
        raise InputError(f"{path}: the folder holds no table of forecasts. Give one that does, or a file.")
    frames = []
    for file in files:
        frame, date_order = _read(file, options, notes, dated)
        frames.append(frame)
        options = options.model_copy(update={"date_order": date_order or options.date_order})
        if differ := {*frames[0]} ^ {*frames[-1]}:
            raise InputError(
                f"{file}: only one of it and {files[0].name} has {min(differ)}. Score them apart."
            )
    return pd.concat(frames, ignore_index=True)


def _read(file: Path, options: ReadOptions, notes: Notes, dated: bool) -> tuple[pd.DataFrame, str | None]:
    if file.suffix.lower() == ".json" and file.is_file():
        with refusing_damage(str(file)):
            frame = pd.DataFrame(json.loads(file.read_bytes()))
        return _columns(from_frame(frame, str(file)), options, notes, dated)
    with open_content(file, FileOptions(), "yes") as content:
        if not isinstance(content, Table):
            raise InputError(
                f"{file}: it holds one array. Save forecasts and targets as .npz, or as a table."
            )
        return _columns(content, options, notes, dated)


def _columns(
    table: Table, options: ReadOptions, notes: Notes, dated: bool
) -> tuple[pd.DataFrame, str | None]:
    """Under the names of `NUMBERS`, `LABELS` and the quantiles, and the order of its dates.

    Unless `dated`, times stay text. A table with columns for each model gets rows for each, and `model`.
    """
    if not table.headed:
        raise InputError(
            f"{table.source}: found no header. Name its columns, and a quantile's as q0.1, not 0.1."
        )
    levels = quantile_levels(table.source, table.names)
    numbers = {name: found[0] for name, patterns in NUMBERS.items() if (found := table.named(*patterns))}
    numbers |= {f"q{level}": table.names.index(name) for name, level in levels.items()}
    labels = {name: found[0] for name, patterns in LABELS.items() if (found := table.named(*patterns))}
    has_forecast = "prediction" in numbers or MEDIAN in levels.values()
    models = {} if has_forecast else model_columns(table)
    cutoffs = table.named("cutoff")[:1] if "step" not in numbers and "timestamp" in labels else []
    for is_there, meaning in (
        (has_forecast or models, "'forecast'"),
        ("step" in numbers or cutoffs, "'step', which counts the steps ahead from 1"),
    ):
        if not is_there:
            raise InputError(
                f"{table.source}: it has no column {meaning}; it has {listed(table.names)}. Add it."
            )
    if not len(table.rows):
        raise InputError(f"{table.source}: it has no rows. Export it again.")
    frame, date_order = _numbers(table, numbers, options), None
    for name, place in labels.items():
        if name == "timestamp" and dated:
            frame[name], date_order = read_times(table.column(place), options, table.row_names(), notes)
        else:
            codes, texts = table.labels(place)
            frame[name] = pd.Categorical.from_codes(codes, texts)
    if cutoffs:
        sensors = frame["sensor"].to_numpy() if "sensor" in frame else np.zeros(len(frame))
        frame["step"] = steps_after_cutoff(table, labels["timestamp"], cutoffs[0], sensors, options)
    frame = frame.astype({"step": int})
    if models:
        by_model = [
            frame.join(_numbers(table, own, options)).assign(model=name) for name, own in models.items()
        ]
        frame = pd.concat(by_model, ignore_index=True)
    notes.extend(table.notes)
    used = {*cutoffs, *(place for own in (numbers, labels, *models.values()) for place in own.values())}
    for text in unused_note([name for at, name in enumerate(table.names) if name and at not in used]):
        notes.add(NoteKind.UNUSED_COLUMNS, text)
    return frame, date_order


def _numbers(table: Table, places: dict[str, int], options: ReadOptions) -> pd.DataFrame:
    """The columns at these `places`, checked."""
    if not places:
        return pd.DataFrame(index=range(len(table.rows)))
    mark = decimal_mark(table, [*places.values()], options.decimal, table.notes)
    columns = {}
    for name, place in places.items():
        cells = parse_numbers(table, [place], mark or options.decimal or "point", np.float64)[:, 0]
        bad, why = ~np.isfinite(cells), f"the forecast is missing or infinite. {FLATTER}"
        if name in READINGS:
            bad, why = np.isinf(cells), "it is infinite. Leave a missing reading empty."
        elif name == "step":
            bad = cells != cells.round().clip(1, MOST_STEPS)
            why = f"a step is a whole number from 1 to {MOST_STEPS:,}."
        if bad.any():
            raise InputError(f"{table.where(int(bad.argmax()), place)}: {why}")
        columns[name] = _narrowed(cells)
    return pd.DataFrame(columns, copy=False)


def _narrowed(cells: np.ndarray) -> np.ndarray:
    """In half the memory, where that loses nothing."""
    with np.errstate(over="ignore"):
        narrow = cells.astype(np.float32)
    return narrow if ((narrow == cells) | np.isnan(cells)).all() else cells


def _as_arrays(source: str, rows: pd.DataFrame, options: ReadOptions) -> Saved:
    """Each step's rows stand for windows of one sensor, since every score pools both."""
    steps, places = rows["step"].to_numpy() - 1, rows.groupby("step").cumcount().to_numpy()
    shape, numbers = (places.max() + 1, steps.max() + 1, 1), rows.select_dtypes(np.floating)
    check_memory(8 * shape[0] * shape[1] * numbers.shape[1], f"{source}: its forecasts")
    parts = {}
    for name, cells in numbers.items():
        padding = np.nan if name in ("target", "jam_below") else 0
        parts[str(name)] = filled = np.full(shape, padding, cells.dtype)
        filled[places, steps, 0] = cells
    extent = [counted(len(rows), "forecast"), counted(shape[1], "step")]
    extent += [counted(rows["sensor"].nunique(), "sensor")] if "sensor" in rows else []
    saved = Saved.of(source, parts, rows.columns, extent, shape[0] * shape[1] - len(rows))
    tracks = _tracks(rows, options)
    cells = np.zeros((2, *shape), np.int32)
    cells[:, places, steps, 0] = tracks.rows, tracks.columns
    return replace(saved, tracks=tracks._replace(rows=cells[0], columns=cells[1]))


def _tracks(rows: pd.DataFrame, options: ReadOptions) -> Tracks:
    """With a place for each row of the table."""
    columns = pd.factorize(rows["sensor"])[0] if "sensor" in rows else np.zeros(len(rows), int)
    dated = _steps_in_time(rows["timestamp"], options) if {"timestamp", "sensor"} <= {*rows} else None
    places, times = dated or (rows.groupby(columns).cumcount().to_numpy(), None)
    check_memory(4 * (int(places.max()) + 1) * (int(columns.max()) + 1), "The span of the targets")
    values = np.full((places.max() + 1, columns.max() + 1), np.nan, np.float32)
    with np.errstate(over="ignore"):
        values[places, columns] = rows["target"]
    return Tracks(values, places, columns, consecutive=dated is not None, times=times)


def _steps_in_time(stamps: pd.Series, options: ReadOptions) -> tuple[np.ndarray, pd.DatetimeIndex] | None:
    """Each row's step, and the steps' times. None unless the stamps are times that fill most such steps."""
    codes, labels = pd.factorize(stamps, use_na_sentinel=False)
    try:
        times = parse_times(pa.array(labels.astype(str)), options, lambda _: Place("the times")).as_unit("ns")
    except InputError:
        return None
    if times.hasnans or times.nunique() < 2:
        return None
    steps, step = times.asi8 - times.asi8.min(), int(np.gcd.reduce(times.asi8 - times.asi8.min()))
    count = int(steps.max()) // step + 1
    if count > SPARSEST * len(times):
        return None
    return steps[codes] // step, pd.date_range(times.min(), periods=count, freq=pd.Timedelta(step))
