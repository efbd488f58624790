"""Whether a folder may take a run: as a new one, by resuming, or by overwriting."""

import itertools
from pathlib import Path

from stforecast.errors import InputError
from stforecast.io.writing import PARTIAL
from stforecast.runs.folder import CONFIG, LOCK, RECORD, SCORES, RunFolder
from stforecast.runs.problem import Problem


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


def check_same(folder: RunFolder, problem: Problem) -> None:
    """Refuse to resume as anything but the run that was begun."""
    was, now = folder.record, problem.record
    differences = []
    if folder.has(CONFIG):
        before = folder.config.flat()
        differences = [
            f"{key} was {before[key]} and is now {value}"
            for key, value in problem.config.flat().items()
            if value != before[key]
        ]
    if was.data.hash != now.data.hash:
        differences.append(f"the readings differ from those that it read in {was.data.name}")
    if (was.graph and was.graph.hash) != (now.graph and now.graph.hash):
        differences.append(f"the graph differs: it had {was.graph.name if was.graph else 'none'}")
    if differences:
        raise InputError(
            f"{folder.path}: cannot resume, because {'; '.join(differences)}. "
            "Repeat the first command with --resume, or choose another --out."
        )
