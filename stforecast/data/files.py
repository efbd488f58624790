"""The readings in a file, or in a folder of files."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from stforecast.data.stations import named_by_path
from stforecast.data.tables.contents import is_graph, open_content
from stforecast.data.tables.layouts import from_table
from stforecast.data.tables.layouts.array import from_array
from stforecast.data.tables.readings import NoReadings, Readings, Request, join
from stforecast.errors import InputError
from stforecast.io import cache
from stforecast.io.file import FileOptions
from stforecast.io.spelling import counted, listed
from stforecast.io.table import Array, Table
from stforecast.progress import tracked

NO_DATA = re.compile(
    r"[._~].*|(?:readme|licen[cs]e|thumbs|desktop)\b.*|.*\.(?:md|pdf|png|jpg|html|ipynb|json|ya?ml)"
    rf"|{cache.NAME.pattern}(?:\.lock)?"
)
T = TypeVar("T")
Layout = Callable[[Table, Request], Readings]


def read_path(path: Path, request: Request, layout: Layout = from_table) -> Readings:
    def read(file: Path) -> Readings | None:
        with open_content(file, file_options(request), request.options.header) as content:
            if is_graph(content):
                return None
            return from_array(content, request) if isinstance(content, Array) else layout(content, request)

    parts = read_each(path, request, read)
    return join(str(path), named_by_path(parts, request)) if is_folder(path) else parts[path]


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 - pathlib's raises where a name is too long or forbidden


def read_each(path: Path, request: Request, read: Callable[[Path], T | None]) -> dict[Path, T]:
    """A file, or a folder's files by their paths in it. `read` gives None for a graph."""
    if not is_folder(path):
        if (only := read(path)) is None:
            raise InputError(f"{path}: it holds a graph or locations, not readings. Give it to --graph.")
        return {path: only}
    parts, others, empty, first = {}, [], {}, len(request.notes)
    for file in tracked(files_of(path), f"reading {path}"):
        try:
            if part := read(file):
                parts[file.relative_to(path)] = part
            else:
                others.append(file.name)
        except NoReadings as error:
            empty[file.relative_to(path).as_posix()] = error
    if not parts:
        raise next(iter(empty.values()), None) or InputError(
            f"{path}: the folder holds no file of readings. Give one that does, or a file."
        )
    request.notes[first:] = _one_of_each_kind(request.notes[first:])
    request.notes.append(f"Read {counted(len(parts), 'file')} from the folder.")
    if others:
        request.notes.append(f"Left out {listed(others)}: graphs or locations, not readings.")
    if empty:
        request.notes.append(f"Left out {listed(list(empty))}: no readings to take there.")
    return parts


def kind_of_note(note: str) -> str:
    return re.sub(r"such as .*|'[^']*\d[^']*'(?:, )?|\d[\d,]*|(?<=row)s", "", note)


def _one_of_each_kind(notes: list[str]) -> list[str]:
    """A year of daily files would give hundreds of notes that differ only in a number."""
    kinds = defaultdict(list)
    for note in dict.fromkeys(notes):
        kinds[kind_of_note(note)].append(note)
    return [
        first + (f" Other files gave {counted(len(more), 'such note')}." if more else "")
        for first, *more in kinds.values()
    ]


def files_of(folder: Path) -> list[Path]:
    """In natural order, day2 before day10, which is the order of time if the files give none."""
    if not is_folder(folder):
        return [folder]
    paths = [path for path in folder.rglob("*") if path.is_file()]
    paths = [p for p in paths if not any(NO_DATA.fullmatch(n.lower()) for n in p.relative_to(folder).parts)]
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def file_options(request: Request, scratch: Path | None = None) -> FileOptions:
    options = request.options
    return FileOptions(options.table, separator=options.separator, encoding=options.encoding, scratch=scratch)
