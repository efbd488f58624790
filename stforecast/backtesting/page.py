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
from stforecast.data import simulate
from stforecast.data.batch import LEVEL
from stforecast.evaluation.metrics import as_array
from stforecast.formatting import column_format, dataset_name, format_duration, format_number
from stforecast.io.spelling import counted
from stforecast.reporting.causes import causes_by_sensor, winning_baseline
from stforecast.reporting.changes import DRIFT_HEADER, LEVELS, drift_row
from stforecast.reporting.document import Block, CsvDownload, Document, Figures, Section, write_document
from stforecast.reporting.fans import BAND_ALPHA
from stforecast.reporting.figures import COLOURS, SOFT, Figure, axis_label, draw_line, new_axes
from stforecast.reporting.groups import SIMULATED
from stforecast.reporting.labels import BASELINES, FITTED_RANGE, NO_UNIT, in_unit, spaced, with_unit
from stforecast.reporting.long_lists import download, first_rows
from stforecast.reporting.losses import losing_sensors, loss_text
from stforecast.reporting.paths import shown_paths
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
    unit: str | None
    borrows_quantiles: bool

    @property
    def of_name(self) -> str:
        return "" if self.name is None else f" of {self.name}"

    def errors(self, forecaster: str) -> list[float]:
        """The MAE in each fold."""
        return [fold.errors[forecaster].mae for fold in self.folds]

    @property
    def worst_fold(self) -> int | None:
        """The place of the one in which the model's MAE was largest. None for an only fold."""
        return int(np.argmax(self.errors("model"))) if len(self.folds) > 1 else None

    def fold_of_the_loss(self, baseline: str) -> int:
        """The place of the one that added most to the model's loss to a `baseline`."""
        behind = np.subtract(self.errors("model"), self.errors(baseline))
        return int(np.argmax(behind * [fold.count for fold in self.folds]))


def write_page(
    result: BacktestResult, source: str, record: Record, config: Config, out: Path, figures: str | None
) -> None:
    """`source` names all the readings. The `record` is of those before the first fold."""
    targets = _targets(result, record)
    sections, findings = [], []
    for target in targets:
        findings.append(("" if target.name is None else f"{target.name}: ") + _finding(target))
        curves = Figures([_error_curve(target), _coverage_curve(target)])
        title = f"Error and coverage{target.of_name}"
        sections.append(Section(f"{title} over time", [curves, _fold_table(target)]))
        sections.append(Section(f"{title} by sensor", _sensor_blocks(result.sensors, target)))
    document = Document(
        f"Backtest of {dataset_name(source)}",
        _lead(result, source, record, config),
        [SIMULATED] if source == simulate.SIMULATED else [],
        sections,
        sheet=_fold_table(targets[0]),
        findings=[*findings, FITTED_RANGE] if targets[0].borrows_quantiles else findings,
        losses=_losses(targets, result.sensors),
        paths=shown_paths([source, config.model.name], record.directory),
    )
    write_document(document, out, figures)


def _lead(result: BacktestResult, source: str, record: Record, config: Config) -> str:
    folds = result.folds
    start, end = _time(folds[0].start), _time(folds[-1].end)
    ahead = format_duration(config.protocol.horizon * record.freq_seconds)
    return (
        f"Forecasts of {counted(len(result.sensors), 'sensor')} in {source}, up to {ahead} ahead, "
        f"tested from {start} to {end} in {_lengths(folds)}. The model, {config.model.name}, was trained on "
        f"the readings before {start}, and {REFITTED[result.refit]}."
    )


def result_text(result: BacktestResult) -> str:
    targets = _targets(result)
    parts = [wrapped(loss) for loss in _losses(targets, result.sensors)]
    for target in targets:
        table = replace(_fold_table(target), title=f"MAE and coverage{target.of_name}", bands=(), notes=())
        parts += [as_text(table), wrapped(_finding(target))]
    if targets[0].borrows_quantiles:
        parts.append(FITTED_RANGE)
    return "\n\n".join(parts)


def fold_line(fold: FoldResult) -> str:
    first = fold.targets[0]
    mae = format_number(first.errors["model"].mae)
    return f"from {_time(fold.start)}, MAE {mae}, coverage {first.coverage:.1%}"


def _targets(result: BacktestResult, record: Record | None = None) -> list[TargetOverTime]:
    starts = [_time(fold.start) for fold in result.folds]
    return [
        TargetOverTime(
            name,
            overall,
            starts,
            [fold.targets[place] for fold in result.folds],
            unit=unit_of(record, place) if record else None,
            borrows_quantiles=any(fold.borrows_quantiles for fold in result.folds),
        )
        for place, (name, overall) in enumerate(result.overall().named())
    ]


def _losses(targets: Sequence[TargetOverTime], sensors: tuple[str, ...]) -> list[str]:
    """The causes are those of the fold that added most to the loss."""
    found = []
    for target in targets:
        baseline = winning_baseline(target.overall.mae)
        if baseline is None:
            continue
        fold = target.fold_of_the_loss(baseline)
        who = "The model" if target.name is None else f"For {target.name}, the model"
        sentences = [
            loss_text(who, target.overall.mae, (), target.unit),
            f"The largest part of that loss is in the fold from {target.starts[fold]}.",
            *causes_by_sensor(target.folds[fold].sensors, baseline, sensors),
        ]
        found.append(" ".join(filter(None, sentences)))
    return found


def _time(stamp: str) -> str:
    return stamp[:16].removesuffix("T00:00").replace("T", " ")


def _lengths(folds: Sequence[FoldResult]) -> str:
    spans = [pd.Timestamp(_time(fold.end)) - pd.Timestamp(_time(fold.start)) for fold in folds]
    first, last = (format_duration(spans[at].total_seconds()) for at in (0, -1))
    return f"{counted(len(folds), 'fold')} of {first}" + ("" if last == first else f" (the last has {last})")


def _finding(target: TargetOverTime) -> str:
    mae = target.overall.mae
    best = min((name for name in mae if name != "model"), key=mae.__getitem__)
    wins = int(np.less(target.errors("model"), target.errors(best)).sum())
    covered = [fold.coverage for fold in target.folds]
    spec = column_format(mae["model"])

    def amount(error: float) -> str:
        return with_unit(f"{error:{spec}}", target.unit)

    sentences = [
        f"The forecasts were off by {amount(mae['model'])} on average.",
        f"The best baseline, {BASELINES[best].meaning}, was off by {mae[best]:{spec}}, and the model "
        f"beat it in {wins} of {counted(len(target.folds), 'fold')}.",
    ]
    worst = target.worst_fold
    if worst is not None:
        sentences.append(
            f"The worst fold, with the largest error, began on {target.starts[worst]}: the model was off by "
            f"{amount(target.errors('model')[worst])}, and that baseline by "
            f"{target.errors(best)[worst]:{spec}}."
        )
    by_fold = "" if worst is None else f": from {min(covered):.1%} to {max(covered):.1%} in a fold"
    sentences.append(
        f"The {LEVEL:.0%} intervals held {target.overall.coverage:.1%} of the readings{by_fold}."
    )
    return " ".join(sentences)


def _notes(target: TargetOverTime) -> list[str]:
    """Of a table with errors and coverage."""
    return [*([] if target.unit else [NO_UNIT]), *([FITTED_RANGE] if target.borrows_quantiles else [])]


def _percent(share: float | None) -> Number:
    return Number(None if share is None else 100 * share, ".1f")


def _fold_table(target: TargetOverTime) -> ReportTable:
    overall = target.overall
    names = list(overall.mae)
    spec = column_format(overall.mae["model"])

    def row(label: str, errors: Sequence[float], scores: FoldScores | PooledScores) -> list[Cell]:
        shares = _percent(scores.coverage), _percent(scores.coverage_unadapted)
        return [label, *(Number(each, spec) for each in errors), *shares]

    worst = target.worst_fold
    labels = [f"{start} (worst)" if at == worst else start for at, start in enumerate(target.starts)]
    rows = [
        row(label, [fold.errors[name].mae for name in names], fold)
        for label, fold in zip(labels, target.folds, strict=True)
    ]
    return ReportTable(
        ["fold from", *map(spaced, names), "covered %", "unadapted %"],
        [*rows, row("all", list(overall.mae.values()), overall)],
        "Each fold",
        [UNADAPTED, *_notes(target)],
        ["", *[in_unit("MAE", target.unit)] * len(names), "intervals", "intervals"],
        highlighted=[] if worst is None else [worst],
    )


def _over_time(target: TargetOverTime, label: str) -> Any:
    axes = new_axes("start of the fold", label)
    starts, worst = target.starts, target.worst_fold
    if worst is not None:
        whole_height = axes.get_xaxis_transform()
        look: dict = {"color": COLOURS[4], "alpha": BAND_ALPHA, "linewidth": 0, "label": "worst fold"}
        axes.fill_between([worst - 0.4, worst + 0.4], 0, 1, transform=whole_height, **look)
    if any(" " in start for start in starts):  # the time of day takes the room of the year
        starts = [start.partition("-")[2] for start in starts]
    ticks = range(0, len(starts), math.ceil(len(starts) / MOST_TICKS))
    axes.set_xticks(ticks, [starts[at] for at in ticks])
    return axes


def _error_curve(target: TargetOverTime) -> Figure:
    axes = _over_time(target, axis_label("MAE", target.unit))
    places = range(len(target.folds))
    for name in target.overall.mae:
        if name in BASELINES:
            draw_line(axes, places, target.errors(name), spaced(name), SOFT, linestyle=BASELINES[name].style)
        else:
            draw_line(axes, places, target.errors(name), spaced(name), COLOURS[0], zorder=3)
    axes.set_ylim(0)
    return Figure("Error in each fold", axes)


def _coverage_curve(target: TargetOverTime) -> Figure:
    axes = _over_time(target, "covered %")
    axes.axhline(100 * LEVEL, color=SOFT, linestyle=":", label="promised")
    places = range(len(target.folds))
    draw_line(axes, places, [100 * fold.coverage_unadapted for fold in target.folds], "unadapted", COLOURS[1])
    draw_line(axes, places, [100 * fold.coverage for fold in target.folds], "adapted", COLOURS[0])
    return Figure("Coverage in each fold", axes, FITTED_RANGE if target.borrows_quantiles else "")


def _sensor_blocks(sensors: tuple[str, ...], target: TargetOverTime) -> list[Block]:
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
    bands = ["", *[in_unit("MAE", target.unit)] * len(by_sensor.mae), "", ""]
    table = ReportTable(header, rows, "Sensors with the largest error", [DRIFTED, *_notes(target)], bands)
    sheet = ReportTable([*header, "unit"], [[*row, target.unit or ""] for row in rows])
    blocks: list[Block] = [first_rows(table, MOST_ROWS), download(sheet, "sensors.csv", "sensor")]
    baseline = winning_baseline(target.overall.mae)
    if baseline is not None:
        fold = target.folds[target.fold_of_the_loss(baseline)]
        errors = {name: fold.errors[name].mae for name in ("model", baseline)}
        blocks += losing_sensors(errors, fold.sensors, sensors)
    return [*blocks, *_drift_blocks(target)] if drifted else blocks


def _drift_blocks(target: TargetOverTime) -> list[Block]:
    rows: list[list[Cell]] = []
    for start, fold in zip(target.starts, target.folds, strict=True):
        rows += [[start, *drift_row(sensor)] for sensor in fold.drift]
    bands = ["", "", "", *[target.unit] * 3, ""] if target.unit else []
    table = ReportTable(["fold from", *DRIFT_HEADER], rows, "When sensors drifted", [LEVELS], bands)
    return [first_rows(table, MOST_ROWS), CsvDownload("drift.csv", replace(table, title="Every drift"))]
