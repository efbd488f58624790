"""A run on a live feed: what is stored, where the feed has got to, and the forecast from there."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stforecast.data.batch import LOWER, MEDIAN, UPPER, Forecast
from stforecast.data.health.limits import without_impossible
from stforecast.data.health.screening import mask_zeros
from stforecast.data.known import read_known
from stforecast.data.series import Series
from stforecast.data.time.feed import AHEAD_SHARE
from stforecast.errors import InputError, InputWarning
from stforecast.evaluation.adaptive import AdaptiveIntervals
from stforecast.io.limits import check_memory
from stforecast.io.spelling import listed
from stforecast.runs.context import known_like
from stforecast.runs.recent import Recent, read_recent
from stforecast.serving.admission import admit, longest_leap
from stforecast.serving.bodies import Sent
from stforecast.serving.served import Served, version_of
from stforecast.serving.store import Cells, Store

KEPT_LEVELS = (LOWER, MEDIAN, UPPER)  # of an issued forecast
KNOWN_AHEAD = pd.Timedelta(days=400)  # how far past the present known inputs are kept
NEVER = -(2**62)
log = logging.getLogger("stforecast.serving")


class NoForecast(InputError):
    """The request is sound, but the server lacks readings or known inputs."""


class Issued(NamedTuple):
    times: pd.DatetimeIndex  # [horizon]
    forecast: Forecast[np.ndarray]
    status: np.ndarray  # [sensor]
    notes: list[str]


@contextmanager
def noting() -> Iterator[list[str]]:
    """At its end, the list holds each note of the block once."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True, action="always", category=InputWarning) as caught:
        yield notes
    notes += dict.fromkeys(str(each.message) for each in caught or () if each.category is InputWarning)


class Live:
    """For one thread at a time."""

    def __init__(self, run: Path, store: Path, keep: pd.Timedelta, model: str | None = None) -> None:
        self._path, self._model, self._keep = run, model, keep
        served = Served(run, model)
        self.store, self.revision = Store(store), 0
        try:
            self._take_up(served)
        except InputError:
            self.store.close()
            raise
        self.received: float | None = self.store.get("received")  # the last reading, in seconds since 1970

    def _take_up(self, served: Served) -> None:
        record, inputs = served.record, served.record.context.known
        with self.store.transaction():
            self.store.keep_to(served.clock)
            # A wide table leaves its one channel unnamed, and a long one names it.
            channels = [name.casefold() for name in record.channels] if record.channels[1:] else ["value"]
            places = self.store.places("readings", record.sensors, channels)
            if inputs:
                owners = record.sensors if inputs.sensors > 1 else [""]
                self._known_places = self.store.places("known", owners, inputs.columns.features)
        self.served, self._places, self._tried = served, places, served.version
        self.refusal: str | None = None  # why the run that is now at the path is not the one served
        self.keep = max(served.clock.steps_in(self._keep), served.reach)
        state = self.store.get(f"intervals {served.id}")
        self.intervals = (
            AdaptiveIntervals.restored(state, record.freq)
            if state
            else AdaptiveIntervals(len(record.sensors), record.targets, record.freq)
        )
        self.heard = np.full(len(record.sensors), NEVER)  # the step of each sensor's last reading
        span, leap = self.store.span(), longest_leap(served)
        for stop in range(span.stop, span.start, -leap):
            read = ~np.isnan(self.store.read("readings", range(stop - leap, stop), places)).all(2)
            last = np.where(read.any(0), stop - 1 - read[::-1].argmax(0), NEVER)
            self.heard = np.maximum(self.heard, last)
            if self.heard.min() > NEVER:
                break
        self.present = self._find_present()
        self._changed()

    def look_for_update(self) -> None:
        """Serve the run that the path now leads to. If that fails, the old one goes on."""
        if (version := version_of(self._path)) == self._tried:
            return
        self._tried, self.refusal = version, None
        if version == self.served.version:
            return
        try:
            self._take_up(Served(self._path, self._model))
            log.info("Now serving %s.", self.served.path)
        except InputError as error:
            self.refusal = f"The new run was not taken up, and the old one goes on. {error}"
            log.warning(self.refusal)

    def _changed(self) -> None:
        self.revision += 1
        self._issued: Issued | None = None

    def _find_present(self) -> int | None:
        """The step that the network has reached. As in `predict`, a few sensors ahead do not move it."""
        if not len(heard := np.sort(self.heard[self.heard > NEVER])[::-1]):
            return None
        if self._fills_a_window(lately := range(heard[0] - longest_leap(self.served), heard[0] + 1)):
            heard = heard[heard >= lately.start]  # the others have died, and are not waited for
        return int(heard[max(len(heard) // AHEAD_SHARE, 1) if len(heard) > 2 else 0])

    def _fills_a_window(self, steps: range) -> bool:
        return self.store.count(steps) >= max(self.served.window, 2)

    def kept(self) -> range:
        """The steps that have readings, but for strays far from the present."""
        span, now = self.store.span(), self.present or 0
        return range(max(span.start, now - self.keep), min(span.stop, now + longest_leap(self.served) + 1))

    def add(self, sent: Sent) -> dict[str, Any]:
        """Returns the receipt, once what it accepted is on disk."""
        served, before = self.served, self.present
        # Until it fills a window, the feed may itself be what is misdated.
        keep = self.keep if self._fills_a_window(self.kept()) else None
        steps, parts, sensors, channels, values, receipt = admit(sent, served, before, self.heard, keep)
        if not len(steps):
            return receipt
        if served.config.data.resample and served.record.zeros == "missing":  # or an outage lowers the mean
            values = np.where((values == 0) & (channels < served.record.targets), np.nan, values)
        heard = self.heard.copy()
        np.maximum.at(heard, sensors, steps)
        with self.store.transaction():
            self.store.write("readings", Cells(steps, parts, self._places[sensors, channels], values))
            self.store.set("received", received := time.time())
        self.heard, self.received = heard, received
        present = self._find_present()
        if before is not None and present is not None and present > before:
            with suppress(NoForecast):  # so that a step has a forecast to score, though nobody asked for it
                self.forecast()
            self._advance(before, present)
        self.present = present
        self._changed()
        return receipt

    def _advance(self, before: int, present: int) -> None:
        """Learn from the intervals whose time has come, and drop what is too old."""
        horizon = self.served.horizon
        # Only those that were due in the last horizon or later: a reading may be that late, and still count.
        origins, issued = self.issued(range(before - 2 * horizon, before + 1))
        due = origins[:, None] + 1 + np.arange(horizon)
        with self.store.transaction():
            if (ripe := (due > before - horizon) & (due <= present)).any():
                due, bounds = due[ripe], issued.quantiles[ripe]
                read = self.sound(range(due.min(), due.max() + 1)).values[due - due.min()]
                read = read[..., : self.served.record.targets]
                self.intervals.observe(bounds[..., 0], bounds[..., -1], read, due, present)
                self.store.set(f"intervals {self.served.id}", self.intervals.state())
            self.store.trim(present - self.keep)

    def add_known(self, table: Any) -> dict[str, Any]:
        """From a DataFrame or a path. It replaces the values of its steps, or a whole list of events."""
        record, clock, options = self.served.record, self.served.clock, self.served.config.data
        if (inputs := record.context.known) is None:
            raise InputError("The run was trained without inputs known ahead.")
        known = read_known(table, record.sensors, options, options.known_columns, inputs.columns)
        ends = clock.position(known.times.append(known.times + pd.to_timedelta(known.lasting)))
        first, stop = int(np.nanmin(ends)), int(np.nanmax(ends)) + 1
        if self.present is not None:
            first, stop = (
                max(first, self.present - self.keep),
                min(stop, self.present + clock.steps_in(KNOWN_AHEAD)),
            )
        if listing := inputs.columns.listing:
            stop = max(stop, first + 2)  # a list may hold past events alone
        if stop <= first:
            raise InputError(f"{known.source}: its times are far from the feed's. Correct them.")
        check_memory(64 * (stop - first) * self._known_places.size, f"{known.source}: its span of time")
        sources = (table, None) if options.known_columns else (None, table)
        values = known_like(record, options, clock.times(range(first, stop)), *sources)
        assert values is not None
        rows, owners, features = filled = np.nonzero(~np.isnan(values) & ((values != 0) | (not listing)))
        with self.store.transaction():
            if listing:
                self.store.clear("known")
                self.store.set("listed", True)
            self.store.write(
                "known", Cells(first + rows, 0 * rows, self._known_places[owners, features], values[filled])
            )
        self._changed()
        return {"steps": len(np.unique(rows)), "until": clock.spell(first + rows[-1]) if len(rows) else None}

    def now(self) -> int:
        if self.present is None:
            raise NoForecast("There are no readings yet. Send some to POST /readings.")
        return self.present

    def last(self, count: int) -> range:
        """So many steps up to the present, or as many as are stored, but at least a window."""
        stop = self.now() + 1
        return range(min(max(stop - count, self.kept().start), stop - self.served.window), stop)

    def readings(self, steps: range) -> Series:
        """As they were sent, but for zeros that mean an outage."""
        values = self.store.read("readings", steps, self._places)
        if self.served.record.zeros == "missing":
            mask_zeros(values, self.served.record.targets)
        return self.served.series(values, steps)

    def sound(self, steps: range) -> Series:
        """The readings that a forecast is scored against."""
        series, limits = self.readings(steps), self.served.record.channel_limits
        screen = self.served.config.data.screen
        return replace(series, values=without_impossible(series.values, limits)) if screen else series

    def issued(self, steps: range) -> tuple[np.ndarray, Forecast[np.ndarray]]:
        """Those of `steps` that this run issued a forecast from, and the forecasts."""
        record = self.served.record
        shape = self.served.horizon, len(record.sensors), record.targets, len(KEPT_LEVELS)
        origins, quantiles = self.store.issued(self.served.id, steps, shape)
        return origins, Forecast(quantiles, KEPT_LEVELS)

    def recent(self) -> Recent:
        served = self.served
        return read_recent(self.readings(self.last(served.reach)), served.record, served.config, {})

    def forecast(self) -> Issued:
        """It is made once for each state of the store, and kept there."""
        if self._issued is None:
            served, now = self.served, self.now()
            with noting() as notes:
                recent = self.recent()
                try:
                    times, forecast = served.predictor.distribution(recent.series, self._known_at)
                except InputError as error:
                    raise NoForecast(str(error).replace("Give --known", "Send POST /known")) from None
            forecast = self.intervals.widen(forecast, served.record.non_negative)
            with self.store.transaction():
                self.store.issue(served.id, now, np.stack([forecast.at(each)[0] for each in KEPT_LEVELS], -1))
            self._issued = Issued(times, forecast, recent.status, notes)
        return self._issued

    def _known_at(self, times: pd.DatetimeIndex) -> np.ndarray | None:
        if (inputs := self.served.record.context.known) is None:
            return None
        if inputs.columns.listing and not self.store.get("listed"):
            raise InputError("The run reads a list of events, and none has come. Send it to POST /known.")
        stop = self.now() + 1 + self.served.horizon
        values = self.store.read("known", range(stop - len(times), stop), self._known_places)
        return np.nan_to_num(values) if inputs.columns.listing else values

    def find(self, names: list[str]) -> list[int]:
        """The places of these sensors, or of all if none is named."""
        places = [self.served.find(name) for name in names]
        if unknown := [name for name, place in zip(names, places, strict=True) if place < 0]:
            raise InputError(f"The run has no sensor {listed(unknown)}. GET /sensors lists them.")
        return places or list(range(len(self.heard)))
