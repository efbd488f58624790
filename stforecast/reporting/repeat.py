"""The command that repeats a run, from the folder in which it was made."""

import shlex
from pathlib import Path
from typing import Any

from stforecast.config import resolve
from stforecast.data.simulation import city
from stforecast.formatting import joined
from stforecast.reporting.paths import relative_path, run_paths, with_paths_replaced
from stforecast.runs.store.folder import CONFIG, RunFolder
from stforecast.runs.store.record import Update

DEMO = "stforecast demo"


def repeat_command(run: RunFolder) -> str:
    """For a shell or, if an input was an object in memory, for Python."""
    record = run.record
    demo = _demo_command(run)
    if demo is not None:
        return demo
    shown = run_paths(run)
    inputs = {name: with_paths_replaced(place, shown) for name, place in _inputs(run).items()}
    if None in inputs.values():
        return _python_call(run, inputs)
    data = str(inputs.pop("data"))
    flags = [word for name, place in inputs.items() for word in (f"--{name}", str(place))]
    if record.update is None:
        words = ["train", data, "--config", _config_file(run), *flags]
    else:
        words = ["update", _older_run(run, record.update), data, *flags, "--out", _new_folder(run)]
        for key, value in _given_settings(run, record.update).items():
            words += ["--set", f"{key}={_as_assigned(value)}"]
    return shlex.join(["stforecast", *words])


def repeat_note(run: RunFolder) -> str:
    """Where the command works, and which of its paths are cut down to a name."""
    if _demo_command(run) is not None:
        return ""
    record, shown = run.record, run_paths(run)
    places = [*_inputs(run).values(), record.update.run if record.update else None]
    cut = [
        shown[place]
        for place in places
        if place in shown and shown[place] == Path(place).name and not relative_path(place, record.directory)
    ]
    if relative_path(str(run.path.resolve()), record.directory) is None:
        cut.append(_folder(run))
    note = "Its paths start from the folder in which the run was made."
    return f"{note} For what lies elsewhere, put in the whole path: {joined(cut)}." if cut else note


def _demo_command(run: RunFolder) -> str | None:
    """None for any other run, also for one that trains on a demo's readings in another way."""
    record = run.record
    if not record.simulated or record.data.location is not None or record.update is not None:
        return None
    if record.sensors != city.SENSORS:
        return None if record.chosen else DEMO
    recipe, settings = resolve(city.RECIPE), run.config.flat()
    keys = {"model.name", *recipe.chosen(), *record.chosen}
    return f"{DEMO} --city" if all(settings[key] == recipe.flat().get(key) for key in keys) else None


def _inputs(run: RunFolder) -> dict[str, str | None]:
    """The place of each, by its keyword. None stands for an object in memory."""
    record, config = run.record, run.config
    inputs = {"data": record.data.location}
    if record.graph and (record.graph.location or record.graph.name == "in memory"):
        inputs["graph"] = record.graph.location
    if record.coordinates:
        inputs["coordinates"] = record.coordinates
    if record.update is not None:  # it takes what it is not given from the older run
        inputs = {name: place for name, place in inputs.items() if name in ("data", *record.update.given)}
    if record.context.known and not config.data.known_columns:
        inputs["known"] = config.context.known
    if config.model.foreign:
        inputs["model"] = config.model.name if _can_be_named(run) else None
    return inputs


def _can_be_named(run: RunFolder) -> bool:
    """A class from a notebook cannot, nor can a lambda, a method, or a partial with its arguments."""
    module, _, name = run.config.model.name.rpartition(":")
    if module.endswith(".py"):
        return True
    code = run.record.code
    holds_values = code is not None and len(code.values) > 1  # beside the factory itself
    return module not in ("__main__", "functools") and name.isidentifier() and not holds_values


def _python_call(run: RunFolder, inputs: dict[str, str | None]) -> str:
    """An object in memory is a variable that has its keyword's name."""
    values = {name: name if place is None else repr(place) for name, place in inputs.items()}
    data, update = values.pop("data"), run.record.update
    if update is None:
        function = "stforecast.train"
        values["config"] = repr(_config_file(run))
    else:
        model = f", model={values.pop('model')}" if "model" in values else ""
        function = f"stforecast.load({_older_run(run, update)!r}{model}).update"
        values["out"] = repr(_new_folder(run))
    arguments = [data, *(f"{name}={value}" for name, value in values.items())]
    if update is not None and _given_settings(run, update):
        arguments.append(f"**{_given_settings(run, update)!r}")
    return f"{function}({', '.join(arguments)})"


def _folder(run: RunFolder) -> str:
    path = run.path.resolve()
    return relative_path(str(path), run.record.directory) or path.name


def _older_run(run: RunFolder, update: Update) -> str:
    return with_paths_replaced(update.run, run_paths(run))


def _config_file(run: RunFolder) -> str:
    return str(Path(_folder(run), CONFIG))


def _new_folder(run: RunFolder) -> str:
    return f"{_folder(run)}-again"


def _given_settings(run: RunFolder, update: Update) -> dict[str, Any]:
    shown = run_paths(run)
    given = {key: value for key, value in run.config.flat().items() if key in update.given}
    return {key: with_paths_replaced(value, shown) for key, value in given.items()}


def _as_assigned(value: Any) -> str:
    """As `--set` reads it."""
    if isinstance(value, list):
        return f"[{','.join(map(str, value))}]"
    return "null" if value is None else str(value)
