"""Errors by step ahead, as tables and as a curve: of runs, of a study's variants or of saved predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from typing import Any

from stforecast.evaluation.metrics import METRICS, Scores
from stforecast.formatting import SECONDS, column_format, format_duration
from stforecast.reporting.figures import COLOURS, LINE_STYLES, SOFT, Figure, draw_line, new_axes
from stforecast.reporting.table import Cell, Number, Table

BASELINES = {"last_value": "--", "historical_average": ":"}  # and how each is drawn
OVERALL = None  # in place of a step


@dataclass(frozen=True)
class ScoreRow:
    """One forecaster. Each figure of `scores` is a number, None, or its `mean` and `sd` over seeds."""

    name: str
    scores: Scores
    style: str = "-"
    colour: str = COLOURS[0]

    def at(self, metric: str, step: int | None) -> tuple[float | None, float | None]:
        """The figure and its standard deviation. A run may be older than a metric, and so lack it."""
        if metric not in self.scores:
            return None, None
        found = self.scores["overall"][metric] if step is OVERALL else self.scores[metric][step - 1]
        return (found["mean"], found["sd"]) if isinstance(found, dict) else (found, None)

    @property
    def horizon(self) -> int:
        return len(self.scores["mae"])


def score_rows(models: Mapping[str, Scores], baselines: Mapping[str, Scores]) -> list[ScoreRow]:
    looks = cycle(product(LINE_STYLES, COLOURS))
    return [
        *(ScoreRow(name, scores, *next(looks)) for name, scores in models.items()),
        *(
            ScoreRow(name.replace("_", " "), baselines[name], style, SOFT)
            for name, style in BASELINES.items()
        ),
    ]


def shown_steps(horizon: int) -> list[int]:
    """A quarter, a half and all of the horizon: steps 3, 6 and 12 of the usual 12."""
    return sorted({max(horizon // 4, 1), max(horizon // 2, 1), horizon})


def step_label(step: int | None, freq_seconds: float | None) -> str:
    if step is OVERALL:
        return "overall"
    return f"step {step}" if freq_seconds is None else f"step {step} ({format_duration(step * freq_seconds)})"


def metric_label(metric: str) -> str:
    return "MAPE %" if metric == "mape" else metric.upper()


def data_label(name: str, simulated: bool) -> str:
    return f"{name} (simulated data, not real traffic)" if simulated else name


def protocol_label(protocol: Mapping[str, Any]) -> str:
    windows = protocol["windows"]
    return (
        f"window {protocol['window']}, horizon {protocol['horizon']}, zeros {protocol['zeros']}; "
        f"{windows['train']:,} training, {windows['val']:,} validation and {windows['test']:,} test windows"
    )


def paper_table(
    rows: Sequence[ScoreRow],
    freq_seconds: float | None,
    title: str,
    notes: Sequence[str],
    brief: bool = False,
) -> Table:
    """The field's usual table. A `brief` one has only MAE at the steps, to leave room for spreads."""
    columns = [
        (step, metric)
        for step in (*shown_steps(rows[0].horizon), OVERALL)
        for metric in (["mae"] if brief and step is not OVERALL else METRICS)
    ]
    cells = []
    for step, metric in columns:
        figures = [row.at(metric, step) for row in rows]
        spec = column_format(next(filter(None, (row.at(metric, OVERALL)[0] for row in rows)), None))
        lowest = min((value for value, _ in figures if value is not None), default=None)
        ranked = len(rows) > 1 and lowest is not None
        cells.append([Number(value, spec, sd, ranked and value == lowest) for value, sd in figures])
    if any(cell.value is None for column in cells for cell in column):
        notes = [*notes, "n/a: there is no target to score, or the run did not store this metric."]
    return Table(
        ["forecaster", *(metric_label(metric) for _, metric in columns)],
        [[row.name, *figures] for row, *figures in zip(rows, *cells, strict=True)],
        title,
        notes,
        ["", *(step_label(step, freq_seconds) for step, _ in columns)],
    )


def terminal_table(forecasters: Mapping[str, Scores], freq_seconds: float | None) -> Table:
    """A row for each metric and forecaster, to keep it narrow."""
    rows = [ScoreRow(name, scores) for name, scores in forecasters.items()]
    steps = [*shown_steps(rows[0].horizon), OVERALL]
    return Table(
        ["", "", *(step_label(step, freq_seconds) for step in steps)],
        [
            [metric_label(metric), row.name, *(Number(row.at(metric, step)[0]) for step in steps)]
            for metric in METRICS
            for row in rows
        ],
    )


def score_sheet(rows: Sequence[Sequence[Cell]]) -> Table:
    return Table(["data", "protocol", "forecaster", "step", "minutes", *METRICS], rows)


def sheet_rows(
    rows: Sequence[ScoreRow], freq_seconds: float | None, data: str, protocol: str
) -> list[list[Cell]]:
    """For CSV: every step, each with what it was measured on."""
    return [
        [
            data,
            protocol,
            row.name,
            str(step or "overall"),
            f"{step * freq_seconds / 60:g}" if step and freq_seconds else "",
            *(Number(row.at(metric, step)[0]) for metric in METRICS),
        ]
        for row in rows
        for step in (*range(1, row.horizon + 1), OVERALL)
    ]


def error_curve(rows: Sequence[ScoreRow], freq_seconds: float | None, metric: str) -> Figure:
    steps, unit, per_step = range(1, rows[0].horizon + 1), "step", 1.0
    if freq_seconds:
        unit = next(
            (name for name, size in SECONDS.items() if len(steps) * freq_seconds >= 3 * size), "minute"
        )
        per_step = freq_seconds / SECONDS[unit]
    axes, ahead = new_axes(f"{unit}s ahead", metric_label(metric)), [step * per_step for step in steps]
    for place, row in enumerate(rows):
        curve = [row.at(metric, step)[0] for step in steps]
        on_top = 2 + len(rows) - place  # the first, that is
        draw_line(axes, ahead, curve, row.name, row.colour, linestyle=row.style, zorder=on_top)
    axes.locator_params("x", nbins=5, steps=[1, 1.5, 2, 3, 6, 10], integer=True, min_n_ticks=1)
    axes.update_datalim([(ahead[0], 0)])
    axes.set_ylim(min(axes.dataLim.y0, 0))
    return Figure(f"{metric_label(metric)} at every step", axes)
