"""The report of saved predictions."""

from dataclasses import replace
from pathlib import Path

from stforecast.evaluation.metrics import METRICS
from stforecast.evaluation.saved import Scored
from stforecast.reporting import scores
from stforecast.reporting.document import Document, Figures, Section
from stforecast.reporting.table_formats import as_text


def saved_text(scored: Scored, freq_seconds: float | None) -> str:
    table = scores.terminal_table({Path(scored.source).stem: scored.scores}, freq_seconds)
    return as_text(replace(table, title=_title(scored), notes=scored.notes))


def saved_document(scored: Scored, freq_seconds: float | None) -> Document:
    name = Path(scored.source).stem
    rows = [scores.ScoreRow(name, scored.scores)]
    table = scores.paper_table(rows, freq_seconds, _title(scored), ["In the file's units.", *scored.notes])
    curves = Figures([scores.error_curve(rows, freq_seconds, metric) for metric in METRICS])
    protocol = f"horizon {scored.shape[1]}, zeros {scored.zeros}; {scored.shape[0]:,} windows"
    sheet = scores.score_sheet(scores.sheet_rows(rows, freq_seconds, scored.source, protocol))
    lead = "Saved predictions. The file does not say how its data was split, so check that before comparing."
    return Document(name, lead, [], [Section("Scores", [table, curves])], sheet)


def _title(scored: Scored) -> str:
    windows, steps, sensors = scored.shape
    return f"Errors in {scored.source}: {windows:,} windows, {steps:,} steps, {sensors:,} sensors"
