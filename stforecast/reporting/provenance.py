"""What it takes to repeat a run: its data, protocol, settings, versions and cost."""

import yaml

from stforecast.data.split import shares_targets
from stforecast.formatting import format_duration, joined
from stforecast.reporting.document import Block, Code, Facts, Figures, Section
from stforecast.reporting.figures import COLOURS, Figure, axis_label, draw_line, new_axes
from stforecast.reporting.labels import protocol_label
from stforecast.reporting.repeat import repeat_command, repeat_note
from stforecast.reporting.targets import Target
from stforecast.runs.store.folder import CONFIG, RunFolder
from stforecast.runs.store.record import Training


def provenance_blocks(run: RunFolder) -> list[Block]:
    record, training, config = run.record, run.training, run.config
    train, test = record.fractions
    overlap = shares_targets(config.protocol.window, config.protocol.horizon, config.protocol.purge)
    borders = "targets overlap at the borders" if overlap else "no target is in two parts"
    interval = format_duration(record.freq_seconds)
    data = [
        ("size", f"{len(record.sensors):,} sensors, {record.steps:,} steps of {interval}"),
        ("period", " ".join([record.start, "to", record.end, record.timezone or ""]).strip()),
        ("readings' hash", record.data.hash),
        ("graph", record.graph.name if record.graph else "none"),
        *([("graph's hash", record.graph.hash)] if record.graph else []),
        *(("note", note) for source in (record.data, record.graph) if source for note in source.notes),
        *([("also reads", joined(reads))] if (reads := Target(run).also_reads[record.targets - 1 :]) else []),
        ("protocol", protocol_label(run.scores.protocol)),
        ("split", f"in time order: the first {train:.0%} train and the last {test:.0%} test; {borders}"),
    ]
    compiled = ", compiled" if training.compiled else ""
    kept = (
        f"weights of epoch {training.best_epoch}" if training.best_epoch else "the weights that it began with"
    )
    cost = [
        ("model", f"{config.model.name}, {training.parameters:,} parameters, seed {config.train.seed}"),
        ("epochs", f"{len(training.epochs)} ({training.ended}); {kept}"),
        *([("pretrained weights' hash", record.pretrained.hash)] if record.pretrained else []),
        ("time", f"{training.seconds:,.0f} s, validation included"),
        *_measured_cost(training),
        ("batch size", str(training.batch_size)),
        ("hardware", f"{training.device}, threads: {training.threads}, {training.precision}{compiled}"),
        ("versions", ", ".join(f"{name} {version}" for name, version in record.versions.items())),
    ]
    # A path that was folded over two lines would not be known for one.
    settings = yaml.safe_dump(
        config.model_dump(mode="json"), sort_keys=False, allow_unicode=True, width=10**6
    )
    return [
        Facts("Data and protocol", data),
        Facts("Training and cost", cost),
        *([Figures([_learning_curve(training, Target(run).unit)])] if training.epochs else []),
        Code("To repeat it", repeat_command(run), repeat_note(run)),
        Section(f"Every setting ({CONFIG})", [Code(CONFIG, settings)], folded=True),
    ]


def _measured_cost(training: Training) -> list[tuple[str, str]]:
    facts = []
    if training.forecast_seconds is not None:
        facts.append(("one forecast", f"{1e3 * training.forecast_seconds:,.1f} ms, of all sensors"))
    if training.step_bytes is not None:
        held = "the weights, their gradients and one batch's activations"
        facts.append(("memory", f"{training.step_bytes / 1e6:,.1f} MB, for {held}"))
    return facts


def _learning_curve(training: Training, unit: str | None) -> Figure:
    axes, epochs = new_axes("epoch", axis_label("MAE", unit)), range(1, len(training.epochs) + 1)
    draw_line(axes, epochs, [epoch.train_mae for epoch in training.epochs], "training", COLOURS[1])
    validated = [epoch.val_mae for epoch in training.epochs]
    if training.start_val_mae is not None:
        epochs, validated = range(len(validated) + 1), [training.start_val_mae, *validated]
    draw_line(axes, epochs, validated, "validation", COLOURS[0])
    axes.locator_params("x", integer=True, min_n_ticks=1)
    return Figure("Error during training", axes)
