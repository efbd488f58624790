"""A table, before it is given a format."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from stforecast.formatting import format_number

BOLD = "Bold is the lowest in its column, which alone does not make a difference real."


@dataclass(frozen=True)
class Number:
    """A figure in a cell. It is rounded for reading, and whole in CSV."""

    value: float | None
    spec: str | None = None  # as for `format`; by default `format_number`
    sd: float | None = None
    best: bool = False

    def __post_init__(self) -> None:
        str(self)  # what is no number fails here, while the file that it came from can still be named

    @property
    def value_text(self) -> str:
        if self.value is None or self.spec is None:
            return format_number(self.value)
        return f"{self.value:{self.spec}}"

    @property
    def sd_text(self) -> str:
        """Empty if it has none."""
        return "" if self.value is None or self.spec is None or self.sd is None else f"{self.sd:{self.spec}}"

    def __str__(self) -> str:
        return f"{self.value_text} ± {self.sd_text}" if self.sd_text else self.value_text


Cell = str | Number


@dataclass(frozen=True)
class ReportTable:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    notes: Sequence[str] = ()
    bands: Sequence[str] = ()  # a heading above each column; neighbours that have the same one share it
    grouped: bool = False  # the first column names a group of neighbouring rows
    highlighted: Sequence[int] = ()  # rows that a page tints. A cell of each says why

    def with_columns(self, places: Sequence[int]) -> "ReportTable":
        return replace(
            self,
            header=[self.header[at] for at in places],
            rows=[[row[at] for at in places] for row in self.rows],
            bands=[self.bands[at] for at in places] if self.bands else (),
        )

    def without_groups(self) -> "ReportTable":
        """For a format that names each group above its rows."""
        return replace(self.with_columns(range(self.grouped, len(self.header))), grouped=False)

    @property
    def label_count(self) -> int:
        """How many first columns name a row, and so are repeated where the table is cut into panels."""
        count = 1 + self.grouped
        names_repeat = len({tuple(row[:count]) for row in self.rows}) < len(self.rows)
        return count + (names_repeat and len(self.header) > count + 1 and not self.numeric[count])

    @property
    def flat_header(self) -> list[str]:
        bands = self.bands or [""] * len(self.header)
        return [f"{band}: {name}" if band else name for band, name in zip(bands, self.header, strict=True)]

    @property
    def band_spans(self) -> list[tuple[str, int]]:
        """Each band, and how many columns it lies over."""
        return [(band, len(list(same))) for band, same in itertools.groupby(self.bands)]

    @property
    def caption(self) -> str:
        """The notes, for the formats that have bold type."""
        marked = any(isinstance(cell, Number) and cell.best for row in self.rows for cell in row)
        return " ".join([*self.notes, BOLD] if marked else self.notes)

    @property
    def numeric(self) -> list[bool]:
        return [any(isinstance(row[at], Number) for row in self.rows) for at in range(len(self.header))]


def one_line(text: str) -> str:
    """A line break would end a row, and a control character could command a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).strip()
