"""Which runs may be compared, and their paired differences."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from stforecast.evaluation.statistics import Blocks, Difference, compare
from stforecast.reporting.differences import Comparison
from stforecast.reporting.labels import BASELINES, spaced
from stforecast.reporting.targets import Target
from stforecast.runs.store.folder import RunFolder

Seeds = Mapping[str, Sequence[Target]]  # by model: one target, in the run of each seed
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
    return grouped(((name, each) for name, run in runs.items() for each in Target.all_of(run)), same_readings)


def grouped(named: Iterable[tuple[str, T]], belong: Callable[[T, T], bool]) -> list[dict[str, T]]:
    """Each item joins the first group with all of whose members it belongs."""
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


def seeds_by_targets(models: Mapping[str, Sequence[RunFolder]]) -> list[Seeds]:
    """`group_by_targets`, for models that each have a run for every seed."""
    groups = group_by_targets({name: runs[0] for name, runs in models.items()})
    return [
        {name: [Target(run, first.index) for run in models[name]] for name, first in group.items()}
        for group in groups
    ]


def difference(
    targets: Sequence[Target],
    references: Sequence[Target],
    comparisons: int,
    measured: str = "model",
    against: str | None = None,
) -> Difference | None:
    """What is `measured` of the targets, minus the same or a baseline of the references. Every seed counts.

    None if a run does not have that.
    """
    sides = (targets, measured), (references, against or measured)
    if not all(each.has(key) for side, key in sides for each in side):
        return None
    shared = {each.seed for each in targets} & {each.seed for each in references}

    def equal_seeds_first(target: Target) -> tuple[bool, int]:
        """The rest are independent, so pairing them in order is as sound as any way."""
        return target.seed not in shared, target.seed

    errors, reference = (
        np.stack([each.errors(key).sum(2) for each in sorted(side, key=equal_seeds_first)])
        for side, key in sides
    )
    run = targets[0].run
    protocol = run.config.protocol
    blocks = Blocks.of(errors.shape[2], protocol.window, protocol.horizon, run.record.freq_seconds)
    return compare(errors, reference, blocks, comparisons)


def with_references(
    models: Seeds, references: Mapping[str, str], together: int, measured: str
) -> list[Comparison]:
    """Each model that has a reference, against it. So many intervals hold `together`."""
    found = []
    for name, reference in references.items():
        paired = difference(models[name], models[reference], together, measured)
        if paired is not None:
            found.append((name, reference, paired))
    return found


def with_the_first(models: Seeds, measured: str) -> list[Comparison]:
    """Among the models that have what is `measured`. The intervals hold together, since a user picks one."""
    names = [name for name, seeds in models.items() if all(each.has(measured) for each in seeds)]
    references = dict.fromkeys(names[1:], names[0]) if names else {}
    return with_references(models, references, len(references), measured)


def with_baselines(name: str, seeds: Sequence[Target]) -> list[Comparison]:
    """Each interval stands alone."""
    found = []
    for baseline in BASELINES:
        paired = difference(seeds, seeds, 1, against=baseline)
        if paired is not None:
            found.append((name, spaced(baseline), paired))
    return found
