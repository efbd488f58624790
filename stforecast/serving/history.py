"""The feed's readings: taking a post in, setting misdated ones aside, and reading them back."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stforecast.data.quantities import SPEED_UNIT
from stforecast.data.series import Series
from stforecast.errors import InputError, warn
from stforecast.formatting import format_duration
from stforecast.io.spelling import counted, listed
from stforecast.reading.time.feed import CLOCK_ERROR
from stforecast.serving.admission import Admission
from stforecast.serving.averaging import series_of, with_repeats_averaged
from stforecast.serving.leaps import Leap
from stforecast.serving.migration import recall_present
from stforecast.serving.news import NEVER, NOWHERE, News, Scales
from stforecast.serving.present import Ruling, Timekeeper
from stforecast.serving.sent import Sent
from stforecast.serving.served import Served
from stforecast.serving.store import Cells, Kind, Store, StoredRows

NEAR, NEAR_STEPS = pd.Timedelta(minutes=15), 3  # whichever is longer
PIECE_CELLS = 2**20  # that are read at once


class Post(NamedTuple):
    """A post that has been judged, and is yet to be stored."""

    cells: Cells
    sensors: np.ndarray  # [cell]
    time: Timekeeper  # as it will be afterwards
    ruling: Ruling
    receipt: dict[str, Any]


class ReadingLog:
    """Its making and `write` belong inside a transaction."""

    def __init__(self, store: Store, served: Served, keep: pd.Timedelta) -> None:
        record, clock = served.record, served.clock
        self._store, self._served = store, served
        store.keep_to(clock)
        # A wide table leaves its one channel unnamed, and a long one names it.
        channels = [name.casefold() for name in record.channels] if record.channels[1:] else ["value"]
        self._keep_to_units(channels)
        self._places = store.places("readings", record.sensors, channels)
        self._piece = max(PIECE_CELLS // self._places.size, 1)  # in steps
        scales = Scales(
            near=max(clock.steps_in(NEAR), NEAR_STEPS),
            far=max(clock.steps_in(CLOCK_ERROR), served.window),
            window=max(served.window, 2),
            keep=max(clock.steps_in(keep), served.reach),
        )
        saved = store.get("time")
        self.time = Timekeeper(self._places[:, 0], scales, saved)
        if saved is None and store.span():
            recall_present(self.time, store, self._places, clock, self._piece)
            store.set("time", self.time.saved())
        self.heard = self._last_steps()  # [sensor]: the step of its last reading

    def _keep_to_units(self, channels: list[str]) -> None:
        """Stored speeds must not be read as another run's counts, nor mph as km/h."""
        record, units = self._served.record, self._store.get("units") or {}
        for channel, unit in zip(channels, record.units or (), strict=False):
            stored = units.setdefault(channel, unit)
            if _kind_of(stored) != _kind_of(unit):
                raise InputError(
                    f"The run forecasts {unit}, and the readings in {self._store.folder} are in {stored}. "
                    "Serve it with a --store of its own."
                )
        if units:
            self._store.set("units", units)

    def _last_steps(self) -> np.ndarray:
        heard = np.full(len(self._places), NEVER)
        for piece in reversed(self._store.pieces("readings", self._store.span(), self._piece)):
            rows = self._store.read("readings", piece, self._places)
            read = ~np.isnan(rows.values).all(2)
            heard = np.maximum(heard, np.where(read, rows.steps[:, None], NEVER).max(0))
            if heard.min() > NEVER:
                break
        return heard

    def judge(self, sent: Sent) -> Post:
        """Changes nothing yet."""
        moment, time = self._served.clock.moment(), self.time.copy()
        admission = Admission(sent, self._served, moment)
        places = self._places[admission.sensors, sent.channels]
        offered, sensors = Cells(admission.steps, admission.parts, places, sent.values), admission.sensors
        cells, senders = offered.take(admission.taken), sensors[admission.taken]

        stored = self._store.find("readings", cells)
        if self._served.config.data.repeats == "average":
            cells = with_repeats_averaged(cells, sent.channels[admission.taken], stored, self._served)

        # A poller that sends the same rows again says nothing of the time.
        values = cells.values.astype(np.float32)
        before = NOWHERE if time.present is None else time.present
        is_ahead = cells.steps > before + time.scales.near
        is_aside = np.zeros(len(values), bool)
        is_aside[is_ahead] = self._store.find("aside", cells.take(is_ahead)) == values[is_ahead]
        is_news = ((stored != values) | ((cells.steps > before) & ~is_ahead)) & ~is_aside
        news = News(cells.steps[is_news], senders[is_news], ~np.isnan(stored[is_news]))
        ruling = time.hear(news, moment, checked=sent.may_leap)
        if time.present is None:
            return Post(cells, senders, time, ruling, admission.receipt())

        valid = admission.taken
        self._reject_distant(admission, time, ruling)
        stays_aside = is_aside & (cells.steps > time.present + time.scales.near)
        is_doubted = admission.taken[valid] & (
            stays_aside | (cells.steps >= time.senders.doubted_from[senders])
        )
        if is_doubted.any():
            names = [self._served.record.sensors[sensor] for sensor in np.unique(senders[is_doubted])]
            warn(
                f"{counted(is_doubted.sum(), 'reading')} of {listed(names, 5)} came for well after the "
                f"present, {self._served.clock.spell(time.present)}. They count if the network follows."
            )
        kept = admission.taken[valid] & ~stays_aside
        return Post(cells.take(kept), senders[kept], time, ruling, admission.receipt())

    def _reject_distant(self, admission: Admission, time: Timekeeper, ruling: Ruling) -> None:
        assert time.present is not None
        steps, served = admission.steps, self._served
        if ruling.too_far:
            refused = [(block.first, block.last, sensors) for block, sensors in ruling.too_far]
            firsts, lasts, senders = zip(*refused, strict=True)
            blocks = np.searchsorted(firsts, steps, "right") - 1
            count = len(self._places)
            pairs = np.concatenate([block * count + sensors for block, sensors in enumerate(senders)])
            in_block = (steps <= np.array(lasts)[blocks]) & np.isin(blocks * count + admission.sensors, pairs)
            admission.reject(
                in_block & (steps > time.present + time.scales.far),
                f"its time is far in the future of the feed, which is at {served.clock.spell(time.present)}. "
                f"If the feed has skipped ahead, send {served.window} steps in one request.",
            )
        if self.time.present is not None and not ruling.takes_any_age:
            age = format_duration(served.clock.seconds(time.scales.keep))
            oldest = min(self.time.oldest(), time.oldest())
            admission.reject(steps < oldest, f"it is older than the {age} that the store keeps.")

    def write(self, post: Post) -> None:
        """It replaces `time` and `heard`, so put them back if the transaction fails."""
        misdated_from = post.ruling.misdated_from
        self._move("readings", "aside", misdated_from, NOWHERE)
        self._store.write("readings", post.cells)
        for restored in post.ruling.restored:
            self._move("aside", "readings", np.full(len(self._places), restored.start), restored.stop)
        self._store.set("time", post.time.saved())
        if post.time.present != self.time.present and (expired := post.time.expired()) is not None:
            assert post.time.present is not None
            self._store.trim(range(expired, post.time.present + post.time.scales.keep))
        self.time = post.time
        self.heard = self._last_steps() if (misdated_from != NOWHERE).any() else self.heard.copy()
        np.maximum.at(self.heard, post.sensors, post.cells.steps)

    def _move(self, source: Kind, target: Kind, starts: np.ndarray, stop: int) -> None:
        """Each sensor's readings from its own start. One that comes back never replaces a later one."""
        if starts.min() >= stop:
            return
        for piece in self._store.pieces(source, range(int(starts.min()), stop), self._piece):
            rows = self._store.read(source, piece, self._places)
            chosen = ~np.isnan(rows.values) & (rows.steps[:, None] >= starts)[..., None]
            row, sensor, channel = np.nonzero(chosen)
            cells = Cells(
                rows.steps[row], rows.parts[row], self._places[sensor, channel], rows.values[chosen]
            )
            if target == "readings":
                cells = cells.take(np.isnan(self._store.find(target, cells)))
            self._store.write(target, cells)
            self._store.write(source, cells._replace(values=np.full(len(cells.values), np.nan)))

    def kept(self) -> range:
        """The steps that have readings, but for strays far from the present."""
        if self.time.present is None:
            return range(0)
        span = self._store.span()
        return range(
            max(span.start, self.time.oldest()), min(span.stop, self.time.present + self.time.scales.far + 1)
        )

    def readings(self, steps: range) -> Series:
        return series_of(self.as_sent(steps), steps, self._served)

    def as_sent(self, steps: range) -> StoredRows:
        """Without those whose dates are in doubt."""
        rows = self._store.read("readings", steps, self._places)
        if (doubted_from := self.time.senders.doubted_from).min() < steps.stop:
            rows.values[rows.steps[:, None] >= doubted_from] = np.nan
        return rows

    def misdated(self, kind: Kind, steps: range) -> Series:
        """Those that were set aside, or else those among the readings whose dates are still in doubt."""
        rows = self._store.read(kind, steps, self._places)
        if kind == "readings":
            rows.values[rows.steps[:, None] < self.time.senders.doubted_from] = np.nan
        return series_of(rows, steps, self._served)

    def doubtful_leap(self) -> Leap | None:
        """The latest over a gap of a window or more, if fewer posts than a window's steps bear it out."""
        window = self.time.scales.window
        for leap in reversed(self.time.leaps):
            if not leap.on_time and min(leap.steps, leap.moves) < window <= leap.gap:
                return leap
        return None


def _kind_of(unit: str) -> str:
    """However it is spelled."""
    unit = unit.strip().casefold()
    if not SPEED_UNIT.fullmatch(unit):
        return "no speed"
    return (
        "km/h" if unit.startswith(("km", "kp", "kilo")) else "mph" if unit.startswith(("mp", "mi")) else unit
    )
