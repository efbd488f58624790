"""Which runs may be compared, and their paired differences."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from stforecast.evaluation.statistics import Difference, block_count, compare
from stforecast.reporting.differences import Comparison
from stforecast.reporting.scores import BASELINES
from stforecast.runs.folder import DETAILS, SCORES, RunFolder

Seeds = dict[int, tuple[str, RunFolder]]  # runs that differ in nothing else, with their names


def footing(run: RunFolder) -> Hashable:
    """Equal for runs that were trained on the same readings and scored on the same targets."""
    readings, protocol = run.record.data.hash, run.metrics["protocol"]
    with run.reading(SCORES):
        windows = tuple(int(protocol["windows"][part]) for part in ("train", "val", "test"))
        return readings, protocol["window"], protocol["horizon"], protocol["zeros"], windows


def by_footing(runs: Mapping[str, RunFolder]) -> list[dict[str, RunFolder]]:
    groups: dict[Hashable, dict[str, RunFolder]] = {}
    for name, run in runs.items():
        groups.setdefault(footing(run), {})[name] = run
    return list(groups.values())


def difference(
    runs: Sequence[RunFolder], references: Sequence[RunFolder], comparisons: int, against: str = "model"
) -> Difference:
    """The runs' test MAE minus that of the forecaster `against` in `references`, paired in order."""
    errors = np.stack([_by_window(run, "model") for run in runs])
    reference = np.stack([_by_window(run, against) for run in references])
    protocol = runs[0].config.protocol
    blocks = block_count(errors.shape[2], protocol.window, protocol.horizon, runs[0].record.freq_seconds)
    return compare(errors, reference, blocks, comparisons)


def comparisons(runs: Mapping[str, RunFolder]) -> list[Comparison]:
    """Of runs on one footing: each setting against the first, or the only one against the baselines."""
    first, *others = _by_settings(runs)
    if not others:
        own = [run for _, run in first.values()]
        return [
            (_name([*first.values()]), name.replace("_", " "), difference(own, own, len(BASELINES), name))
            for name in BASELINES
        ]
    found = []
    for seeds in others:
        # Equal seeds pair first. The rest are independent, so pairing them in order is as sound as any way.
        shared = [seed for seed in first if seed in seeds]
        ours, theirs = (
            [each[seed] for seed in (*shared, *sorted({*each} - {*shared}))][: min(len(first), len(seeds))]
            for each in (seeds, first)
        )
        paired = difference([run for _, run in ours], [run for _, run in theirs], len(others))
        found.append((_name(ours), _name(theirs), paired))
    return found


def _by_settings(runs: Mapping[str, RunFolder]) -> list[Seeds]:
    """A second run of the same settings and seed is no new draw, so it stands apart."""
    families: list[tuple[object, Seeds]] = []
    for name, run in runs.items():
        config = run.config.flat()
        seed, settings = config.pop("train.seed"), (config, run.record.graph and run.record.graph.hash)
        home = next((seeds for known, seeds in families if known == settings and seed not in seeds), None)
        if home is None:
            families.append((settings, home := {}))
        home[seed] = name, run
    return [seeds for _, seeds in families]


def _name(pooled: Sequence[tuple[str, RunFolder]]) -> str:
    return pooled[0][0] + (f" +{len(pooled) - 1}" if len(pooled) > 1 else "")


def _by_window(run: RunFolder, forecaster: str) -> np.ndarray:
    details, protocol = run.details, run.metrics["protocol"]
    with run.reading(DETAILS):
        errors = details[f"test.{forecaster}"].reshape(2, protocol["windows"]["test"], protocol["horizon"])
        if not (np.isfinite(errors).all() and errors[1].any()):
            raise ValueError("its errors are empty or not finite")
        return errors.sum(2)
