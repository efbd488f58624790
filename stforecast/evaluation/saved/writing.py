"""A run's test forecasts beside their targets, written batch by batch in a form that `score` reads."""

import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from stforecast.data.batch import LOWER, MEDIAN, UPPER, QuantileForecast
from stforecast.data.windows import Windows
from stforecast.evaluation.baselines import LastValue
from stforecast.evaluation.saved.parts import ONE_STEP
from stforecast.io.formulas import escape_formula
from stforecast.io.writing import PARTIAL, by_ending, writing_whole

NAMED_LEVELS = {MEDIAN: "forecast", LOWER: "lower", UPPER: "upper"}
# By name, each [window, step, sensor, target]. Those of ONE_STEP are the same at all, and have one.
Cells = dict[str, np.ndarray]
AddCells = Callable[[np.ndarray, Cells], None]  # of the windows that start at these rows


@contextmanager
def _as_table(file: BinaryIO, windows: Windows, starts: range, separator: str | None) -> Iterator[AddCells]:
    """A row for each window, step, sensor and target. Without a `separator`, it is Parquet."""
    from pyarrow import csv, parquet

    series = windows.series
    as_cell = str if separator is None else escape_formula
    times = pa.array(series.index if separator is None else series.index.astype(str))
    sensors = pa.array(map(as_cell, series.sensors))
    channels = pa.array(map(as_cell, series.channels))
    zeros = pa.array(series.zeros)
    writers: list[Any] = []  # the one writer, once the first batch has shown the columns

    def add(batch: np.ndarray, cells: Cells) -> None:
        shape = cells["target"].shape
        window, step, sensor, target = np.indices(shape).reshape(4, -1)
        columns = {
            "timestamp": times.take(windows.target_rows(batch)[window, step]),
            "sensor": sensors.take(sensor),
            "step": pa.array(step + 1, pa.int32()),
        }
        for name, values in cells.items():
            columns[name] = pa.array(np.broadcast_to(values, shape).ravel(), from_pandas=True)
        if series.targets > 1:
            columns["channel"] = channels.take(target)
        table = pa.table(columns | {"zeros": zeros.take(target)})
        if not writers and separator is None:
            labels = ["timestamp", "sensor", "step", "channel", "zeros"]
            writers.append(parquet.ParquetWriter(file, table.schema, use_dictionary=labels))
        elif not writers:
            writers.append(
                csv.CSVWriter(file, table.schema, write_options=csv.WriteOptions(delimiter=separator))
            )
        writers[0].write_table(table)

    try:
        yield add
    finally:
        for writer in writers:
            writer.close()


@contextmanager
def _as_arrays(file: BinaryIO, windows: Windows, starts: range) -> Iterator[AddCells]:
    """An archive takes one array at a time, so each grows in a file of its own first."""
    series = windows.series
    labels = {
        "timestamp": series.index.tz_localize(None).to_numpy()[windows.target_rows(np.array(starts))],
        "sensor": np.array(series.sensors),
        "zeros": np.array(series.zeros),
    }
    if series.targets > 1:
        labels["channel"] = np.array(series.channels[: series.targets])
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=Path(file.name).parent) as scratch:
        with ExitStack() as open_files:
            parts: dict[str, BinaryIO] = {}

            def add(batch: np.ndarray, cells: Cells) -> None:
                for name, values in cells.items():
                    values = values[:, 0] if name in ONE_STEP else values
                    values = np.ascontiguousarray(values if series.targets > 1 else values[..., 0])
                    if name not in parts:
                        path = Path(scratch, f"{'prediction' if name == 'forecast' else name}.npy")
                        parts[name] = open_files.enter_context(path.open("wb"))
                        header = npy.header_data_from_array_1_0(values)
                        npy.write_array_header_1_0(
                            parts[name], header | {"shape": (len(starts), *values.shape[1:])}
                        )
                    parts[name].write(values.tobytes())

            yield add
        for name, values in labels.items():
            np.save(Path(scratch, f"{name}.npy"), values)
        with zipfile.ZipFile(file, "w") as archive:
            for path in sorted(Path(scratch).iterdir()):
                archive.write(path, path.name)
                path.unlink()


FORMATS: dict[str, Callable[..., Any]] = {
    ".npz": _as_arrays,
    ".parquet": partial(_as_table, separator=None),
    ".csv": partial(_as_table, separator=","),
    ".tsv": partial(_as_table, separator="\t"),
}


@contextmanager
def saving_forecasts(
    out: Path, windows: Windows, starts: range, jam_below: np.ndarray | None
) -> Iterator[Callable[[np.ndarray, QuantileForecast[np.ndarray]], None]]:
    """Gives a function to call with each batch of `starts` and its forecast, in order.

    `jam_below` is `[sensor, target]`, with NaN where jams are not scored.
    """
    values = windows.series.values[..., : windows.series.targets]
    last_value = LastValue(values, np.full(values.shape[1:], np.nan, values.dtype))
    with writing_whole(out) as file, by_ending(out, FORMATS)(file, windows, starts) as add_cells:

        def add(batch: np.ndarray, forecast: QuantileForecast[np.ndarray]) -> None:
            rows = windows.target_rows(batch)
            cells = {name: forecast.at(level) for level, name in NAMED_LEVELS.items()}
            cells |= {"target": values[rows], "last": last_value(rows[:, 0] - 1)[:, None]}
            if jam_below is not None:
                cells["jam_below"] = np.broadcast_to(jam_below, cells["last"].shape)
            cells |= {
                f"q{level}": forecast.at(level) for level in forecast.levels if level not in NAMED_LEVELS
            }
            add_cells(batch, cells)

        yield add
