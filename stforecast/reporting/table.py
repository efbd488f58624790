"""A table, before it is given a form."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

UNDEFINED = "n/a"
BOLD = "Bold is the lowest in its column, which alone does not make a difference real."


@dataclass(frozen=True)
class Number:
    """A figure in a cell. It is rounded for reading, and whole in CSV."""

    value: float | None
    form: str = ".3f"
    sd: float | None = None
    best: bool = False

    def __post_init__(self) -> None:
        str(self)  # what is no number fails here, while the file that it came from can still be named

    def __str__(self) -> str:
        if self.value is None:
            return UNDEFINED
        return f"{self.value:{self.form}}" + ("" if self.sd is None else f" ± {self.sd:{self.form}}")


Cell = str | Number


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    notes: Sequence[str] = ()
    bands: Sequence[str] = ()  # a heading above each column; neighbours that have the same one share it

    @property
    def flat_header(self) -> list[str]:
        bands = self.bands or [""] * len(self.header)
        return [f"{band}: {name}" if band else name for band, name in zip(bands, self.header, strict=True)]

    @property
    def caption(self) -> str:
        """The notes, for the forms that have bold type."""
        marked = any(isinstance(cell, Number) and cell.best for row in self.rows for cell in row)
        return " ".join([*self.notes, BOLD] if marked else self.notes)

    @property
    def numeric(self) -> list[bool]:
        return [any(isinstance(row[at], Number) for row in self.rows) for at in range(len(self.header))]


def figure(value: float | None, digits: int = 3) -> str:
    return str(Number(value, f".{digits}f"))


def form_for(size: float | None) -> str:
    """A format that shows four digits of figures about as large as `size`, whatever the data's units."""
    return f".{min(max(3 - math.floor(math.log10(abs(size))), 0), 9) if size else 3}f"


def inert(text: str) -> str:
    """For CSV: an apostrophe before what a spreadsheet would run as a formula. A plain number is none."""
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-]?\d+(\.\d+)?", text)
    return f"'{text}" if formula else text
