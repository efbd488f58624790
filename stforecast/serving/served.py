"""A run, as the server uses it."""

from pathlib import Path
from typing import Any

import numpy as np

from stforecast.data.sensor_index import SensorIndex
from stforecast.data.series import Series
from stforecast.errors import InputError
from stforecast.formatting import format_duration
from stforecast.runs.store.folder import SCORES, RunFolder
from stforecast.runs.use.loaded import LoadedRun
from stforecast.runs.use.predictor import Predictor
from stforecast.runs.use.recent import reach
from stforecast.serving.clock import Clock
from stforecast.serving.places import distinct_names, locations_of

MOST_SHOWN_STEPS = 168


def version_of(path: Path) -> tuple[Any, ...] | None:
    """It changes when `path` leads to another finished run. None if it leads to none."""
    try:
        stat = RunFolder(path).file(SCORES).stat()
    except OSError:
        return None
    return path.resolve(), stat.st_ino, stat.st_mtime_ns


class Served:
    def __init__(self, path: Path, model: str | None, coordinates: Path | None = None) -> None:
        """A table of `coordinates` stands for the run's own."""
        self.version, self.path = version_of(path), path.resolve()
        run = LoadedRun.open(self.path, model)
        self.record, self.config, self.tables = run.record, run.config, run.tables
        self.scores, self.screen = run.folder.scores, run.screen
        self.predictor = Predictor(run)
        self.id = run.weights_hash()[:16]
        if version_of(path) != self.version:
            raise InputError(f"{path}: it was replaced while it was read. Try again.")
        record, protocol = self.record, self.config.protocol
        self.clock, self.window, self.horizon = Clock.of(record), protocol.window, protocol.horizon
        self.reach = reach(record, self.config, self.screen)
        self.raw_screen = record.raw_screen(self.config.data)
        self.sensors = SensorIndex(record.sensors)
        self.locations = locations_of(run, coordinates)
        self.names = distinct_names(record.sensors, self.locations.names if self.locations else None)
        # Of the past, up to the present, in an outlook
        self.shown_steps = 1 + min(max(self.window, 2 * self.horizon), MOST_SHOWN_STEPS)

    def series(self, values: np.ndarray, steps: range) -> Series:
        record = self.record
        index, names = self.clock.times(steps), record.channels
        return Series(
            values,
            index,
            record.sensors,
            record.freq,
            names,
            record.zeros,
            "The feed",
        )

    def unit(self, target: int) -> str | None:
        """With the interval that a count is of. After --resample, the run does not know that interval."""
        channel = self.record.channel(target)
        if not channel.is_count or self.config.data.resample is not None:
            return channel.unit
        return f"{channel.unit or ''} per {format_duration(self.record.freq_seconds)}".strip()

    def usual_peak(self, target: int) -> float:
        return float(self.tables.historical_averages[target].table.max())

    def describe(self) -> dict[str, Any]:
        record, places = self.record, self.locations.coordinates if self.locations else None
        targets = [
            {
                "channel": record.channels[target],
                "unit": record.units and record.units[target],
                "jam_below" if record.is_speed(target) else "busy_above": _typical(
                    self.tables.congested_below[target]
                ),
                "usual_peak": self.usual_peak(target),
            }
            for target in range(record.targets)
        ]
        return {
            "name": self.path.name,
            "id": self.id,
            "simulated": record.simulated,
            "trained_until": record.end,
            "step_seconds": record.freq_seconds,
            "window": self.window,
            "horizon": self.horizon,
            "targets": targets,
            "sensors": record.sensors,
            "names": self.names,
            "coordinates": None
            if places is None
            else [None if np.isnan(p).any() else p.tolist() for p in places],
        }


def _typical(thresholds: np.ndarray) -> int:
    return round(float(np.nanmedian(thresholds)))
