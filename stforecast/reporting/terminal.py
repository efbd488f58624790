"""Results as plain text."""

from dataclasses import replace

from stforecast.diagnosis.show.text import as_brief_text
from stforecast.evaluation.scores import ForecasterScores, RunScores, TargetScores
from stforecast.formatting import format_number
from stforecast.reporting.labels import BORROWED, data_label, in_unit
from stforecast.reporting.losses import run_losses
from stforecast.reporting.odds import REGIMES
from stforecast.reporting.rows import ScoreRow
from stforecast.reporting.score_tables import terminal_table
from stforecast.reporting.table_formats import as_text, wrapped
from stforecast.reporting.targets import Target, history_label, unit_of
from stforecast.runs.store.folder import RunFolder
from stforecast.runs.store.record import Training


def scores_text(scores: RunScores, run: RunFolder, source: str) -> str:
    """A table for each target. `source` names the readings."""
    protocol, record = scores.protocol, run.record
    parts = []
    for target, (name, own) in enumerate(scores.targets.named()):
        of = "" if name is None else f"of {name} "
        title = f"Errors {of}on {protocol.windows.test:,} test windows"
        if target == 0:
            title += f" of {source}"
        title = in_unit(title, unit_of(record, target))
        if protocol.history is not None:
            title += f", with {history_label(protocol.history, record.freq_seconds)}"
        table = terminal_table(own.test, record.freq_seconds)
        parts.append(as_text(replace(table, title=title, notes=_notes(own, run.borrows_quantiles))))
    return "\n\n".join(parts)


def _notes(scores: TargetScores, borrows_quantiles: bool) -> list[str]:
    notes = odds_lines(ScoreRow("", [ForecasterScores(scores.model, scores.intervals, scores.jams)]))
    if borrows_quantiles:
        notes.append(BORROWED)
    if scores.holidays:
        errors = [f"{name} {format_number(by_metric['mae'])}" for name, by_metric in scores.holidays.items()]
        notes.append(f"MAE on holidays: {', '.join(errors)}.")
    if scores.zero_targets:
        notes.append(f"MAPE leaves out {scores.zero_targets:,} targets that are zero.")
    return notes


def odds_lines(row: ScoreRow) -> list[str]:
    """Whatever the forecaster has of the scores of its odds, over all steps."""
    coverage = row.overall("coverage")
    if coverage is None:
        return []
    lines = [
        f"{row.level:.0%} intervals cover {coverage:.1f}% of the targets, "
        f"with a mean width of {format_number(row.overall('width'))}."
    ]
    score = row.overall("interval_score")
    if score is not None:
        crps = "" if row.overall("crps") is None else f", CRPS {format_number(row.overall('crps'))}"
        lines.append(f"Interval score {format_number(score)}{crps}; lower is better.")
    covered = {name: row.in_regime(regime, "coverage").value for regime, (name, _) in REGIMES.items()}
    shares = [f"{name} {share:.1f}%" for name, share in covered.items() if share is not None]
    if shares:
        lines.append(f"Covered by regime: {', '.join(shares)}.")
    brier = row.overall("brier")
    if brier is not None:
        rates = {"of onsets foreseen": row.overall("caught"), "of alarms right": row.overall("precision")}
        shares = [f"{rate:.1f}% {what}" for what, rate in rates.items() if rate is not None]
        lines.append(f"Jams: {', '.join([f'Brier score {brier:.4f}', *shares])}.")
    return lines


def run_text(run: RunFolder) -> str:
    record, training = run.record, run.training
    validated = ", ".join(
        format_number(each.scores.validation_mae) + (f" for {each.name}" if record.targets > 1 else "")
        for each in Target.all_of(run)
    )
    source = data_label(record.data.name, record.simulated)
    parts = [*map(wrapped, run_losses(run)), scores_text(run.scores, run, source)]
    if run.probe is not None:
        parts.append(as_brief_text(run.probe))
    parts.append(
        f"{_outcome(training, record.update is not None)}; validation MAE {validated}.\n"
        f"The run is in {run.path}; open report.html there."
    )
    return "\n\n".join(parts)


def _outcome(training: Training, is_update: bool) -> str:
    if not training.epochs:
        return "The pretrained weights are kept as they were"
    if not training.best_epoch and is_update:
        return "More training did not help, so only the daily profile and the intervals were refitted"
    if not training.best_epoch:
        return "Fine-tuning did not help, so the weights are kept as they were"
    early = ", stopped early" if training.ended == "stopped early" else ""
    return f"Best epoch: {training.best_epoch} of {len(training.epochs)}{early}"
