"""Whether the processes of a launch were all given the same run to make."""

from typing import Any

from stforecast.errors import InputError
from stforecast.runs.fit.problem import Problem
from stforecast.runs.store.folder import CHECKPOINT, RunFolder
from stforecast.training.launch import find_launch
from stforecast.training.ranks import Ranks

PATHS = (
    "context.known",
    "context.holidays",
    "model.weights",
)  # they may differ between machines, if their content does not
LIBRARIES = ("stforecast", "torch", "pytorch-lightning")


def check_agreement(problem: Problem, folder: RunFolder, resume: bool, ranks: Ranks) -> None:
    """Every process raises the same error, if any."""
    if (launch := find_launch()) is None or ranks.size == 1:
        return
    first, *others = ranks.gathered((_settings(problem), _contents(problem)))
    for rank, (settings, contents) in enumerate(others, 1):
        found = [
            f"its {key} is {value}, not {first[0].get(key)}"
            for key, value in settings.items()
            if value != first[0].get(key)
        ]
        found += [f"its {name}" for name, value in contents.items() if value != first[1][name]]
        if found:
            raise InputError(
                f"Process {rank} was given another run than process 0: {'; '.join(found[:4])}. Give every "
                f"machine the same files and command or, for separate runs, {launch.to_work_apart()}."
            )
    devices, counts = problem.config.train.devices, {*map(ranks.nodes.count, ranks.nodes)}
    if devices not in (1, ranks.size) and counts != {devices}:
        raise InputError(
            f"train.devices is {devices}, and {launch.launcher} started {ranks.size} processes. "
            "Leave it out: each process takes one device."
        )
    begun = ranks.gathered(folder.has(CHECKPOINT) or folder.replacement().has(CHECKPOINT))
    if ranks.from_first(resume) and any(begun) and not begun[0]:
        raise InputError(
            f"{folder.path}: the run to resume is on the machine of process {begun.index(True)}, and only "
            "process 0 reads it. Copy the folder to that one's machine, or put it on a shared disk."
        )


def _settings(problem: Problem) -> dict[str, Any]:
    versions = {f"version of {name}": problem.record.versions[name].partition("+")[0] for name in LIBRARIES}
    return {key: value for key, value in problem.config.flat().items() if key not in PATHS} | versions


def _contents(problem: Problem) -> dict[str, Any]:
    record = problem.record
    return {
        "readings differ": record.data.hash,
        "graph differs": record.graph and record.graph.hash,
        "inputs known ahead differ": record.context.known and record.context.known.hash,
        "holidays differ": record.context.holidays,
        "pretrained weights differ": record.pretrained,
        "model's code differs": record.code and sorted(record.code.definitions.values()),
        "run to update differs": record.update and record.update.weights,
    }
