"""A backtest's result, as a page and as text."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stforecast.backtesting.result import BacktestResult, FoldResult, FoldScores, PooledScores
from stforecast.config import Config
from stforecast.data.batch import LEVEL
from stforecast.evaluation.metrics import as_array
from stforecast.formatting import column_format, format_duration, format_number
from stforecast.io.spelling import counted
from stforecast.reporting.causes import causes_by_sensor, winning_baseline
from stforecast.reporting.changes import DRIFT_HEADER, LEVELS, drift_row
from stforecast.reporting.document import Block, CsvDownload, Document, Figures, Section, write_document
from stforecast.reporting.figures import COLOURS, SOFT, Figure, axis_label, draw_line, new_axes
from stforecast.reporting.groups import SIMULATED
from stforecast.reporting.labels import BASELINES, data_label, in_unit, spaced
from stforecast.reporting.losses import loss_text
from stforecast.reporting.table import Cell, Number, ReportTable
from stforecast.reporting.table_formats import as_text, wrapped
from stforecast.reporting.targets import unit_of
from stforecast.runs.store.record import Record

MOST_ROWS = 20  # in a table of sensors
MOST_TICKS = 4
REFITTED = {
    "update": "updated with the newer readings before each later fold",
    "scratch": "trained anew before each later fold",
    "never": "never changed",
}
UNADAPTED = "Unadapted is the coverage of the run's own intervals, had they not learned from their misses."
DRIFTED = "A sensor has drifted if it is forecast much worse than in its run's test, or its level has moved."


@dataclass(frozen=True)
class TargetOverTime:
    """One target's part of a backtest."""

    name: str | None  # None for an only target
    overall: PooledScores
    starts: list[str]  # of the folds, as they are shown
    folds: list[FoldScores]

    @property
    def of_name(self) -> str:
        return "" if self.name is None else f" of {self.name}"

    def errors(self, forecaster: str) -> list[float]:
        """The MAE in each fold."""
        return [fold.errors[forecaster].mae for fold in self.folds]


def write_page(
    result: BacktestResult, record: Record, config: Config, out: Path, figures: str | None
) -> None:
    folds = result.folds
    ahead = format_duration(config.protocol.horizon * record.freq_seconds)
    lead = (
        f"{data_label(record.data.name, record.simulated)} was replayed from {_time(folds[0].start)} to "
        f"{_time(folds[-1].end)} in {_lengths(folds)}, forecasting up to {ahead} ahead. The "
        f"model was trained on the readings before the first fold, and {REFITTED[result.refit]}."
    )
    targets = _targets(result)
    sections, findings = [], []
    for place, target in enumerate(targets):
        unit = unit_of(record, place)
        findings.append(("" if target.name is None else f"{target.name}: ") + _finding(target, unit))
        curves = Figures([_error_curve(target, unit), _coverage_curve(target)])
        title = f"Error and coverage{target.of_name}"
        sections.append(Section(f"{title} over time", [curves, _fold_table(target, unit)]))
        sections.append(Section(f"{title} by sensor", _sensor_blocks(result.sensors, target, unit)))
    sheet = _fold_table(targets[0], None)
    warnings = [SIMULATED] if record.simulated else []
    losses = _losses(targets, result.sensors)
    write_document(Document("Backtest", lead, warnings, sections, sheet, findings, losses), out, figures)


def result_text(result: BacktestResult) -> str:
    targets = _targets(result)
    parts = [wrapped(loss) for loss in _losses(targets, result.sensors)]
    for target in targets:
        table = replace(
            _fold_table(target, None), title=f"MAE and coverage{target.of_name}", bands=(), notes=()
        )
        parts += [as_text(table), _finding(target, None)]
    return "\n\n".join(parts)


def fold_line(fold: FoldResult) -> str:
    first = fold.targets[0]
    mae = format_number(first.errors["model"].mae)
    return f"from {_time(fold.start)}, MAE {mae}, coverage {first.coverage:.1%}"


def _targets(result: BacktestResult) -> list[TargetOverTime]:
    starts = [_time(fold.start) for fold in result.folds]
    return [
        TargetOverTime(name, overall, starts, [fold.targets[place] for fold in result.folds])
        for place, (name, overall) in enumerate(result.overall().named())
    ]


def _losses(targets: Sequence[TargetOverTime], sensors: tuple[str, ...]) -> list[str]:
    """The causes are those of the fold that added most to the loss."""
    found = []
    for target in targets:
        baseline = winning_baseline(target.overall.mae)
        if baseline is None:
            continue
        behind = np.subtract(target.errors("model"), target.errors(baseline))
        worst = int(np.argmax(behind * [fold.count for fold in target.folds]))
        who = "The model" if target.name is None else f"For {target.name}, the model"
        sentences = [
            loss_text(who, target.overall.mae, ()),
            f"It lost most in the fold from {target.starts[worst]}.",
            *causes_by_sensor(target.folds[worst].sensors, baseline, sensors),
        ]
        found.append(" ".join(filter(None, sentences)))
    return found


def _time(stamp: str) -> str:
    return stamp[:16].removesuffix("T00:00").replace("T", " ")


def _lengths(folds: Sequence[FoldResult]) -> str:
    spans = [pd.Timestamp(_time(fold.end)) - pd.Timestamp(_time(fold.start)) for fold in folds]
    first, last = (format_duration(spans[at].total_seconds()) for at in (0, -1))
    return f"{counted(len(folds), 'fold')} of {first}" + ("" if last == first else f" (the last has {last})")


def _finding(target: TargetOverTime, unit: str | None) -> str:
    mae = target.overall.mae
    best = min((name for name in mae if name != "model"), key=mae.__getitem__)
    wins = int(np.less(target.errors("model"), target.errors(best)).sum())
    covered = [fold.coverage for fold in target.folds]
    spec = column_format(mae["model"])
    return (
        f"The forecasts were off by {mae['model']:{spec}}{f' {unit}' if unit else ''} on average. "
        f"The best baseline, {BASELINES[best].meaning}, was off by {mae[best]:{spec}}, and the model "
        f"beat it in {wins} of {counted(len(target.folds), 'fold')}. The {LEVEL:.0%} intervals held "
        f"{target.overall.coverage:.1%} of the readings: "
        f"from {min(covered):.1%} to {max(covered):.1%} in a fold."
    )


def _percent(share: float | None) -> Number:
    return Number(None if share is None else 100 * share, ".1f")


def _fold_table(target: TargetOverTime, unit: str | None) -> ReportTable:
    overall = target.overall
    names = list(overall.mae)
    spec = column_format(overall.mae["model"])

    def row(label: str, errors: Sequence[float], scores: FoldScores | PooledScores) -> list[Cell]:
        shares = _percent(scores.coverage), _percent(scores.coverage_unadapted)
        return [label, *(Number(each, spec) for each in errors), *shares]

    rows = [
        row(start, [fold.errors[name].mae for name in names], fold)
        for start, fold in zip(target.starts, target.folds, strict=True)
    ]
    return ReportTable(
        ["fold from", *map(spaced, names), "covered %", "unadapted %"],
        [*rows, row("all", list(overall.mae.values()), overall)],
        "Each fold",
        [UNADAPTED],
        ["", *[in_unit("MAE", unit)] * len(names), "intervals", "intervals"],
    )


def _over_time(starts: Sequence[str], label: str) -> Any:
    axes = new_axes("start of the fold", label)
    if any(" " in start for start in starts):  # the time of day takes the room of the year
        starts = [start.partition("-")[2] for start in starts]
    ticks = range(0, len(starts), math.ceil(len(starts) / MOST_TICKS))
    axes.set_xticks(ticks, [starts[at] for at in ticks])
    return axes


def _error_curve(target: TargetOverTime, unit: str | None) -> Figure:
    axes = _over_time(target.starts, axis_label("MAE", unit))
    places = range(len(target.folds))
    for name in target.overall.mae:
        if name in BASELINES:
            draw_line(axes, places, target.errors(name), spaced(name), SOFT, linestyle=BASELINES[name].style)
        else:
            draw_line(axes, places, target.errors(name), spaced(name), COLOURS[0], zorder=3)
    axes.set_ylim(0)
    return Figure("Error in each fold", axes)


def _coverage_curve(target: TargetOverTime) -> Figure:
    axes = _over_time(target.starts, "covered %")
    axes.axhline(100 * LEVEL, color=SOFT, linestyle=":", label="promised")
    places = range(len(target.folds))
    draw_line(axes, places, [100 * fold.coverage_unadapted for fold in target.folds], "unadapted", COLOURS[1])
    draw_line(axes, places, [100 * fold.coverage for fold in target.folds], "adapted", COLOURS[0])
    return Figure("Coverage in each fold", axes)


def _sensor_blocks(sensors: Sequence[str], target: TargetOverTime, unit: str | None) -> list[Block]:
    by_sensor = target.overall.sensors
    spec = column_format(target.overall.mae["model"])
    drifted = Counter(each.sensor for fold in target.folds for each in fold.drift)
    rows: list[list[Cell]] = [
        [
            sensors[at],
            *(Number(errors[at], spec) for errors in by_sensor.mae.values()),
            _percent(by_sensor.coverage[at]),
            Number(drifted[sensors[at]], "d"),
        ]
        for at in np.argsort(-as_array(by_sensor.mae["model"]), kind="stable")  # worst first, and NaN last
    ]
    header = ["sensor", *map(spaced, by_sensor.mae), "covered %", "folds drifted"]
    bands = ["", *[in_unit("MAE", unit)] * len(by_sensor.mae), "", ""]
    return [
        ReportTable(header, rows[:MOST_ROWS], "Sensors with the largest error", [DRIFTED], bands),
        CsvDownload("sensors.csv", ReportTable(header, rows, f"All {len(rows):,} sensors")),
        *([_drift_table(target)] if drifted else []),
    ]


def _drift_table(target: TargetOverTime) -> ReportTable:
    rows: list[list[Cell]] = []
    for start, fold in zip(target.starts, target.folds, strict=True):
        rows += [[start, *drift_row(sensor)] for sensor in fold.drift]
    notes = [f"backtest.json lists all {len(rows):,}."] if len(rows) > MOST_ROWS else []
    return ReportTable(
        ["fold from", *DRIFT_HEADER], rows[:MOST_ROWS], "When sensors drifted", [LEVELS, *notes]
    )
