"""A table as plain text, Markdown and CSV. In each, a name stays text."""

import csv
import io
import itertools
import re
import textwrap
from collections.abc import Sequence

from tabulate import tabulate

from stforecast.formatting import UNDEFINED
from stforecast.io.formulas import escape_formula
from stforecast.reporting.table import Cell, Number, ReportTable, one_line

NOTE_WIDTH, BAND_WIDTH, TABLE_WIDTH = 100, 17, 135  # in a terminal


def as_text(table: ReportTable) -> str:
    parts = [one_line(table.title), "\n\n".join(map(_plain, _panels(table))), *map(wrapped, table.notes)]
    return "\n".join(filter(None, parts))


def _plain(table: ReportTable) -> str:
    bands = [[textwrap.fill(band, BAND_WIDTH) for band in table.bands]] if table.bands else []
    # The header goes in as a row, since tabulate widens the columns of a real one.
    rows = [*bands, table.header, *([one_line(str(cell)) for cell in row] for row in table.rows)]
    return _laid_out(table, rows, "plain")


def _panels(table: ReportTable) -> list[ReportTable]:
    """A table that is too wide for a terminal is cut between its bands. Each part has the rows' names."""
    names = list(range(table.label_count))
    panels: list[list[int]] = []
    for _, band in itertools.groupby(range(len(names), len(table.bands)), table.bands.__getitem__):
        columns = list(band)
        if (
            panels
            and max(map(len, _plain(table.with_columns(panels[-1] + columns)).splitlines())) <= TABLE_WIDTH
        ):
            panels[-1] += columns
        else:
            panels.append(names + columns)
    return [table.with_columns(columns) for columns in panels] or [table]


def wrapped(text: str) -> str:
    """For a terminal. A path or a name is never split."""
    return textwrap.fill(one_line(text), NOTE_WIDTH, break_long_words=False, break_on_hyphens=False)


def as_markdown(table: ReportTable) -> str:
    def cell(content: Cell) -> str:
        text = markdown_text(str(content))
        return f"**{text}**" if isinstance(content, Number) and content.best else text

    rows = [[*map(cell, row)] for row in table.rows]
    body = _laid_out(table, rows, "pipe", [*map(cell, table.flat_header)])
    parts = [f"**{markdown_text(table.title)}**", body, markdown_text(table.caption)]
    return "\n\n".join(filter(None, parts)) + "\n"


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]|:(?=//)|(?<=www)\.", r"\\\g<0>", one_line(text))


def as_csv(table: ReportTable) -> str:
    """A column of means has its standard deviations in the next."""
    columns = []
    for name, *cells in zip(table.flat_header, *table.rows, strict=True):
        columns.append([name, *(getattr(cell, "value", cell) for cell in cells)])
        deviations = [getattr(cell, "sd", None) for cell in cells]
        if any(sd is not None for sd in deviations):
            columns.append([f"{name} sd", *deviations])
    csv.writer(text := io.StringIO()).writerows(map(_csv_cell, row) for row in zip(*columns, strict=True))
    return text.getvalue()


def _csv_cell(cell: object) -> object:
    return escape_formula(cell) if isinstance(cell, str) else UNDEFINED if cell is None else cell


def _laid_out(
    table: ReportTable, rows: Sequence[Sequence[str]], style: str, header: Sequence[str] = ()
) -> str:
    sides = ["right" if numeric else "left" for numeric in table.numeric]
    return tabulate(rows, header, style, colalign=sides, disable_numparse=True)
