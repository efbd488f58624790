"""A run on a live feed: what is stored, and the forecast from the present."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from stforecast.data.batch import LOWER, MEDIAN, UPPER, QuantileForecast
from stforecast.data.series import Series
from stforecast.errors import InputError, warnings_held
from stforecast.evaluation.adaptive import AdaptiveIntervals
from stforecast.io.spelling import listed
from stforecast.runs.use.context import UncoveredHorizon
from stforecast.runs.use.recent import Recent, read_recent
from stforecast.serving.database import StoreFailure
from stforecast.serving.history import Post, ReadingLog
from stforecast.serving.known import KnownLog
from stforecast.serving.sent import Sent
from stforecast.serving.served import Served, version_of
from stforecast.serving.store import Store

KEPT_LEVELS = (LOWER, MEDIAN, UPPER)  # of an issued forecast
EARLIER = "before a leap: "  # begins the stored name of the intervals as they were then
log = logging.getLogger("stforecast.serving")


class NoForecast(InputError):
    """The request is sound, but the server lacks readings or known inputs."""


class Issued(NamedTuple):
    times: pd.DatetimeIndex  # [horizon]
    forecast: QuantileForecast[np.ndarray]
    status: np.ndarray  # [sensor]
    unheard: np.ndarray  # [sensor]: it has no sound reading of any target in the window
    latest: np.ndarray  # [time, sensor, target]: the last screened readings, as many as an outlook shows
    notes: list[str]


class Live:
    """For one thread at a time."""

    def __init__(
        self,
        run: Path,
        store: Path,
        keep: pd.Timedelta,
        model: str | None = None,
        coordinates: Path | None = None,
    ) -> None:
        self._path, self._model, self._keep, self._coordinates = run, model, keep, coordinates
        self.replay: Literal["playing", "ended"] | None = None
        self.revision = 0
        self.unwritten: str | None = None  # why a write failed, until readings are stored again
        served = Served(run, model, coordinates)
        try:
            self.store = Store(store)
            try:
                self._take_up(served)
            except (InputError, StoreFailure):
                self.store.close()
                raise
        except StoreFailure as failure:
            raise InputError(str(failure)) from None

    def _take_up(self, served: Served) -> None:
        with self.store.transaction():
            served.clock = self.store.resumed(served.clock)
            history = ReadingLog(self.store, served, self._keep)
            known = KnownLog(self.store, served) if served.record.context.known else None
            intervals = _intervals(self.store.get(f"intervals {served.id}"), served, history.time.present)
        self.served, self.history, self._known, self.intervals = served, history, known, intervals
        self._tried, self._awaits_store = served.version, False
        self.refusal: str | None = None  # why the run that is now at the path is not the one served
        self._changed()

    def look_for_update(self) -> None:
        """Serve the run that the path now leads to. If that fails, the old one goes on."""
        if (version := version_of(self._path)) == self._tried:
            return
        self._tried, self.refusal = version, None
        if version == self.served.version:
            return
        try:
            self._take_up(Served(self._path, self._model, self._coordinates))
            log.info("Now serving %s.", self.served.path)
        except (InputError, StoreFailure) as error:
            self._awaits_store = isinstance(error, StoreFailure)
            self.refusal = f"The new run was not taken up, and the old one goes on. {error}"
            log.warning(self.refusal)

    def _changed(self) -> None:
        self.revision += 1
        self._issued: Issued | None = None

    @property
    def present(self) -> int | None:
        return self.history.time.present

    def add(self, sent: Sent) -> dict[str, Any]:
        """Returns the receipt, once what it accepted is on disk."""
        post, before = self.history.judge(sent), self.present
        after = post.time.present
        if after is None or (not len(post.sensors) and post.time.saved() == self.history.time.saved()):
            return post.receipt
        if before is not None and after > before:
            with suppress(NoForecast):  # so that a step has a forecast to score, though nobody asked for it
                self.forecast()

        time, heard = self.history.time, self.history.heard
        at_present = np.abs(sent.positions - after) < 1  # a late or misdated row may be of another season
        clock = self.served.clock.following(sent.offsets[at_present], after)
        try:
            with self.store.transaction():
                self.history.write(post)
                if clock != self.served.clock:
                    self.store.set("offsets", clock.shown)
                intervals = self.intervals if before is None else self._adapted(before, post)
        except StoreFailure as failure:
            self.history.time, self.history.heard = time, heard
            self.unwritten = str(failure)
            raise
        self.intervals, self.served.clock = intervals, clock
        self.unwritten = None
        if self._awaits_store:
            self._tried, self._awaits_store = self.served.version, False
        self._changed()
        return post.receipt

    def _adapted(self, before: int, post: Post) -> AdaptiveIntervals:
        """The intervals, once the present has moved from `before`. Each leap keeps them as they were."""
        present, served = self.now(), self.served
        if present == before:
            return self.intervals
        name, state = f"intervals {served.id}", self.intervals.state()
        if (undone := post.ruling.undone) is not None:  # they have learned from misdated readings
            state = self.store.get(f"{EARLIER}{name} {undone.left}") or state
            self.store.withdraw(present if undone.left is None else undone.left)
        earlier = {f"{EARLIER}{name} {leap.left}" for leap in post.time.leaps}
        if f"{EARLIER}{name} {before}" in earlier:
            self.store.set(f"{EARLIER}{name} {before}", state)
            self.store.forget(EARLIER, but=earlier)
        intervals = _intervals(state, served, present)
        if present > before:
            self._learn(intervals, before, present)
        self.store.set(name, intervals.state())
        return intervals

    def _learn(self, intervals: AdaptiveIntervals, before: int, present: int) -> None:
        """From the forecasts whose time has come."""
        horizon = self.served.horizon
        # Only those that were due in the last horizon or later: a reading may be that late, and still count.
        origins, issued = self.issued(range(before - 2 * horizon, before + 1))
        due = origins[:, None] + 1 + np.arange(horizon)
        ripe = (due > before - horizon) & (due <= present)
        if ripe.any():
            due, bounds = due[ripe], issued.quantiles[ripe]
            read = self.sound(range(due.min(), due.max() + 1)).values[due - due.min()]
            read = read[..., : self.served.record.targets]
            intervals.observe(bounds[..., 0], bounds[..., -1], read, due, present)

    def add_known(self, table: Any) -> dict[str, Any]:
        """From a DataFrame or a path."""
        if self._known is None:
            raise InputError("The run was trained without inputs known ahead.")
        try:
            receipt = self._known.add(table, self.history.time)
        except StoreFailure as failure:
            self.unwritten = str(failure)
            raise
        self._changed()
        return receipt

    def now(self) -> int:
        if self.present is None:
            raise NoForecast("There are no readings yet. Send some to POST /readings.")
        return self.present

    def last(self, count: int) -> range:
        """So many steps up to the present, or as many as are stored, but at least a window."""
        stop = self.now() + 1
        return range(min(max(stop - count, self.history.kept().start), stop - self.served.window), stop)

    def shown_past(self) -> range:
        """The steps up to the present that an outlook shows."""
        return range(self.now() + 1 - self.served.shown_steps, self.now() + 1)

    def readings(self, steps: range) -> Series:
        """As they were sent, but for zeros that mean an outage and, in a mean, impossible readings."""
        return self.history.readings(steps)

    def sound(self, steps: range) -> Series:
        """The readings that a forecast is scored against."""
        served = self.served
        if not served.config.data.screen:
            return self.readings(steps)
        earlier = served.screen.flat.lookback(served.record.freq)
        series = self.readings(range(steps.start - earlier, steps.stop))
        series = served.screen.apply(series, since=earlier).series
        return replace(series, values=series.values[earlier:], index=series.index[earlier:], flat=None)

    def issued(self, steps: range) -> tuple[np.ndarray, QuantileForecast[np.ndarray]]:
        """Those of `steps` that this run issued a forecast from, and the forecasts."""
        record = self.served.record
        shape = self.served.horizon, len(record.sensors), record.targets, len(KEPT_LEVELS)
        origins, quantiles = self.store.issued(self.served.id, steps, shape)
        return origins, QuantileForecast(quantiles, KEPT_LEVELS)

    def recent(self) -> Recent:
        served = self.served
        return read_recent(
            self.readings(self.last(max(served.reach, served.shown_steps))),
            served.record,
            served.config,
            served.screen,
            {},
        )

    def forecast(self) -> Issued:
        """It is made once for each state of the store, and kept there if the disk allows."""
        if self._issued is None:
            served, now = self.served, self.now()
            with warnings_held() as notes:
                recent = self.recent()
                try:
                    times, forecast = served.predictor.distribution(recent.series, self._known_at)
                except UncoveredHorizon as error:
                    raise NoForecast(error.advising("Send POST /known")) from None
                except InputError as error:
                    raise NoForecast(str(error)) from None
            forecast = self.intervals.widen(forecast, served.record.bounds)
            quantiles = np.stack([forecast.at(level)[0] for level in KEPT_LEVELS], -1)
            try:
                with self.store.transaction():
                    self.store.issue(served.id, now, quantiles)
            except StoreFailure as failure:
                self.unwritten = str(failure)
            targets = recent.series.values[:, :, : served.record.targets]
            unheard = np.isnan(targets[-served.window :]).all((0, 2))
            latest = targets[-served.shown_steps :].copy()
            self._issued = Issued(times, forecast, recent.status, unheard, latest, notes)
        return self._issued

    def _known_at(self, times: pd.DatetimeIndex) -> np.ndarray | None:
        stop = self.now() + 1 + self.served.horizon
        return None if self._known is None else self._known.at(range(stop - len(times), stop))

    def find(self, names: list[str]) -> list[int]:
        """The places of these sensors, or of all if none is named."""
        sensors = self.served.sensors
        unknown = [name for name in names if name not in sensors]
        if unknown:
            raise InputError(f"The run has no sensor {listed(unknown)}. GET /sensors lists them.")
        return [sensors.find(name) for name in names] or list(range(len(sensors)))


def _intervals(state: dict[str, Any] | None, served: Served, present: int | None) -> AdaptiveIntervals:
    record = served.record
    if state is None or present is None:
        return AdaptiveIntervals(len(record.sensors), record.targets, record.freq)
    intervals = AdaptiveIntervals.restored(state, record.freq)
    intervals.counted = np.minimum(intervals.counted, present)  # or one that went back would learn no more
    return intervals
