"""The settings that a stored run was begun with, which outlast a change of the defaults."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from stforecast.config import Config, nest
from stforecast.errors import InputError
from stforecast.runs.store.destination import FREE_TO_CHANGE
from stforecast.runs.store.folder import CONFIG, RunFolder

READ_BEFORE_RESUMING = ("data.zeros", "protocol.purge")  # they decide what its readings and its split are


def stored_settings(folders: Iterable[RunFolder]) -> dict[str, Any]:
    """Of the first run that has been begun. Other settings can be taken up once the data is read."""
    for folder in folders:
        for begun in folder.replacement(), folder:
            if not begun.has(CONFIG):
                continue
            try:
                stored = begun.config.flat()
            except InputError:  # it is refused in its turn
                continue
            return {key: stored[key] for key in READ_BEFORE_RESUMING}
    return {}


def changed_settings(folder: RunFolder, config: Config) -> dict[str, Any]:
    """The run's own value of each setting that `config` has otherwise, and that affects the result."""
    stored = folder.config.flat()
    return {
        key: stored[key]
        for key, value in config.flat().items()
        if key in stored and key not in FREE_TO_CHANGE and stored[key] != value
    }


def former_defaults(folder: RunFolder, config: Config) -> dict[str, Any]:
    """Those of the `changed_settings` that the run took by default. Another model has other defaults."""
    if folder.config.model.name != config.model.name:
        return {}
    changed = changed_settings(folder, config)
    return {key: value for key, value in changed.items() if key not in (*folder.record.chosen, "model.args")}


def as_begun(config: Config, stored: Mapping[str, Any], given: Collection[str] | None = None) -> Config:
    """With the `stored` value of each setting that is not `given`, or else that is left at its default."""
    given = config.chosen() if given is None else given
    left = {key: value for key, value in stored.items() if key not in given}
    return Config.parse(nest(config.flat() | left)) if left else config
