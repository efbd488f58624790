"""An updated run beside the one that it came from, on the latest readings, which neither has learned."""

from dataclasses import replace

import numpy as np

from stforecast.data.derived import with_sensors_at
from stforecast.data.sensor_index import SensorIndex
from stforecast.data.windows import Windows
from stforecast.evaluation.breakdown import window_errors
from stforecast.evaluation.scores import ByTarget, UpdateComparison, UpdateVerdict
from stforecast.evaluation.statistics import Blocks, compare
from stforecast.nn.randomness import seeded
from stforecast.runs.fit.problem import Problem
from stforecast.runs.use.context import windows_of
from stforecast.runs.use.loaded import LoadedRun
from stforecast.runs.use.scorer import forecast


def compare_runs(old: LoadedRun, new: LoadedRun, problem: Problem) -> UpdateComparison:
    """Only the sensors that both runs have are scored."""
    series, starts, protocol = problem.series, problem.split.test, problem.config.protocol
    places = SensorIndex(old.record.sensors).places_in(series.sensors)
    shared = np.flatnonzero(places >= 0)

    known = problem.known
    if known is not None and known.shape[1] > 1:
        known = with_sensors_at(known, places)
    flat = None if series.flat is None else series.flat.with_sensors_at(places)
    before = replace(
        series, values=with_sensors_at(series.values, places), sensors=old.record.sensors, flat=flat
    )
    old_errors = _errors(old, windows_of(before, old.record, old.config, known), starts, shared)
    new_errors = _errors(new, problem.windows(), starts, places[shared])
    blocks = Blocks.of(len(starts), protocol.window, protocol.horizon, problem.record.freq_seconds)
    update = problem.record.update
    assert update is not None
    verdicts = [_verdict(*pair, blocks) for pair in zip(old_errors, new_errors, strict=True)]
    return UpdateComparison(
        run=update.run,
        start=series.index[starts.start + protocol.window].isoformat(),
        end=problem.record.end,
        added=tuple(update.added),
        retired=tuple(update.retired),
        targets=ByTarget.of(problem.record.channels, verdicts),
    )


def _errors(run: LoadedRun, windows: Windows, starts: range, sensors: np.ndarray) -> np.ndarray:
    """`[target, sum or count, window]`."""
    parts = []
    with seeded(run.config.train.seed, run.config.model.foreign):
        for rows in windows.in_order(starts):
            batch = windows[rows]
            median = forecast(run.forecaster, batch).median
            assert batch.targets is not None
            pairs = (np.moveaxis(each[:, :, sensors], -1, 0) for each in (median, batch.targets))
            parts.append([window_errors(*pair).sum(2) for pair in zip(*pairs, strict=True)])
    return np.concatenate(parts, -1)


def _verdict(old: np.ndarray, new: np.ndarray, blocks: Blocks) -> UpdateVerdict:
    """Both are `[sum or count, window]`."""
    if not old[1].any():
        return UpdateVerdict(old_mae=None, new_mae=None, better=None, low=None, high=None, clear=False)
    difference = compare(new[None], old[None], blocks)
    return UpdateVerdict(
        old_mae=difference.reference,
        new_mae=difference.reference + difference.mean,
        better="new" if difference.mean < 0 else "old",
        low=difference.low,
        high=difference.high,
        clear=difference.verdict in ("better", "worse"),
    )
