"""Results as plain text."""

from collections.abc import Mapping
from typing import Any

from stforecast.formatting import format_number
from stforecast.reporting.scores import data_label, terminal_table
from stforecast.reporting.table import Table
from stforecast.reporting.table_formats import as_text
from stforecast.runs.folder import RunFolder


def scores_text(metrics: Mapping[str, Any], freq_seconds: float, source: str) -> str:
    """`metrics` is shaped as `metrics.json`."""
    intervals = metrics["intervals"]
    lines = [
        f"Errors on {metrics['protocol']['windows']['test']:,} test windows of {source}",
        as_text(terminal_table(metrics["test"], freq_seconds)),
        f"{intervals['level']:.0%} intervals cover {intervals['overall']['coverage']:.1%} of the targets, "
        f"with a mean width of {format_number(intervals['overall']['width'])}.",
    ]
    if metrics["zero_targets"]:
        lines.append(f"MAPE leaves out {metrics['zero_targets']:,} targets that are zero.")
    return "\n".join(lines)


def sinks_text(diagnosis: Mapping[str, Any]) -> str:
    """Each temporal block's sensitivity in brief. `diagnosis` is shaped as `probe.json`."""
    if not diagnosis["layers"]:
        return diagnosis["note"]
    keys = ("diagonal_sensitivity", "off_diagonal_sensitivity", "diagonal_mass")
    rows = [
        [
            layer["name"],
            layer["verdict"],
            *(f"{format_number(layer[key])} ({format_number(layer[f'uniform_{key}'])})" for key in keys),
        ]
        for layer in diagnosis["layers"]
    ]
    header = ["block", "verdict", "diagonal sensitivity", "off-diagonal sensitivity", "diagonal mass"]
    return "Temporal attention (in brackets, what uniform attention would give)\n" + as_text(
        Table(header, rows)
    )


def run_text(run: RunFolder) -> str:
    record, training = run.record, run.training
    best = training.epochs[training.best_epoch - 1]
    source = data_label(record.data.name, record.simulated)
    parts = [scores_text(run.metrics, record.freq_seconds, source)]
    if run.probe is not None:
        parts.append(sinks_text(run.probe))
    parts.append(
        f"Best epoch: {training.best_epoch} of {len(training.epochs)}"
        f"{', stopped early' if training.ended == 'stopped early' else ''}; "
        f"validation MAE {format_number(best.val_mae)}.\n"
        f"The run is in {run.path}; open report.html there."
    )
    return "\n\n".join(parts)
