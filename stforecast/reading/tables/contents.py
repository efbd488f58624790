"""Which of a file's sheets or arrays holds the readings, or the graph."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from stforecast.data.options import ReadOptions
from stforecast.io.arrays import NamedArrays
from stforecast.io.excel import Workbook
from stforecast.io.file import FileOptions, Pieces, refusing_damage
from stforecast.io.formats import Content, open_file
from stforecast.io.limits import piece_rows
from stforecast.io.sheet import Sheet
from stforecast.io.spelling import find_name, kind_of, label, plain, shown
from stforecast.io.table import Array, Table, to_arrow
from stforecast.notes import NoteKind
from stforecast.reading.tables import headings
from stforecast.reading.tables.body import Body
from stforecast.reading.tables.header import HEAD_COLUMNS, HEAD_ROWS

READINGS_ARRAY = re.compile("data|readings|values")
GRAPH_ARRAY = re.compile(r"adj.*|graph|dist.*")
GRAPH_COLUMNS = 24  # a table of links or locations has no more
GRAPH_FILE = re.compile(r"(?:^|[^a-z])(?:adj|adjacency)(?:$|[^a-z])")  # such as LargeST's ca_rn_adj.npy


@contextmanager
def open_content(
    path: Path, options: FileOptions, headed: str | None = None, graph: bool = False
) -> Iterator[Table | Array]:
    """The one table or array of readings in a file, or with `graph` that of a graph."""
    with open_pieces(path, options, headed, graph) as pieces:
        yield next(pieces)


@contextmanager
def open_pieces(
    path: Path, options: FileOptions, headed: str | None = None, graph: bool = False
) -> Iterator[Iterator[Table | Array]]:
    """The same, some rows at a time if `options` give a folder for scratch. There is at least one piece."""

    def pieces(content: Content) -> Iterator[Table | Array]:
        with refusing_damage(str(path)):
            if isinstance(content, NamedArrays):
                content = _likely_array(content, graph)
            if isinstance(content, Workbook):
                content = _likely_sheet(content, graph)
            if isinstance(content, Array):
                yield from _sliced(content) if options.scratch else [content]
                return
            body = Body(headed, graph, options.transposed)
            for piece in content.each if isinstance(content, Pieces) else [content]:
                yield body.table(piece) if isinstance(piece, Sheet) else piece

    with open_file(path, options) as content:
        yield pieces(content)


def is_graph(content: Table | Array, options: ReadOptions | None = None) -> bool:
    if isinstance(content, Array):
        named = GRAPH_FILE.search(Path(content.source).stem.lower())
        return content.is_square and bool(content.ids or named)
    if (
        options
        and options.time_column
        and find_name(content.names, options.time_column.split("+")[0]) is not None
    ):
        return False
    if options and options.transpose and len(content.names) > GRAPH_COLUMNS:  # sensors with their coordinates
        return False
    return bool(content.named(headings.LATITUDE, headings.ORIGIN)) and not (
        content.holding("time") or content.holding("clock") or content.named(headings.TIME, headings.YEAR)
    )


def _sliced(array: Array) -> Iterator[Array]:
    shape = array.values.shape
    if not 1 <= len(shape) <= 3 or not shape[0] or hasattr(array.values, "nnz") or is_graph(array):
        yield array  # which holds no readings, and is never read
        return
    size = piece_rows(math.prod(shape[1:]))
    size += (size,) == shape[1:]  # or a piece would pass for a graph
    for first in range(0, shape[0], size):
        rows = slice(first, first + size)
        stamps = None if array.stamps is None else array.stamps[rows]
        yield replace(array, values=array.values[rows], stamps=stamps, first=first)


def _likely_sheet(book: Workbook, graph: bool) -> Sheet:
    def rank(name: str) -> tuple[bool, ...]:
        """Readings have times and numbers, and a graph has numbers alone. A cover sheet has neither."""
        head = book.sheet(name, HEAD_ROWS)
        rows = [set(map(kind_of, head.row(row)[:HEAD_COLUMNS])) for row in range(len(head.widths))]
        timed = sum({"time", "number"} <= kinds for kinds in rows) > 1
        numbers = sum("number" in kinds for kinds in rows) > 1
        return numbers, timed != graph, any(rows), book.visible[name]

    ranks = {name: rank(name) for name in book.visible}
    likely = [name for name in ranks if ranks[name] == max(ranks.values())]
    sheet = book.sheet(name := book.file.choose(list(ranks), likely, "sheet"))
    if len(ranks) > 1 and book.file.options.part is None:
        sheet.notes.add(
            NoteKind.SHEET, f"Read the sheet {shown(name)}, the only one that holds such a table."
        )
    return sheet


def _likely_array(arrays: NamedArrays, graph: bool) -> Array:
    """The readings or the graph among a file's arrays, with the times and ids that lie beside them."""
    file, layouts, load = arrays.file, arrays.layouts, arrays.load
    words = {name: plain(name.rpartition("/")[2]) for name in layouts}
    large = [name for name, (shape, _) in layouts.items() if len(shape) > 1]
    usual = GRAPH_ARRAY if graph else READINGS_ARRAY
    name = file.choose(list(layouts), [n for n in large if usual.fullmatch(words[n])] or large, "array")
    array = Array(file.source, load(name))
    if len(layouts) > 1 and file.options.part is None:
        array.notes.add(NoteKind.ARRAY, f"Read the array {shown(name)}.")

    def beside(axis: int, *patterns: re.Pattern[str]) -> np.ndarray | None:
        for other, (shape, dtype) in layouts.items():
            fits = other != name and len(shape) == 1 and shape == array.values.shape[axis : axis + 1]
            if fits and any(pattern.fullmatch(words[other]) for pattern in patterns):
                if not dtype.hasobject:
                    return load(other)
                array.notes.add(
                    NoteKind.OBJECTS, f"Left out {shown(other)}: loading Python objects could run code."
                )
        return None

    time_axis, sensor_axis = (1, 0) if file.options.transposed else (0, 1)
    if (ids := beside(sensor_axis, headings.SENSOR, headings.ID, re.compile("ids|columns"))) is not None:
        array.ids = [label(sensor) for sensor in ids.tolist()]
    times = beside(time_axis, headings.TIME)
    if times is not None and (times.dtype.kind not in "iuf" or times.min(initial=1) > 0):  # else row numbers
        array.stamps = to_arrow(pd.Index(times))
    return array
