"""Scores as a long DataFrame, with a row for each figure."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from stforecast.evaluation.metrics import METRICS
from stforecast.evaluation.scores import ForecasterScores
from stforecast.reporting.targets import Target
from stforecast.runs.store.folder import RunFolder

Row = dict[str, Any]


def score_rows(labels: Row, scores: ForecasterScores, metrics: Iterable[str], overall: bool) -> list[Row]:
    """At each step, or else `overall`. A metric that the forecaster lacks has no row."""
    rows = []
    for metric in metrics:
        measured = scores.measure(metric)
        if measured is None:
            continue
        by_step = {None: measured.overall} if overall else dict(enumerate(measured.by_step, 1))
        rows += [labels | {"metric": metric, "step": step, "value": value} for step, value in by_step.items()]
    return rows


def as_frame(rows: Sequence[Row], labels: Sequence[str], overall: bool) -> pd.DataFrame:
    """It has the column `target` only if a row has one, and `step` unless it is `overall`."""
    target = ["target"] if any("target" in row for row in rows) else []
    columns = [*labels, *target, "metric", *([] if overall else ["step"]), "value"]
    return pd.DataFrame(rows, columns=columns).astype({"value": float})


def runs_frame(runs: Mapping[tuple[str, str], Sequence[RunFolder]], overall: bool) -> pd.DataFrame:
    """The test errors of each seed, from the runs of each data set and variant."""
    several_targets = any(run.record.targets > 1 for seeds in runs.values() for run in seeds)
    rows: list[Row] = []
    for (dataset, variant), seeds in runs.items():
        for target in (each for run in seeds for each in Target.all_of(run)):
            labels: Row = {"dataset": dataset, "variant": variant, "seed": target.seed}
            if several_targets:
                labels["target"] = target.name
            rows += score_rows(labels, target.model_scores(), METRICS, overall)
    return as_frame(rows, ("dataset", "variant", "seed"), overall)
