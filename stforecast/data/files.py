"""The readings in a file, or in a folder of files."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from stforecast.data.stations import named_by_path
from stforecast.data.tables import headings
from stforecast.data.tables.contents import open_content
from stforecast.data.tables.layouts import from_table
from stforecast.data.tables.layouts.array import from_array
from stforecast.data.tables.readings import NoReadings, Readings, Request, join
from stforecast.errors import InputError
from stforecast.io.file import FileOptions
from stforecast.io.spelling import counted, listed
from stforecast.io.table import Array, Table

NO_DATA = re.compile(
    r"[._~].*|(?:readme|licen[cs]e|thumbs|desktop)\b.*|.*\.(?:md|pdf|png|jpg|html|json|ya?ml)"
)
Layout = Callable[[Table, Request], Readings]


def read_path(path: Path, request: Request, layout: Layout = from_table) -> Readings:
    if os.path.isdir(path):  # noqa: PTH112 - pathlib's raises where a name is too long or forbidden
        return _read_folder(path, request, layout)
    if (readings := _read_unless_graph(path, request, layout)) is None:
        raise InputError(f"{path}: it holds a graph or locations, not readings. Give it to --graph.")
    return readings


def _read_folder(folder: Path, request: Request, layout: Layout) -> Readings:
    parts, others, empty, first = {}, [], {}, len(request.notes)
    for path in _files(folder):
        try:
            if readings := _read_unless_graph(path, request, layout):
                parts[path.relative_to(folder)] = readings
            else:
                others.append(path.name)
        except NoReadings as error:
            empty[path.relative_to(folder).as_posix()] = error
    if not parts:
        raise next(iter(empty.values()), None) or InputError(
            f"{folder}: the folder holds no file of readings. Give one that does, or a file."
        )
    request.notes[first:] = _one_of_each_kind(request.notes[first:])
    request.notes.append(f"Read {counted(len(parts), 'file')} from the folder.")
    if others:
        request.notes.append(f"Left out {listed(others)}: graphs or locations, not readings.")
    if empty:
        request.notes.append(f"Left out {listed(list(empty))}: no readings to take there.")
    return join(str(folder), named_by_path(parts, request))


def _one_of_each_kind(notes: list[str]) -> list[str]:
    """A year of daily files would give hundreds of notes that differ only in a number."""
    kinds = defaultdict(list)
    for note in dict.fromkeys(notes):
        kinds[re.sub(r"such as .*|'[^']*\d[^']*'(?:, )?|\d+", "", note)].append(note)
    return [
        first + (f" Other files gave {counted(len(more), 'such note')}." if more else "")
        for first, *more in kinds.values()
    ]


def _files(folder: Path) -> list[Path]:
    """In natural order, day2 before day10, which is the order of time if the files give none."""
    paths = [path for path in folder.rglob("*") if path.is_file()]
    paths = [p for p in paths if not any(NO_DATA.fullmatch(n.lower()) for n in p.relative_to(folder).parts)]
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def _read_unless_graph(path: Path, request: Request, layout: Layout) -> Readings | None:
    options = request.options
    file_options = FileOptions(options.table, separator=options.separator, encoding=options.encoding)
    with open_content(path, file_options, options.header) as content:
        if _is_graph(content):
            return None
        return from_array(content, request) if isinstance(content, Array) else layout(content, request)


def _is_graph(content: Table | Array) -> bool:
    if isinstance(content, Array):
        square = content.ids is not None and content.values.shape == (len(content.ids),) * 2
        return square and content.stamps is None
    return bool(content.named(headings.LATITUDE, headings.ORIGIN)) and not (
        content.holding("time") or content.holding("clock") or content.named(headings.TIME, headings.YEAR)
    )
