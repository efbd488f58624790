"""The readings in a file, or in a folder of files."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from stforecast.data.options import ReadOptions
from stforecast.errors import InputError
from stforecast.io import cache
from stforecast.io.file import FileOptions
from stforecast.io.spelling import counted, listed
from stforecast.io.table import Array, Table
from stforecast.notes import Note, NoteKind, Notes
from stforecast.progress import tracked
from stforecast.reading.stations import named_by_path
from stforecast.reading.tables.contents import is_graph, open_content
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.layouts.array import from_array
from stforecast.reading.tables.reader import from_table
from stforecast.reading.tables.readings import NothingToRead, Readings, join

NO_DATA = re.compile(
    r"[._~].*|(?:readme|licen[cs]e|thumbs|desktop)\b.*|.*\.(?:md|pdf|png|jpg|html|ipynb|json|ya?ml)"
    rf"|{cache.NAME.pattern}(?:\.lock)?"
)
# The parts of a benchmark, in their order of time.
SPLITS = [
    re.compile(rf"(?<![a-z])(?:{words})(?![a-z])", re.IGNORECASE)
    for words in ("train|training", "val|vali|valid|validation|dev|eval", "test|testing")
]
T = TypeVar("T")
Layout = Callable[[Table, Given, Notes], Readings]


def read_path(path: Path, given: Given, notes: Notes, layout: Layout = from_table) -> Readings:
    def read(file: Path, notes: Notes) -> Readings | None:
        with open_content(file, file_options(given.options), given.options.header) as content:
            if is_graph(content, given.options):
                return None
            if isinstance(content, Array):
                return from_array(content, given, notes)
            return layout(content, given, notes)

    parts = read_each(path, notes, read)
    return join(str(path), named_by_path(parts, given, notes)) if is_folder(path) else parts[path]


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 - pathlib's raises where a name is too long or forbidden


def read_each(path: Path, notes: Notes, read: Callable[[Path, Notes], T | None]) -> dict[Path, T]:
    """A file, or a folder's files by their paths in it. `read` gives None for a graph."""
    if not is_folder(path):
        only = read(path, notes)
        if only is None:
            raise InputError(f"{path}: it holds a graph or locations, not readings. Give it to --graph.")
        return {path: only}
    parts, others, empty, of_files = {}, [], {}, Notes()
    for file in tracked(files_of(path), f"reading {path}"):
        try:
            part = read(file, of_files)
            if part is not None:
                parts[file.relative_to(path)] = part
            else:
                others.append(file.name)
        except NothingToRead as error:
            empty[file.relative_to(path).as_posix()] = error
    if not parts:
        raise next(iter(empty.values()), None) or InputError(
            f"{path}: the folder holds no file of readings. Give one that does, or a file."
        )
    notes.extend(map(_first_of, of_files.by_topic()))
    notes.add(NoteKind.FILES, f"Read {counted(len(parts), 'file')} from the folder.")
    if others:
        notes.add(NoteKind.FILES, f"Left out {listed(others)}: graphs or locations, not readings.")
    if empty:
        notes.add(NoteKind.FILES, f"Left out {listed(list(empty))}: no readings to take there.")
    return parts


def _first_of(alike: list[Note]) -> Note:
    """A year of daily files would give hundreds of notes that differ only in a number."""
    first, *more = alike
    if not more:
        return first
    return replace(first, text=f"{first.text} Other files gave {counted(len(more), 'such note')}.")


def files_of(folder: Path) -> list[Path]:
    """In natural order, day2 before day10 and val before test: that of time, if the files give none."""
    if not is_folder(folder):
        return [folder]
    paths = [path for path in folder.rglob("*") if path.is_file()]
    paths = [p for p in paths if not any(NO_DATA.fullmatch(n.lower()) for n in p.relative_to(folder).parts)]
    has_splits = any(SPLITS[0].search(path.relative_to(folder).as_posix()) for path in paths)

    def place(path: Path) -> str:
        name = str(path.relative_to(folder))
        for rank, split in enumerate(SPLITS if has_splits else ()):
            name = split.sub(f"split {rank} ", name)
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)

    return sorted(sorted(paths), key=place)


def file_options(options: ReadOptions, scratch: Path | None = None) -> FileOptions:
    return FileOptions(
        options.table,
        separator=options.separator,
        encoding=options.encoding,
        transposed=options.transpose,
        scratch=scratch,
    )
