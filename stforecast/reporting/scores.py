"""Errors by step ahead, as tables and as a curve: of runs, of a study's variants or of saved predictions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stforecast.evaluation.metrics import METRICS, Scores
from stforecast.reporting.document import Figure
from stforecast.reporting.svg import COLOURS, DASHES, SOFT, Axes, round_ticks
from stforecast.reporting.table import Cell, Number, Table, form_for

BASELINES = {"last_value": "dashed", "historical_average": "dotted"}  # and how each is drawn
SIMULATED = "Simulated data, not real traffic."
OVERALL = None  # in place of a step


@dataclass(frozen=True)
class Entry:
    """A forecaster's row. Each figure of `scores` is a number, None, or its `mean` and `sd` over seeds."""

    name: str
    scores: Scores
    colour: str = COLOURS[0]
    style: str = "solid"

    def at(self, metric: str, step: int | None) -> tuple[float | None, float | None]:
        found = self.scores["overall"][metric] if step is OVERALL else self.scores[metric][step - 1]
        return (found["mean"], found["sd"]) if isinstance(found, dict) else (found, None)

    @property
    def horizon(self) -> int:
        return len(self.scores["mae"])


def entries(models: Sequence[tuple[str, Scores]], baselines: Mapping[str, Scores]) -> list[Entry]:
    styles = list(DASHES)
    return [
        *(
            Entry(name, scores, COLOURS[at % len(COLOURS)], styles[at // len(COLOURS) % len(styles)])
            for at, (name, scores) in enumerate(models)
        ),
        *(Entry(name.replace("_", " "), baselines[name], SOFT, style) for name, style in BASELINES.items()),
    ]


def shown_steps(horizon: int) -> list[int]:
    """A quarter, a half and all of the horizon: steps 3, 6 and 12 of the usual 12."""
    return sorted({max(horizon // 4, 1), max(horizon // 2, 1), horizon})


def step_label(step: int | None, freq_seconds: float | None) -> str:
    if step is OVERALL:
        return "overall"
    return f"step {step}" if freq_seconds is None else f"step {step} ({step * freq_seconds / 60:g} min)"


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


def group_titles(groups: Sequence[tuple[str, str, Mapping[str, Any]]]) -> list[str]:
    """Headings that say what sets each group apart, from its data's name, its hash and its protocol."""
    if len(groups) < 2:
        return ["Scores"] * len(groups)
    versions = Counter(name for name, _ in {group[:2] for group in groups})
    facts = [
        {
            "data": name if versions[name] == 1 else f"{name}, hash {digest[:8]}",
            **{key: f"{key} {protocol[key]}" for key in ("window", "horizon", "zeros")},
        }
        for name, digest, protocol in groups
    ]
    telling = [key for key in facts[0] if len({each[key] for each in facts}) > 1]
    return [
        f"Group {number}: {', '.join(each[key] for key in telling) or 'its own split'}"
        for number, each in enumerate(facts, 1)
    ]


def zeros_notes(zeros: str, zero_targets: int) -> list[str]:
    if zeros == "missing":
        return ["Zeros count as missing, and no missing target is scored."]
    return [f"Zeros count as readings. MAPE leaves out the {zero_targets:,} targets that are zero."]


def paper_table(
    rows: Sequence[Entry], freq_seconds: float | None, title: str, notes: Sequence[str], brief: bool = False
) -> Table:
    """The field's usual table. A `brief` one has only MAE at the steps, to leave room for spreads."""
    columns = [
        (step, metric)
        for step in (*shown_steps(rows[0].horizon), OVERALL)
        for metric in (["mae"] if brief and step is not OVERALL else METRICS)
    ]
    cells = []
    for step, metric in columns:
        figures, form = [row.at(metric, step) for row in rows], form_for(rows[0].at(metric, OVERALL)[0])
        lowest = min((value for value, _ in figures if value is not None), default=None)
        ranked = len(rows) > 1 and lowest is not None
        cells.append([Number(value, form, sd, ranked and value == lowest) for value, sd in figures])
    if any(cell.value is None for column in cells for cell in column):
        notes = [*notes, "n/a: undefined, for want of a target to score."]
    return Table(
        ["forecaster", *(metric_label(metric) for _, metric in columns)],
        [[row.name, *figures] for row, *figures in zip(rows, *cells, strict=True)],
        title,
        notes,
        ["", *(step_label(step, freq_seconds) for step, _ in columns)],
    )


def terminal_table(forecasters: Mapping[str, Scores], freq_seconds: float | None) -> Table:
    """A row for each metric and forecaster, which fits 80 columns."""
    rows = [Entry(name, scores) for name, scores in forecasters.items()]
    steps = [*shown_steps(rows[0].horizon), OVERALL]
    return Table(
        ["", "", *(step_label(step, freq_seconds) for step in steps)],
        [
            [metric_label(metric), row.name, *(Number(row.at(metric, step)[0]) for step in steps)]
            for metric in METRICS
            for row in rows
        ],
    )


SHEET_HEADER = ["data", "protocol", "forecaster", "step", "minutes", *METRICS]


def sheet_rows(
    rows: Sequence[Entry], freq_seconds: float | None, data: str, protocol: str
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


def step_axes(horizon: int, freq_seconds: float | None, values: Any, y_label: str) -> Axes:
    steps: Sequence[float] = range(1, horizon + 1)
    if horizon > 8:
        quarters = range(horizon // 4, horizon + 1, horizon // 4)
        steps = [1, *quarters] if horizon % 4 == 0 else [at for at, _ in round_ticks(1, horizon, whole=True)]
    scale, x_label = (freq_seconds / 60, "minutes ahead") if freq_seconds else (1, "steps ahead")
    return Axes((1, horizon), values, [(step, f"{step * scale:g}") for step in steps], x_label, y_label)


def error_curve(rows: Sequence[Entry], freq_seconds: float | None, metric: str) -> Figure:
    steps = range(1, rows[0].horizon + 1)
    curves = np.array([[row.at(metric, step)[0] for step in steps] for row in rows], float)
    axes = step_axes(len(steps), freq_seconds, np.append(curves, 0), metric_label(metric))
    for row, curve in zip(rows[::-1], curves[::-1], strict=True):  # the first lies on top
        axes.line(steps, curve, row.colour, row.style)
    legend = [(row.name, row.colour, row.style) for row in rows]
    return Figure(f"{metric_label(metric)} at every step", axes.svg(), legend=legend)
