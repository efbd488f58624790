"""Scores by step ahead, as tables and as a curve: of runs, of a study's variants or of saved predictions."""

from collections.abc import Callable, Mapping, Sequence

from stforecast.evaluation.metrics import METRICS
from stforecast.evaluation.scores import ErrorScores, ForecasterScores
from stforecast.formatting import SECONDS, column_format
from stforecast.reporting.figures import Figure, axis_label, draw_line, new_axes
from stforecast.reporting.labels import JAMS, ODDS, is_percent, metric_label, sheet_heading, step_label
from stforecast.reporting.rows import OVERALL, Estimate, ScoreRow
from stforecast.reporting.table import Cell, Number, ReportTable

ABOUT = ("target", "unit", "also reads", "quantiles by")  # the last columns of a CSV
NOT_AVAILABLE = "n/a: there is no target to score, or the run did not store this metric."


def shown_steps(horizon: int) -> list[int]:
    """A quarter, a half and all of the horizon: steps 3, 6 and 12 of the usual 12."""
    return sorted({max(horizon // 4, 1), max(horizon // 2, 1), horizon})


def number_format(rows: Sequence[ScoreRow], metric: str) -> str:
    if is_percent(metric):
        return ".1f"
    if metric in JAMS:
        return ".4f"
    sizes = (row.overall(metric) for row in rows)
    return column_format(next(filter(None, sizes), None))


def column(rows: Sequence[ScoreRow], metric: str, figure: Callable[[ScoreRow], Estimate]) -> list[Number]:
    """Each row's `figure`, which is a `metric`. The lowest is marked, where that is the best."""
    estimates = [figure(row) for row in rows]
    spec = number_format(rows, metric)
    rivals = {
        place: each.value
        for place, (row, each) in enumerate(zip(rows, estimates, strict=True))
        if each.value is not None and not (metric in ODDS and row.borrows_quantiles)
    }
    ranked = len(rivals) > 1 and metric != "width" and not is_percent(metric)
    best = [place for place, value in rivals.items() if ranked and value == min(rivals.values())]
    return [Number(each.value, spec, each.sd, place in best) for place, each in enumerate(estimates)]


def step_column(rows: Sequence[ScoreRow], metric: str, step: int | None) -> list[Number]:
    return column(rows, metric, lambda row: row.at(metric, step))


def regime_column(rows: Sequence[ScoreRow], metric: str, regime: str) -> list[Number]:
    return column(rows, metric, lambda row: row.in_regime(regime, metric))


def forecaster_table(
    rows: Sequence[ScoreRow],
    columns: Sequence[tuple[str, str, Sequence[Number]]],
    title: str,
    notes: Sequence[str],
) -> ReportTable:
    """A row for each forecaster. Each of `columns` is a band, a heading and the cells."""
    bands, header, cells = zip(*columns, strict=True)
    if any(cell.value is None for each in cells for cell in each):
        notes = [*notes, NOT_AVAILABLE]
    body = [[row.name, *figures] for row, *figures in zip(rows, *cells, strict=True)]
    return ReportTable(["forecaster", *header], body, title, notes, ["", *bands] if any(bands) else ())


def paper_table(
    rows: Sequence[ScoreRow],
    metrics: Sequence[str],
    freq_seconds: float | None,
    title: str,
    notes: Sequence[str],
    brief: bool = False,
) -> ReportTable:
    """The field's usual table. A `brief` one has only the first metric at the steps, to leave room."""
    columns = [
        (step_label(step, freq_seconds), metric_label(metric), step_column(rows, metric, step))
        for step in shown_steps(rows[0].horizon)
        for metric in (metrics[:1] if brief else metrics)
    ]
    columns += [("overall", metric_label(each), step_column(rows, each, OVERALL)) for each in metrics]
    return forecaster_table(rows, columns, title, notes)


def step_table(
    row: ScoreRow, metrics: Sequence[str], freq_seconds: float | None, title: str, notes: Sequence[str]
) -> ReportTable:
    """One forecaster, with a row for each of the `metrics` that it has."""
    steps = [*shown_steps(row.horizon), OVERALL]
    body: list[list[Cell]] = [
        [
            metric_label(each),
            *(step_column([row], each, step)[0] for step in steps),
        ]
        for each in metrics
        if row.has(each)
    ]
    return ReportTable(["", *(step_label(step, freq_seconds) for step in steps)], body, title, notes)


def terminal_table(forecasters: Mapping[str, ErrorScores], freq_seconds: float | None) -> ReportTable:
    """A row for each metric and forecaster, to keep it narrow."""
    rows = [ScoreRow(name, [ForecasterScores(errors)]) for name, errors in forecasters.items()]
    steps = [*shown_steps(rows[0].horizon), OVERALL]
    return ReportTable(
        ["", "", *(step_label(step, freq_seconds) for step in steps)],
        [
            [metric_label(metric), row.name, *(Number(row.at(metric, step).value) for step in steps)]
            for metric in METRICS
            for row in rows
        ],
    )


def score_sheet(rows: Sequence[Sequence[Cell]]) -> ReportTable:
    figures = map(sheet_heading, (*METRICS, *ODDS))
    return ReportTable(["data", "protocol", "forecaster", "step", "minutes", *figures, *ABOUT, "model"], rows)


def sheet_rows(
    row: ScoreRow, freq_seconds: float | None, source: tuple[str, str], about: Sequence[str]
) -> list[list[Cell]]:
    """For CSV: every step, with the data and protocol of its `source`, what it is `ABOUT`, and its model."""
    return [
        [
            *source,
            row.name,
            str(step or "overall"),
            f"{step * freq_seconds / 60:g}" if step and freq_seconds else "",
            *(Number(row.at(metric, step).value) for metric in (*METRICS, *ODDS)),
            *about,
        ]
        for step in (*range(1, row.horizon + 1), OVERALL)
    ]


def error_curve(
    rows: Sequence[ScoreRow], freq_seconds: float | None, metric: str, unit: str | None
) -> Figure:
    steps, period, per_step = range(1, rows[0].horizon + 1), "step", 1.0
    if freq_seconds:
        period = next(
            (name for name, size in SECONDS.items() if len(steps) * freq_seconds >= 3 * size), "minute"
        )
        per_step = freq_seconds / SECONDS[period]
    label, ahead = metric_label(metric), [step * per_step for step in steps]
    axes = new_axes(f"{period}s ahead", axis_label(label, None if metric == "mape" else unit))
    for place, row in enumerate(rows):
        curve = [row.at(metric, step).value for step in steps]
        on_top = 2 + len(rows) - place  # the first, that is
        draw_line(axes, ahead, curve, row.name, row.colour, linestyle=row.style, zorder=on_top)
    axes.locator_params("x", nbins=5, steps=[1, 1.5, 2, 3, 6, 10], integer=True, min_n_ticks=1)
    axes.update_datalim([(ahead[0], 0)])
    axes.set_ylim(min(axes.dataLim.y0, 0))
    return Figure(f"{label[0].upper()}{label[1:]} at every step", axes)
