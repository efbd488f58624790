"""Where in a source something lies, for messages."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from stforecast.io.spelling import shown


@dataclass(frozen=True)
class Place:
    source: str
    row: int | None = None  # from 1, as an editor counts it
    column: str | None = None
    time: pd.Timestamp | None = None  # in place of a row, where the file is no longer at hand

    def __str__(self) -> str:
        return ", ".join([self.source, *self._parts()])

    def within(self, source: str) -> str:
        """Without the name of its source, if that is `source`."""
        return ", ".join(self._parts()) if source == self.source else str(self)

    def _parts(self) -> list[str]:
        parts = []
        if self.row is not None:
            parts.append(f"row {self.row}")
        if self.time is not None:
            parts.append(str(self.time))
        if self.column is not None:
            parts.append(f"column {shown(self.column)}")
        return parts


Where = Callable[[int], Place]  # from a row's position among those that were read
