"""Whether a folder may take a run: as a new one, by resuming, or by overwriting."""

import itertools
from pathlib import Path

from stforecast.config import Config
from stforecast.errors import InputError
from stforecast.io.writing import PARTIAL
from stforecast.runs.store.folder import CHECKPOINT, CONFIG, LOCK, RECORD, SCORES, RunFolder
from stforecast.runs.store.identity import code_changes
from stforecast.runs.store.record import Record

FREE_TO_CHANGE = ("train.probe",)  # on resuming: they do not affect the result
UNNAMED_PARTIAL = "functools:partial"  # what earlier releases called any factory that was a partial


def default_folder(data: object, resume: bool) -> Path:
    """`runs/NAME`, then `runs/NAME-2` and so on: the first free one or, to resume, the last taken."""
    name = Path(data).name.partition(".")[0] if isinstance(data, str | Path) else ""
    name = name or "run"
    taken = folder = Path("runs", name)
    for number in itertools.count(2):
        if not folder.exists():
            break
        taken, folder = folder, Path("runs", f"{name}-{number}")
    return taken if resume else folder


def check_vacant(folder: RunFolder, resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise InputError("--resume keeps a run and --overwrite replaces it. Choose one.")
    if folder.has(RECORD):
        _ = folder.record  # another program's run.json is no licence to delete files
        if resume or overwrite:
            return
        if folder.has(SCORES):
            raise InputError(
                f"{folder.path}: it holds a finished run. Choose another --out, or replace it with "
                "--overwrite."
            )
        raise InputError(
            f"{folder.path}: it holds an unfinished run. Go on with --resume, start again with --overwrite, "
            "or choose another --out."
        )
    if folder.path.is_file():
        raise InputError(f"{folder.path}: it is a file, and a run is a folder. Choose another --out.")
    others = sorted(
        file.name for file in folder.path.glob("*") if file.name != LOCK and not file.name.startswith(PARTIAL)
    )
    if others:
        raise InputError(
            f"{folder.path}: it holds {others[0]} and is not a run. Choose a new or empty folder for --out."
        )


def to_resume(folder: RunFolder, config: Config, record: Record) -> RunFolder | None:
    """The run in `folder`, or its replacement, that was begun as this one. None if there is no run."""
    begun = [each for each in (folder.replacement(), folder) if each.has(RECORD) and each.has(CONFIG)]
    for each in begun:
        if not differences(each, config, record):
            return each
    if begun:
        raise InputError(
            f"{folder.path}: cannot resume, because {'; '.join(differences(begun[0], config, record))}. "
            "Repeat the first command with --resume, or choose another --out."
        )
    return None


def differences(folder: RunFolder, config: Config, record: Record) -> list[str]:
    """From the run in `folder`. A setting that was left at its default, then and now, is no difference."""
    was, before, now = folder.record, folder.config.flat(), config.flat()
    chosen = {"model.name", *was.chosen, *config.chosen()} - {*FREE_TO_CHANGE}
    if before["model.name"] == UNNAMED_PARTIAL:
        chosen.remove("model.name")
    found = [
        f"{key} was {before[key]} and is now {now[key]}"
        for key in now
        if key in chosen and key in before and before[key] != now[key]
    ]
    found += code_changes(was.code, record.code)
    if was.data.hash != record.data.hash:
        found.append(f"the readings differ from those that it read in {was.data.name}")
    if (was.graph and was.graph.hash) != (record.graph and record.graph.hash):
        found.append(f"the graph differs: it had {was.graph.name if was.graph else 'none'}")
    if (was.context.known and was.context.known.hash) != (record.context.known and record.context.known.hash):
        found.append("the inputs known ahead differ")
    if was.pretrained != record.pretrained and not folder.has(CHECKPOINT):
        found.append("the pretrained weights differ")
    if (was.update and was.update.weights) != (record.update and record.update.weights):
        found.append(f"it was begun as an update of {was.update.run}" if was.update else "it is no update")
    return found
