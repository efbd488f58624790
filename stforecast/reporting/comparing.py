"""Which runs may be compared, and their paired differences."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from stforecast.evaluation.statistics import Difference, block_count, compare
from stforecast.reporting.differences import Comparison
from stforecast.reporting.scores import BASELINES
from stforecast.runs.destination import FREE_TO_CHANGE
from stforecast.runs.folder import DETAILS, SCORES, RunFolder

Runs = Mapping[str, RunFolder]  # by name


def same_targets(run: RunFolder, other: RunFolder) -> bool:
    """Whether both forecast the same readings under the same protocol, whatever else each took as input."""
    if _protocol(run) != _protocol(other):
        return False
    ours, theirs = run.record, other.record
    if ours.data.hash == theirs.data.hash or len(ours.channels) == len(theirs.channels) == 1:
        return ours.data.hash == theirs.data.hash
    # The hash covers further inputs too, so the targets are known by what follows from them alone.
    return all(
        getattr(ours, key) == getattr(theirs, key) for key in ("sensors", "start", "end", "steps")
    ) and np.allclose(_target_statistics(run), _target_statistics(other), rtol=1e-9, atol=0)


def group_by_targets(runs: Runs) -> list[dict[str, RunFolder]]:
    return _grouped(runs, same_targets)


def _grouped(runs: Runs, belong: Callable[[RunFolder, RunFolder], bool]) -> list[dict[str, RunFolder]]:
    groups: list[dict[str, RunFolder]] = []
    for name, run in runs.items():
        home = next((group for group in groups if all(belong(run, each) for each in group.values())), None)
        if home is None:
            groups.append(home := {})
        home[name] = run
    return groups


def _protocol(run: RunFolder) -> tuple:
    protocol = run.metrics["protocol"]
    with run.reading(SCORES):
        windows = [int(protocol["windows"][part]) for part in ("train", "val", "test")]
        return protocol["window"], protocol["horizon"], protocol["zeros"], windows


def _target_statistics(run: RunFolder) -> np.ndarray:
    """Each baseline's errors in each test window. The mean tells apart readings that differ by a constant."""
    errors = [_by_window(run, baseline).ravel() for baseline in BASELINES]
    return np.concatenate([run.record.mean[:1], run.record.std[:1], *errors])


def difference(
    runs: Sequence[RunFolder], references: Sequence[RunFolder], comparisons: int, against: str = "model"
) -> Difference:
    """The runs' test MAE minus that of the forecaster `against` in `references`, paired in order."""
    errors = np.stack([_by_window(run, "model") for run in runs])
    reference = np.stack([_by_window(run, against) for run in references])
    protocol = runs[0].config.protocol
    blocks = block_count(errors.shape[2], protocol.window, protocol.horizon, runs[0].record.freq_seconds)
    return compare(errors, reference, blocks, comparisons)


def comparisons(runs: Runs) -> list[Comparison]:
    """Of runs on the same targets: each setting against the first, or the only one against the baselines."""

    def against(ours: list[str], theirs: list[str], count: int, forecaster: str = "model") -> Difference:
        return difference([runs[name] for name in ours], [runs[name] for name in theirs], count, forecaster)

    first, *others = (
        {run.config.train.seed: name for name, run in group.items()}
        for group in _grouped(runs, _differ_in_seed_alone)
    )
    if not others:
        own, count = list(first.values()), len(BASELINES)
        return [(_pooled(own), name.replace("_", " "), against(own, own, count, name)) for name in BASELINES]
    found = []
    for seeds in others:
        # Equal seeds pair first. The rest are independent, so pairing them in order is as sound as any way.
        shared = [seed for seed in first if seed in seeds]
        ours, theirs = (
            [each[seed] for seed in (*shared, *sorted({*each} - {*shared}))][: min(len(first), len(seeds))]
            for each in (seeds, first)
        )
        found.append((_pooled(ours), _pooled(theirs), against(ours, theirs, len(others))))
    return found


def _differ_in_seed_alone(run: RunFolder, other: RunFolder) -> bool:
    """A second run of the same settings and seed is no new draw, so it stands apart."""
    ours, theirs = run.config.flat(), other.config.flat()
    changed = {key for key in ours if ours[key] != theirs.get(key)}
    read = {(each.data.hash, each.graph and each.graph.hash) for each in (run.record, other.record)}
    return changed - {*FREE_TO_CHANGE} == {"train.seed"} and len(read) == 1


def _pooled(names: Sequence[str]) -> str:
    return names[0] + (f" +{len(names) - 1}" if len(names) > 1 else "")


def _by_window(run: RunFolder, forecaster: str) -> np.ndarray:
    """`[sum or count, test window]` of the absolute error."""
    details, protocol = run.details, run.metrics["protocol"]
    with run.reading(DETAILS):
        errors = details[f"test.{forecaster}"].reshape(2, protocol["windows"]["test"], protocol["horizon"])
        if not (np.isfinite(errors).all() and errors[1].any()):
            raise ValueError("its errors are empty or not finite")
        return errors.sum(2)
