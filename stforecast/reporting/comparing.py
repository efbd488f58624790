"""Which runs may be compared, and their paired difference."""

from collections.abc import Hashable, Sequence

import numpy as np

from stforecast.evaluation.statistics import Difference, block_count, compare
from stforecast.training.folder import DETAILS, SCORES, RunFolder


def footing(run: RunFolder) -> Hashable:
    """Equal for runs that were trained on the same readings and scored on the same targets."""
    with run.reading(SCORES):
        protocol = run.metrics["protocol"]
        windows = tuple(protocol["windows"][part] for part in ("train", "val", "test"))
        return run.record.data.hash, protocol["window"], protocol["horizon"], protocol["zeros"], windows


def difference(
    runs: Sequence[RunFolder], references: Sequence[RunFolder], comparisons: int, against: str = "model"
) -> Difference:
    """The runs' test MAE minus that of the forecaster `against` in `references`, paired in order."""
    errors = np.stack([_by_window(run, "model") for run in runs])
    reference = np.stack([_by_window(run, against) for run in references])
    protocol = runs[0].config.protocol
    blocks = block_count(errors.shape[2], protocol.window, protocol.horizon, runs[0].record.freq_seconds)
    return compare(errors, reference, blocks, comparisons)


def _by_window(run: RunFolder, forecaster: str) -> np.ndarray:
    with run.reading(DETAILS):
        shape = 2, run.metrics["protocol"]["windows"]["test"], run.metrics["protocol"]["horizon"]
        return run.details[f"test.{forecaster}"].reshape(shape).sum(2)
