"""What has changed since a run was trained: the drift that `evaluate` finds, and what an update gained."""

from collections.abc import Sequence

from stforecast.evaluation.drift import NETWORK_FROM, SHIFTED
from stforecast.evaluation.scores import Drift, DriftedSensor, RunScores, UpdateVerdict
from stforecast.formatting import format_number
from stforecast.io.spelling import counted, listed
from stforecast.reporting.labels import spaced, with_unit
from stforecast.reporting.table import Cell, Number, ReportTable
from stforecast.reporting.table_formats import as_text
from stforecast.reporting.targets import unit_of
from stforecast.runs.store.folder import RunFolder

MOST_NAMED = 20
REASONS = {"error": "its error rose", "level": "its level moved"}
DRIFT_HEADER = ("sensor", "because", "MAE", "in the test", "best baseline", "level")
LEVELS = (
    "A level of 60% means that its readings have fallen by 40% since the test. "
    f"With {NETWORK_FROM} sensors or more, that is beyond the change of the network as a whole."
)


def drift_text(scores: RunScores) -> str:
    """Empty unless the scores are of new readings."""
    parts = [target_drift_text(own.drift, name) for name, own in scores.targets.named() if own.drift]
    return "\n\n".join(parts)


def target_drift_text(drift: Drift, target: str | None = None) -> str:
    of = "" if target is None else f" of {target}"
    best = min(drift.baselines, key=lambda name: drift.baselines[name] or 0.0)
    lines = [
        f"The MAE{of} is {format_number(drift.mae)} here, and was {format_number(drift.test_mae)} "
        f"in the run's own test. The best baseline, {spaced(best)}, has "
        f"{format_number(drift.baselines[best])}."
    ]
    if drift.level and not 1 / SHIFTED < drift.level < SHIFTED:
        lines.append(
            f"The whole network reads {drift.level:.0%} of what it did in the test. "
            "If the season does not explain that, check the unit."
        )
    if drift.stale:
        lines.append("The run has gone stale. Refresh it with `stforecast update`.")
    if not drift.judged:
        lines.append("These readings are too few to judge any sensor. Give a day or more.")
    elif not drift.sensors:
        lines.append("No sensor stands out.")
    else:
        lines.append(as_text(_drifted_table(drift.sensors)))
    return "\n".join(lines)


def _drifted_table(drifted: Sequence[DriftedSensor]) -> ReportTable:
    rows = [drift_row(sensor) for sensor in drifted[:MOST_NAMED]]
    notes = [LEVELS, "Check these detectors. If the traffic has really changed, run `stforecast update`."]
    if len(drifted) > MOST_NAMED:
        notes.append(f"--json lists all {len(drifted):,}.")
    return ReportTable(DRIFT_HEADER, rows, f"{counted(len(drifted), 'sensor')} drifted", notes)


def drift_row(drifted: DriftedSensor) -> list[Cell]:
    return [
        drifted.sensor,
        REASONS[drifted.reason],
        Number(drifted.mae),
        Number(drifted.test_mae),
        Number(drifted.baseline_mae),
        Number(drifted.level, ".0%"),
    ]


def update_lines(run: RunFolder) -> list[str]:
    """Empty unless the run is an update of another."""
    update = run.scores.update
    if update is None:
        return []
    period = " to ".join(time[:16].replace("T", " ") for time in (update.start, update.end))
    lines = [f"This run is an update of {update.run}. Both forecast {period}, which neither has learned."]
    for target, (name, verdict) in enumerate(update.targets.named()):
        text = _verdict_text(verdict, unit_of(run.record, target))
        lines.append(text if name is None else f"{name}: {text}")
    for verb, sensors in ("Added", update.added), ("Dropped", update.retired):
        if sensors:
            lines.append(f"{verb} {counted(len(sensors), 'sensor')}: {listed(sensors)}.")
    return lines


def _verdict_text(verdict: UpdateVerdict, unit: str | None) -> str:
    if verdict.better is None:
        return "They cannot be compared, since the sensors that they share have no reading then."
    better = verdict.better
    other = "old" if better == "new" else "new"
    mae = {"old": format_number(verdict.old_mae), "new": format_number(verdict.new_mae)}
    claim = "is better" if verdict.clear else "is better here"
    doubt = "" if verdict.clear else " This test cannot tell whether it would on other days too."
    return (
        f"The {better} run {claim}, with an MAE of {with_unit(mae[better], unit)} "
        f"against the {other} run's {mae[other]}.{doubt}"
    )
