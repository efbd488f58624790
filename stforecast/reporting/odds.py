"""How well intervals, quantiles and the chance of a jam hold, for one forecaster or for several."""

from collections.abc import Sequence
from dataclasses import replace

from stforecast.evaluation.breakdown import CONGESTED_BELOW, FREE_FLOW_PERCENTILE
from stforecast.evaluation.odds import ALARM
from stforecast.reporting.document import Block, Figures
from stforecast.reporting.figures import SOFT, Figure, new_axes
from stforecast.reporting.labels import BORROWED, BORROWED_NOTE, INTERVALS, JAMS, in_unit, metric_label
from stforecast.reporting.rows import OVERALL, ScoreRow
from stforecast.reporting.score_tables import (
    error_curve,
    forecaster_table,
    paper_table,
    regime_column,
    step_column,
    step_table,
)
from stforecast.reporting.table import Cell, Number, ReportTable

REGIMES = {  # each one's name, and the forecasts that it holds
    "free_flow": ("free flow", "the last reading was not low"),
    "congested": ("congested", "the last reading was low"),
    "jam_onset": ("jam onset", "the last reading was not low and the target is"),
    "quiet": ("quiet", "the forecast is low"),
    "busy": ("busy", "the forecast is not low"),
    "reading_missing": ("reading missing", "the latest reading is missing"),
    "holiday": ("holiday", "the target falls on one"),
}
LOW = f"under {CONGESTED_BELOW:.0%} of its sensor's {FREE_FLOW_PERCENTILE}th percentile in training"
BY_OUTCOME = "Onsets are picked by how they turned out, so even perfect intervals cover fewer of them."


def own_odds(row: ScoreRow, freq_seconds: float | None, unit: str | None, low: str = LOW) -> list[Block]:
    """In full, for one forecaster. `low` says when a reading counts as that."""
    title = in_unit(f"The {row.level:.0%} intervals", unit)
    blocks: list[Block] = [step_table(row, [*INTERVALS], freq_seconds, title, _interval_notes([row]))]
    regimes = _regimes([row])
    if regimes:
        metrics = "coverage", "width", "interval_score"
        body: list[list[Cell]] = [
            [
                REGIMES[regime][0],
                Number(row.in_regime(regime, "share").in_percent().value, ".1f"),
                *(regime_column([row], metric, regime)[0] for metric in metrics),
            ]
            for regime in regimes
        ]
        header = ["regime", "targets %", *map(metric_label, metrics)]
        title = in_unit("The intervals by regime", unit)
        blocks.append(ReportTable(header, body, title, _regime_notes(regimes, low)))
    if row.has("interval_score"):
        curve = error_curve([row], freq_seconds, "interval_score", unit)
        blocks.append(Figures([reliability_plot([row]), curve]))
    if row.has("brier"):
        blocks.append(step_table(row, [*JAMS], freq_seconds, "Foreseeing jams", _jam_notes(low)))
    return _with_note(blocks, BORROWED) if row.borrows_quantiles else blocks


def compared_odds(
    rows: Sequence[ScoreRow],
    freq_seconds: float,
    unit: str | None,
    figures: Sequence[Figure],
    differences: Sequence[ReportTable],
) -> list[Block]:
    """A row or a line for each forecaster. `figures` join the reliability plot, above `differences`."""
    rows = [replace(row, name=row.marked_name) for row in rows]
    metrics = [metric for metric in INTERVALS if any(row.overall(metric) is not None for row in rows)]
    title = in_unit(f"The {rows[0].level:.0%} intervals", unit)
    blocks: list[Block] = [paper_table(rows, metrics, freq_seconds, title, _interval_notes(rows), brief=True)]
    regimes = _regimes(rows)
    if regimes:
        columns = [("", REGIMES[regime][0], regime_column(rows, "coverage", regime)) for regime in regimes]
        title = "Targets covered in each regime, %"
        blocks.append(forecaster_table(rows, columns, title, _regime_notes(regimes, LOW)))
    if "interval_score" in metrics:
        blocks.append(Figures([reliability_plot(rows), *figures]))
    blocks += differences
    if any(row.overall("brier") is not None for row in rows):
        columns = [("", metric_label(each), step_column(rows, each, OVERALL)) for each in JAMS]
        blocks.append(forecaster_table(rows, columns, "Foreseeing jams, over all steps", _jam_notes(LOW)))
    return _with_note(blocks, BORROWED_NOTE) if any(row.borrows_quantiles for row in rows) else blocks


def _with_note(blocks: Sequence[Block], note: str) -> list[Block]:
    """Under each table and figure, since any may be copied out alone."""

    def noted(block: Block) -> Block:
        if isinstance(block, ReportTable):
            return replace(block, notes=[*block.notes, note])
        if isinstance(block, Figures):
            figures = [replace(each, caption=f"{each.caption} {note}".strip()) for each in block.figures]
            return replace(block, figures=figures)
        return block

    return [noted(block) for block in blocks]


def reliability_plot(rows: Sequence[ScoreRow]) -> Figure:
    """As a gap from the diagonal, since on the usual plot a few points of percent cannot be seen."""
    axes = new_axes("level of the quantile, %", "share under it − level, %")  # noqa: RUF001
    axes.axhline(0, color=SOFT, linewidth=1)
    widest = 5.0  # so that a gap of no consequence looks small
    for row in rows:
        shares = row.reliability()
        if shares:
            gaps = [100 * (share - level) for level, share in shares.items()]
            look: dict = {"color": row.colour, "linestyle": row.style, "linewidth": 2, "markersize": 4}
            axes.plot([100 * level for level in shares], gaps, marker="o", label=row.name, **look)
            widest = max(widest, *map(abs, gaps))
    axes.set(xlim=(0, 100), ylim=(-1.1 * widest, 1.1 * widest))
    caption = (
        "A reliable 20% quantile has 20% of the targets under it, and lies on zero. Above zero, it is "
        "too high. A line that falls from left to right means intervals that are too narrow."
    )
    return Figure("Reliability of the quantiles", axes, caption)


def _regimes(rows: Sequence[ScoreRow]) -> list[str]:
    return [each for each in REGIMES if any(row.in_regime(each, "share").value for row in rows)]


def _interval_notes(rows: Sequence[ScoreRow]) -> list[str]:
    level = rows[0].level
    notes = [f"They should cover {level:.0%} of the targets, and be as narrow as that allows."]
    if any(row.overall("interval_score") is not None for row in rows):
        notes.append(
            f"The interval score is the width plus {2 / (1 - level):.3g} times the distance by which the "
            "target misses the interval; lower is better."
        )
    if any(row.overall("crps") is not None for row in rows):
        notes.append("CRPS is to a whole distribution what MAE is to one number.")
    return notes


def _regime_notes(regimes: Sequence[str], low: str) -> list[str]:
    meanings = [f"{name.capitalize()}: {meaning}." for name, meaning in map(REGIMES.__getitem__, regimes)]
    return [*meanings, f"Low is {low}.", *([BY_OUTCOME] if "jam_onset" in regimes else [])]


def _jam_notes(low: str) -> list[str]:
    return [
        f"A jam is a reading {low}.",
        "The Brier score is the mean squared error of its probability; 0 is perfect.",
        "Onsets are the forecasts from free flow whose target is a jam.",
        f"An alarm is a probability of {ALARM:.0%} or more, from free flow.",
    ]
