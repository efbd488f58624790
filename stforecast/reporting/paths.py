"""Paths on a page. A page is shared, so it says nothing of the folders above its author's work."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from stforecast.reporting.table import Number
from stforecast.runs.store.folder import RunFolder

PATH_SETTINGS = ("context.holidays", "context.known", "model.weights", "model.name", "model.args")
T = TypeVar("T")


def relative_path(place: str, directory: str | None) -> str | None:
    """From the working `directory`. None if the way leads above the home folder, or through the root."""
    path = Path(place)
    if not path.is_absolute():
        return place
    if directory is None:
        return None
    start = Path(directory)
    shared = next((folder for folder in (start, *start.parents) if path.is_relative_to(folder)), None)
    if shared is None or shared == shared.parent or shared in Path.home().parents:
        return None
    return os.path.relpath(path, start)


def shown_paths(places: Iterable[str | None], directory: str | None) -> dict[str, str]:
    """What stands for each absolute path: a relative one or, where there is none, its last name."""
    absolute = [place for place in places if place and Path(place).is_absolute() and Path(place).name]
    return {place: relative_path(place, directory) or Path(place).name for place in absolute}


def paths_in_settings(settings: Mapping[str, Any]) -> list[str]:
    """Of flat `settings`."""
    return _texts_in([value for key, value in settings.items() if key.startswith(PATH_SETTINGS)])


def _texts_in(value: Any) -> list[str]:
    """A custom model's arguments may be nested."""
    if isinstance(value, Mapping):
        return _texts_in(list(value.values()))
    if isinstance(value, list | tuple):
        return [text for each in value for text in _texts_in(each)]
    return [value] if isinstance(value, str) else []


def model_folder(name: str) -> str:
    """Of a custom model that is named as FOLDER/MODULE:NAME or FOLDER/FILE.py:NAME."""
    return str(Path(name.rpartition(":")[0]).parent)


def run_paths(run: RunFolder) -> dict[str, str]:
    """What stands for each absolute path that a run holds."""
    record = run.record
    sources = [source for source in (record.data, record.graph) if source]
    places = [
        *(place for source in sources for place in (source.name, source.location)),
        record.coordinates,
        record.update.run if record.update else None,
        *paths_in_settings(run.config.flat()),
    ]
    shown = shown_paths(places, record.directory)
    for source in sources:
        typed = Path(source.name)  # which may lead through a link
        if source.location in shown and not typed.is_absolute() and typed.name == Path(source.location).name:
            shown[source.location] = source.name
    return shown


def with_paths_replaced(content: T, shown: Mapping[str, str]) -> T:
    """In all the text of a document, since a path may stand in any note or message."""
    if not shown:
        return content
    longest_first = "|".join(map(re.escape, sorted(shown, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w.])(?:{longest_first})(?![\w-])")

    def replaced(part: Any) -> Any:
        if isinstance(part, str):
            return pattern.sub(lambda found: shown[found[0]], part)
        if isinstance(part, list | tuple):
            return [replaced(each) for each in part]
        if is_dataclass(part) and not isinstance(part, Number | type):
            return replace(part, **{each.name: replaced(getattr(part, each.name)) for each in fields(part)})
        return part

    return replaced(content)
