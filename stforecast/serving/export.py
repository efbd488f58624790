"""`GET /readings`, in pieces: a long table with a column for each channel, which a post and `update` take."""

import csv
import io
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from stforecast.data.series import Series
from stforecast.io.formulas import escape_formula
from stforecast.serving.live import Live
from stforecast.serving.news import NEVER, NOWHERE
from stforecast.serving.store import Kind

PIECE_CELLS = 2**15  # that are written at once
STORED_CELLS = 2**20  # that are read at once, for however few sensors


class Piece(NamedTuple):
    kind: Kind
    steps: range


class Export:
    """Its making and `read` belong on the feed's thread."""

    def __init__(
        self,
        live: Live,
        sensors: list[str],
        steps: int | None,
        format: Literal["json", "csv"],
        misdated: bool,
    ) -> None:
        record = live.served.record
        self._history, self._misdated, self._is_csv = live.history, misdated, format == "csv"
        self._places, self._channels = live.find(sensors), record.channels
        names = [record.sensors[place] for place in self._places]
        self._names = np.array([*map(escape_formula, names)] if self._is_csv else names, object)
        self._written = np.zeros(len(names), bool)  # [sensor]
        self._last_time: str | None = None
        self.media_type = "text/csv" if self._is_csv else "application/json"

        spans: dict[Kind, range] = {"readings": live.history.kept()}
        if misdated:
            first_doubted = int(live.history.time.senders.doubted_from.min())
            spans = {"aside": range(NEVER, NOWHERE), "readings": range(first_doubted, NOWHERE)}
        elif steps is not None and live.present is not None:
            spans = {"readings": live.last(steps)[-steps:]}
        most = min(PIECE_CELLS // len(names), STORED_CELLS // len(record.sensors)) // len(record.channels)
        self.pieces = [
            Piece(kind, steps)
            for kind, span in spans.items()
            for steps in live.store.pieces(kind, span, most)
        ]

    def read(self, piece: Piece) -> Series:
        if self._misdated:
            return self._history.misdated(piece.kind, piece.steps)
        return self._history.readings(piece.steps)

    def opening(self) -> str:
        return _csv([["timestamp", "sensor", *map(escape_formula, self._channels)]]) if self._is_csv else "["

    def text(self, series: Series) -> str:
        values = series.values[:, self._places]
        rows, columns = np.nonzero(~np.isnan(values).all(2))
        if not len(rows):
            return ""
        times = np.array([time.isoformat() for time in series.index], object)
        labels = {"timestamp": times[rows], "sensor": self._names[columns]}
        table = pd.DataFrame(labels | dict(zip(self._channels, values[rows, columns].T, strict=True)))
        separator = "," if self._written.any() else ""
        self._written[columns], self._last_time = True, times[rows[-1]]
        if self._is_csv:
            return str(table.to_csv(index=False, header=False, lineterminator="\n"))
        return separator + str(table.to_json(orient="records", double_precision=15)[1:-1])

    def closing(self) -> str:
        """In a CSV, a silent sensor has one empty row, since `update` drops a sensor that the data lacks."""
        if not self._is_csv:
            return "]"
        if self._misdated or self._last_time is None:
            return ""
        blanks = [""] * len(self._channels)
        return _csv([[self._last_time, name, *blanks] for name in self._names[~self._written]])


def _csv(rows: list[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
