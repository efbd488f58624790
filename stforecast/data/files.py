"""The readings in a file, or in a folder of files."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from stforecast.data.tables import headings
from stforecast.data.tables.contents import open_content
from stforecast.data.tables.layouts import from_table
from stforecast.data.tables.layouts.array import from_array
from stforecast.data.tables.readings import Readings, Request, join
from stforecast.errors import InputError
from stforecast.io.file import FileOptions
from stforecast.io.formats import PACKINGS
from stforecast.io.spelling import counted, listed
from stforecast.io.table import Array, Table, as_text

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
    parts, names, others = [], [], []
    for path in _files(folder):
        if (readings := _read_unless_graph(path, request, layout)) is None:
            others.append(path.name)
        else:
            parts.append(readings)
            names.append(Path(path.name.removesuffix(path.suffix * (path.suffix in PACKINGS))).stem)
    if not parts:
        raise InputError(f"{folder}: the folder holds no file of readings. Give one that does, or a file.")
    request.notes.append(f"Read {counted(len(parts), 'file')} from the folder.")
    if others:
        request.notes.append(f"Left out {listed(others)}: graphs or locations, not readings.")
    if _one_for_each_sensor(parts):
        request.notes.append("Took each file for one sensor, named as the file is.")
        parts = [
            replace(part, sensors=[name], codes=np.zeros(len(part.values), np.int64))
            for part, name in zip(parts, names, strict=True)
        ]
    return join(str(folder), parts)


def _one_for_each_sensor(parts: list[Readings]) -> bool:
    """Each file has one column of readings, named for the quantity, and the files share their times."""
    first = parts[0]
    if len(parts) < 2 or len(first.sensors) > 1 or re.search(r"\d", first.sensors[0]):
        return False
    if any(part.sensors != first.sensors or part.codes is not None or part.stamps is None for part in parts):
        return False
    return pc.mean(pc.is_in(as_text(first.stamps), as_text(parts[1].stamps))).as_py() > 0.5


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
        content.holding("time") or content.holding("clock") or content.named(headings.TIME, "year")
    )
