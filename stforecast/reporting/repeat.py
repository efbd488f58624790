"""The command that repeats a run, wherever it is pasted."""

import shlex
from pathlib import Path
from typing import Any

from stforecast.runs.store.folder import CONFIG, RunFolder
from stforecast.runs.store.record import Update

PATH_SETTINGS = ("context.holidays", "context.known", "model.weights")


def repeat_command(run: RunFolder) -> str:
    """For a shell or, if an input was an object in memory, for Python."""
    record = run.record
    if record.simulated and record.data.location is None and not record.chosen:
        return "stforecast demo"
    inputs = _inputs(run)
    if None in inputs.values():
        return _python_call(run, inputs)
    data = str(inputs.pop("data"))
    flags = [word for name, place in inputs.items() for word in (f"--{name}", str(place))]
    if record.update is None:
        words = ["train", data, "--config", _config_file(run), *flags]
    else:
        words = ["update", record.update.run, data, *flags, "--out", _new_folder(run)]
        for key, value in _given_settings(run, record.update).items():
            words += ["--set", f"{key}={_as_assigned(value)}"]
    command = shlex.join(["stforecast", *words])
    return f"cd {shlex.quote(record.directory or '')} && {command}" if _needs_directory(run) else command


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
        function = f"stforecast.load({update.run!r}{model}).update"
        values["out"] = repr(_new_folder(run))
    arguments = [data, *(f"{name}={value}" for name, value in values.items())]
    if update is not None and _given_settings(run, update):
        arguments.append(f"**{_given_settings(run, update)!r}")
    call = f"{function}({', '.join(arguments)})"
    return f"# In {run.record.directory!r}\n{call}" if _needs_directory(run) else call


def _config_file(run: RunFolder) -> str:
    return str(run.path.resolve() / CONFIG)


def _new_folder(run: RunFolder) -> str:
    return f"{run.path.resolve()}-again"


def _given_settings(run: RunFolder, update: Update) -> dict[str, Any]:
    return {key: value for key, value in run.config.flat().items() if key in update.given}


def _as_assigned(value: Any) -> str:
    """As `--set` reads it."""
    if isinstance(value, list):
        return f"[{','.join(map(str, value))}]"
    return "null" if value is None else str(value)


def _needs_directory(run: RunFolder) -> bool:
    """Whether it names a file, or a module, that is found from where the run was made."""
    record, config = run.record, run.config
    if record.directory is None:
        return False
    settings = config.flat()
    places = [settings[key] for key in PATH_SETTINGS if settings.get(key)]
    places += [record.update.run] if record.update else []
    if config.model.foreign:
        where = config.model.name.rpartition(":")[0]
        package = where.partition(".")[0]
        places += [where] if where.endswith(".py") else [package, f"{package}.py"]
    return any(not Path(place).is_absolute() and Path(record.directory, place).exists() for place in places)
