"""Scoring a finished run again, on its own data or on new readings."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from stforecast.data.series import DAY, Series
from stforecast.data.split import require_targets, split_series
from stforecast.data.windows import Windows, rows_heard
from stforecast.errors import InputError, warn
from stforecast.evaluation.drift import find_drift
from stforecast.evaluation.saved.writing import FORMATS, saving_forecasts
from stforecast.evaluation.scores import ByTarget, RunScores, WindowCounts
from stforecast.io.writing import by_ending
from stforecast.nn.randomness import seeded
from stforecast.runs.store.outputs import check_output
from stforecast.runs.use.context import known_like, warn_of_gaps, windows_of
from stforecast.runs.use.loaded import LoadedRun
from stforecast.runs.use.new_readings import match
from stforecast.runs.use.own_data import after_own_readings, own_series
from stforecast.runs.use.scorer import Tested, score_beside_baselines


def evaluate(
    run: LoadedRun, data: Any, whole: bool, known: Any, options: dict[str, Any], out: Path | None = None
) -> RunScores:
    """See `Run.evaluate`."""
    record, config = run.record, run.config
    if out is not None:
        by_ending(out, FORMATS)
        check_output(out, [each for each in (data, known) if isinstance(each, str | Path)], [run.path])
    stored = run.folder.scores
    is_new = data is not None
    if is_new:
        series, parts = _new_series(run, data, whole, options)
    elif whole or options:
        raise InputError("--whole and the reading options apply to DATA. Name the data too.")
    else:
        own = own_series(run, known)
        if own is None:
            also = ", or its known inputs," if record.context.known else ""
            gone = f"{record.data.name}{also} is not at hand as it was"
            if out is not None:
                raise InputError(f"{gone}, and the run keeps no forecasts for --out. Name the data too.")
            warn(f"{gone}, so these are the scores stored in the run.")
            without_val = [replace(scores, val=None) for scores in stored.targets]
            by_target = ByTarget.of(record.channels, without_val)
            return replace(stored, targets=by_target, borrows_quantiles=run.folder.borrows_quantiles)
        series, data = own, record.data.location
        known = config.context.known if known is None else known
        parts = _parts(run, series, whole)

    values = known_like(record, run.read_options(options), series.index, data, known)
    if values is not None:
        warn_of_gaps("The known inputs", values, series, since=parts["test"].start)
    with seeded(config.train.seed, config.model.foreign):
        windows = windows_of(series, record, config, values)
        tested = _test(run, windows, parts["test"], out)
    targets = list(tested.targets)
    if is_new:
        period = (len(parts["test"]) + config.protocol.horizon - 1) * series.freq
        targets = [
            replace(scores, drift=find_drift(record.sensors, scores, own_test, period))
            for scores, own_test in zip(targets, stored.targets, strict=True)
        ]
    counts = WindowCounts(**{part: len(starts) for part, starts in parts.items()})
    protocol = replace(stored.protocol, windows=counts)
    by_target = ByTarget.of(record.channels, targets)
    return RunScores(protocol, by_target, borrows_quantiles=run.folder.borrows_quantiles)


def _test(run: LoadedRun, windows: Windows, starts: range, out: Path | None) -> Tested:
    score = partial(score_beside_baselines, run.forecaster.eval(), windows, starts, run.tables, run.record)
    if out is None:
        return score()
    is_speed = np.array([run.record.is_speed(target) for target in range(run.record.targets)])
    jam_below = np.where(is_speed, run.tables.congested_below.T, np.nan) if is_speed.any() else None
    with saving_forecasts(out, windows, starts, jam_below) as save:
        return score(save=save)


def _new_series(
    run: LoadedRun, data: Any, whole: bool, options: dict[str, Any]
) -> tuple[Series, dict[str, range]]:
    """With its parts. The run's own readings come before it, where the test windows need them as history."""
    matched = match(data, run.record, run.config.data, options)
    parts = _parts(run, matched.series, whole)
    first_target = parts["test"].start + run.config.protocol.window
    series = after_own_readings(run, matched.series, run.record.context.history_rows - first_target)
    if added := len(series.index) - len(matched.series.index):
        parts = {part: range(starts.start + added, starts.stop + added) for part, starts in parts.items()}
    _warn_of_short_history(run, series, first_target + added)
    if matched.options.screen:
        series = run.screen.apply(series).series
    for note in series.notes:
        if note not in run.record.data.notes:
            warn(note)
    return series, parts


def _warn_of_short_history(run: LoadedRun, series: Series, first_target: int) -> None:
    wanted, day = run.record.context.history_rows, DAY / series.freq
    if not wanted:
        return
    heard = rows_heard(series.values[max(first_target - wanted, 0) : first_target, :, 0]).sum()
    if heard < wanted / 2:
        warn(
            f"{series.source}: the run reads {wanted / day:.3g} days of history, and the first forecast has "
            f"{heard / day:.2g}. That alone raises the error. For a fair score, give a file with the "
            "earlier readings too, without --whole."
        )


def _parts(run: LoadedRun, series: Series, whole: bool) -> dict[str, range]:
    """The windows of each part of the split."""
    protocol = run.config.protocol
    window, horizon = protocol.window, protocol.horizon
    if not whole and run.record.update is None:
        return split_series(series, window, horizon, run.record.fractions, protocol.purge, ("test",)).parts()
    if len(series.index) < window + horizon:
        raise InputError(
            f"{series.source}: it has {len(series.index)} rows, and one window with its horizon needs "
            f"{window + horizon}. Give more rows."
        )
    starts = range(len(series.index) - window - horizon + 1)
    if not whole:
        # An update has learned from all but its latest windows, whatever share of the data they are.
        starts = starts[-run.folder.scores.protocol.windows.test :]
    require_targets(series, starts, window, horizon, "test")
    return {"test": starts}
