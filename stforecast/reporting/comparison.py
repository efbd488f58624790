"""Which runs may be compared, and their paired differences."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from stforecast.evaluation.statistics import Blocks, Difference, compare
from stforecast.reporting.differences import Comparison
from stforecast.reporting.labels import BASELINES, spaced
from stforecast.reporting.targets import Target
from stforecast.runs.store.destination import FREE_TO_CHANGE
from stforecast.runs.store.folder import RunFolder
from stforecast.runs.store.identity import model_changes

Targets = Mapping[str, Target]  # by the name of their run
T = TypeVar("T")


def same_readings(target: Target, other: Target) -> bool:
    """Whether both are the same readings under the same protocol, whatever else each run took as input."""
    if target.protocol != other.protocol:
        return False
    ours, theirs = target.run.record, other.run.record
    if ours.data.hash == theirs.data.hash:  # yet one may have screened out what the other scores
        return target.index == other.index and np.array_equal(
            *(each.errors("model")[1] for each in (target, other))
        )
    if len(ours.channels) == len(theirs.channels) == 1:
        return False
    # The hash covers all channels, so the targets are known by what follows from them alone.
    return all(
        getattr(ours, key) == getattr(theirs, key) for key in ("sensors", "start", "end", "steps")
    ) and np.allclose(_statistics(target), _statistics(other), rtol=1e-9, atol=0)


def group_by_targets(runs: Mapping[str, RunFolder]) -> list[dict[str, Target]]:
    """A run with several targets is in a group for each."""
    return _grouped(
        ((name, each) for name, run in runs.items() for each in Target.all_of(run)), same_readings
    )


def _grouped(named: Iterable[tuple[str, T]], belong: Callable[[T, T], bool]) -> list[dict[str, T]]:
    groups: list[dict[str, T]] = []
    for name, item in named:
        home = next((group for group in groups if all(belong(item, each) for each in group.values())), None)
        if home is None:
            home = {}
            groups.append(home)
        home[name] = item
    return groups


def _statistics(target: Target) -> np.ndarray:
    """Two baselines' errors in each test window. The mean tells apart readings that differ by a constant."""
    record = target.run.record
    errors = [target.errors(baseline).sum(2).ravel() for baseline in ("last_value", "historical_average")]
    return np.concatenate([[record.mean[target.index], record.std[target.index]], *errors])


def difference(
    targets: Sequence[Target],
    references: Sequence[Target],
    comparisons: int,
    measured: str = "model",
    against: str | None = None,
) -> Difference | None:
    """What is `measured` of the targets, minus the same or a baseline of the references, paired in order.

    None if a run does not have that.
    """
    sides = (targets, measured), (references, against or measured)
    if not all(each.has(key) for side, key in sides for each in side):
        return None
    errors, reference = (np.stack([each.errors(key).sum(2) for each in side]) for side, key in sides)
    run = targets[0].run
    protocol = run.config.protocol
    blocks = Blocks.of(errors.shape[2], protocol.window, protocol.horizon, run.record.freq_seconds)
    return compare(errors, reference, blocks, comparisons)


def comparisons(targets: Targets, measured: str = "model") -> list[Comparison]:
    """Each setting against the first, or else the only one's errors against the baselines'.

    The intervals of settings hold together, since a user picks among them. Each baseline's stands alone.
    """
    targets = {name: each for name, each in targets.items() if each.has(measured)}
    settings = [
        {each.run.config.train.seed: name for name, each in group.items()}
        for group in _grouped(targets.items(), _differ_in_seed_alone)
    ]
    pairs: list[tuple[list[str], list[str], str | None]] = []
    if len(settings) == 1 and measured == "model":
        pairs = [
            ([*targets], [*targets], name)
            for name in BASELINES
            if all(each.has(name) for each in targets.values())
        ]
    for seeds in settings[1:]:
        # Equal seeds pair first. The rest are independent, so pairing them in order is as sound as any way.
        shared, count = [seed for seed in settings[0] if seed in seeds], min(len(settings[0]), len(seeds))
        ours, theirs = (
            [each[seed] for seed in (*shared, *sorted({*each} - {*shared}))][:count]
            for each in (seeds, settings[0])
        )
        pairs.append((ours, theirs, None))
    found = []
    for ours, theirs, baseline in pairs:
        together = 1 if baseline else len(pairs)
        compared = [targets[name] for name in ours]
        references = [targets[name] for name in theirs]
        paired = difference(compared, references, together, measured, baseline)
        if paired is not None:
            found.append((_pooled(ours), spaced(baseline) if baseline else _pooled(theirs), paired))
    return found


def is_one_setting(targets: Targets) -> bool:
    return len(_grouped(targets.items(), _differ_in_seed_alone)) == 1


def _differ_in_seed_alone(target: Target, other: Target) -> bool:
    """A second run of the same settings and seed is no new draw, so it stands apart."""
    if model_changes(target.run, other.run):
        return False
    ours, theirs = target.run.config.flat(), other.run.config.flat()
    changed = {key for key in ours if ours[key] != theirs.get(key)}
    read = {
        (each.data.hash, each.graph and each.graph.hash, each.context.model_dump_json())
        for each in (target.run.record, other.run.record)
    }
    return changed - {*FREE_TO_CHANGE, "context.unit"} == {"train.seed"} and len(read) == 1


def _pooled(names: Sequence[str]) -> str:
    return names[0] + (f" +{len(names) - 1}" if len(names) > 1 else "")
