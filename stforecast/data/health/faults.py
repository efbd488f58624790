"""Every period in which a sensor was silent, stuck, zero, spiking or shifted in level."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from stforecast.data.health import shifts
from stforecast.data.health.coverage import hour_of_week
from stforecast.data.health.flatlines import freezes, silences, zero_runs
from stforecast.data.health.limits import Limits, fit_limits
from stforecast.data.health.spikes import spiking
from stforecast.data.health.track import Span, Track, runs_of
from stforecast.data.scaling import SATURDAY
from stforecast.data.series import Series
from stforecast.data.windows import row_chunks

FAULTS = ("silent", "stuck", "zero", "spike", "shift")
EVENT_SENSORS, EVENT_SHARE = 3, 0.02  # so many, and such a share of all, peak together only at an event


class Fault(NamedTuple):
    sensor: int
    channel: int
    fault: str
    first: int  # rows; both belong to it
    last: int


def find_faults(series: Series) -> pd.DataFrame:
    """A row for each `Fault`, by sensor and then by time."""
    found = [
        fault
        for channel, limits in enumerate(fit_limits(series)[: series.targets])
        for fault in _Channel.of(series, channel, limits).faults()
    ]
    table = pd.DataFrame(found, columns=Fault._fields)
    table = table.astype({name: str if name == "fault" else int for name in Fault._fields})
    return table.sort_values(["sensor", "channel", "first"], ignore_index=True)


@dataclass(frozen=True)
class _Channel:
    series: Series
    channel: int
    limits: Limits
    hours: np.ndarray  # [time], as a track has them
    due: np.ndarray  # the rows at which a reading can be expected
    blocks: shifts.Blocks

    @classmethod
    def of(cls, series: Series, channel: int, limits: Limits) -> "_Channel":
        week = hour_of_week(series.index)
        hours = week % 24 + 24 * (week // 24 >= SATURDAY)
        blocks = shifts.Blocks.of(series.index, limits.speed)
        return cls(series, channel, limits, hours, _due(series.values[:, :, channel], week), blocks)

    def faults(self) -> Iterator[Fault]:
        """A piece of the sensors at a time. Only their levels are kept, to compare each with the network."""
        values = self.series.values[:, :, self.channel].T
        levels = np.empty((len(values), len(self.blocks.phase)), np.float32)
        peaks = []  # spikes in a count that the road has carried at other times
        for sensors in row_chunks(values):
            for sensor, readings in enumerate(np.ascontiguousarray(values[sensors]), sensors.start):
                found, sound = self._examine(readings)
                levels[sensor] = self.blocks.levels(sound)
                carried = 0 if self.limits.speed else sound.values.max(initial=0)
                for kind, spans in found.items():
                    for span in spans:
                        fault = Fault(sensor, self.channel, kind, *span)
                        if kind == "spike" and 0 < readings[span.first : span.last + 1].max() <= carried:
                            peaks.append(fault)
                        else:
                            yield fault
        yield from _lone(peaks, max(EVENT_SENSORS, EVENT_SHARE * len(values)))

        network = self.blocks.shared(levels)
        for sensor, level in enumerate(levels):
            if changes := self.blocks.changes(level, network):
                _, sound = self._examine(values[sensor])
                for change in changes:
                    if period := shifts.locate(change, sound, self.blocks, network):
                        yield Fault(sensor, self.channel, "shift", *period)

    def _examine(self, readings: np.ndarray) -> tuple[dict[str, list[Span]], Track]:
        """What one sensor's own readings show, and the sound ones. Each test gets what the last left."""
        rows = np.flatnonzero(~np.isnan(readings))
        track = Track(rows, readings[rows].astype(float), self.hours[rows], self.series.freq)
        found = {"silent": silences(track, self.due), "zero": zero_runs(track)}
        track = track.without(found["zero"])
        found["stuck"] = freezes(track)
        track = track.without(found["stuck"])
        if self.limits.speed:
            track = track.take(track.values != 0)
        spikes = self.limits.impossible(track.values)
        spikes[~spikes] = spiking(track.take(~spikes), self.limits.speed)
        at = np.zeros(len(readings), bool)
        at[track.rows[spikes]] = True
        starts, stops = runs_of(at)
        found["spike"] = list(map(Span, starts.tolist(), (stops - 1).tolist()))
        return found, track.take(~spikes)


def _lone(peaks: list[Fault], crowd: float) -> list[Fault]:
    """Without those that begin together at a `crowd` of sensors, as when a match ends."""
    starts = Counter(peak.first for peak in peaks)
    return [peak for peak in peaks if sum(starts[peak.first + step] for step in (-1, 0, 1)) < crowd]


def _due(values: np.ndarray, week: np.ndarray) -> np.ndarray:
    """All rows but those of an hour or a weekday that comes again, and is always empty."""
    heard = np.concatenate([~np.isnan(values[rows]).all(1) for rows in row_chunks(values)])
    closed = np.zeros(len(week), bool)
    for slot in week % 24, week // 24, week:
        visits = np.bincount(slot[np.diff(slot, prepend=-1) != 0], minlength=168)
        closed |= ((visits > 1 + (slot is week)) & (np.bincount(slot, heard, 168) == 0))[slot]
    return np.flatnonzero(~closed | ~heard.any())
