"""Which of a report's runs are seeds of one model, and what to call that model."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from stforecast.errors import InputError
from stforecast.reporting.comparison import grouped, same_readings
from stforecast.reporting.targets import Target
from stforecast.runs.store.destination import FREE_TO_CHANGE
from stforecast.runs.store.folder import RunFolder
from stforecast.runs.store.identity import model_changes

Runs = Mapping[str, RunFolder]  # by name
# Settings that say where a data set is and how to read it, and nothing of the model.
OF_THE_DATA = ("data.", "graph.", "protocol.train", "protocol.test", "context.holidays", "context.known")


def by_short_name(runs: Sequence[RunFolder]) -> dict[str, RunFolder]:
    """By as little of the end of their paths as tells them apart."""
    paths = [run.path.resolve() for run in runs]
    for at, path in enumerate(paths):
        if path in paths[:at]:
            raise InputError(f"{runs[at].path}: the run is given twice. Name each run once.")
    length = 1
    while len({path.parts[-length:] for path in paths}) < len(paths):
        length += 1
    return {Path(*path.parts[-length:]).as_posix(): run for path, run in zip(paths, runs, strict=True)}


def pool_seeds(runs: Runs) -> dict[str, Runs]:
    """The runs of each model, by the model's name."""
    pools = grouped(runs.items(), _differ_in_seed_alone)
    wishes = [_pool_name(pool) for pool in pools]
    return dict(zip(_distinct_names(pools, wishes), pools, strict=True))


def edited_models(models: Mapping[str, Runs]) -> list[str]:
    """A sentence for each of `pool_seeds`'s models that has an earlier one's settings, and other code."""
    firsts = [(name, next(iter(runs.values()))) for name, runs in models.items()]
    sentences = []
    for family in grouped(firsts, lambda run, other: _changed_settings(run, other) <= {"train.seed"}):
        (first, original), *others = family.items()
        for name, run in others:
            changes = "; ".join(model_changes(original, run))
            if changes:
                sentences.append(f"{name} has the settings of {first}, but is another model: {changes}.")
    return sentences


def across_datasets(models: Mapping[str, Runs]) -> dict[str, str]:
    """For each of `pool_seeds`'s models, a name that it shares with the same model on other data sets."""
    firsts = [(name, next(iter(runs.values()))) for name, runs in models.items()]
    families = grouped(firsts, _differ_in_data_alone)
    wishes = [_shared_parts(list(family)) or _model_name(family) for family in families]
    names = _distinct_names(families, wishes)
    return {member: name for name, family in zip(names, families, strict=True) for member in family}


def _changed_settings(run: RunFolder, other: RunFolder) -> set[str]:
    ours, theirs = run.config.flat(), other.config.flat()
    return {key for key in ours if ours[key] != theirs.get(key)} - {*FREE_TO_CHANGE, "context.unit"}


def _differ_in_seed_alone(run: RunFolder, other: RunFolder) -> bool:
    """A second run of the same settings and seed is no new draw, so it stands apart."""
    read = {
        (each.data.hash, each.graph and each.graph.hash, each.context.model_dump_json())
        for each in (run.record, other.record)
    }
    if _changed_settings(run, other) != {"train.seed"} or len(read) > 1 or model_changes(run, other):
        return False
    return all(map(same_readings, Target.all_of(run), Target.all_of(other)))


def _differ_in_data_alone(run: RunFolder, other: RunFolder) -> bool:
    changed = _changed_settings(run, other) - {"train.seed"}
    if model_changes(run, other) or not all(key.startswith(OF_THE_DATA) for key in changed):
        return False
    if _kinds_of_input(run) != _kinds_of_input(other) or run.record.data.hash == other.record.data.hash:
        return False
    return not any(same_readings(one, two) for one in Target.all_of(run) for two in Target.all_of(other))


def _kinds_of_input(run: RunFolder) -> tuple[bool, ...]:
    record = run.record
    further_channels = len(record.channels) > record.targets
    return further_channels, record.context.holidays is not None, record.context.known is not None


def _pool_name(pool: Runs) -> str:
    """`plain/seed-0` and `plain/seed-1` are `plain`, and so are `plain-0` and `plain-1`."""
    if len(pool) == 1:
        return next(iter(pool))
    without_seeds = [
        re.sub(rf"[-_.]?(seed)?[-_=]?(?<!\d)0*{run.config.train.seed}$", "", name)
        for name, run in pool.items()
    ]
    if not any(without_seeds):  # they are called `seed-0` and the like
        return _shared_parts([run.path.resolve().parent.name for run in pool.values()])
    return _shared_parts(without_seeds)


def _shared_parts(names: Sequence[str]) -> str:
    first, *others = (PurePosixPath(name).parts for name in names)
    return "/".join(part for part in first if all(part in other for other in others))


def _model_name(runs: Runs) -> str:
    return next(iter(runs.values())).config.model.name


def _distinct_names(groups: Sequence[Runs], wishes: Sequence[str]) -> list[str]:
    """Each group's wish, unless it is empty or taken. Then `a +2` stands for `a` and two more."""
    taken = Counter([*wishes, *(name for group in groups for name in group)])
    names = []
    for group, wish in zip(groups, wishes, strict=True):
        first, *others = group
        if not others:
            names.append(first)
        elif wish and taken[wish] == 1 + (wish in group):
            names.append(wish)
        else:
            names.append(f"{first} +{len(others)}")
    return names
