"""The report of one run or of several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from stforecast.errors import InputError
from stforecast.evaluation.metrics import Scores
from stforecast.reporting import scores
from stforecast.reporting.attention import attention_blocks
from stforecast.reporting.breakdown import breakdown_blocks
from stforecast.reporting.comparing import comparisons, group_by_targets
from stforecast.reporting.document import Block, Document, Figures, Section, write_document
from stforecast.reporting.examples import CASES, coverage_table, example
from stforecast.reporting.groups import APART, SIMULATED, Group, group_titles
from stforecast.reporting.health import summary_blocks
from stforecast.reporting.provenance import provenance_blocks
from stforecast.reporting.table import Table
from stforecast.runs.folder import DETAILS, PROBE, SCORES, TABLES, RunFolder

POOLED = "+N stands for N more runs that differ from the named one only in their seed."
NOT_PROBED = "The run was trained with --no-probe. `stforecast probe` diagnoses it."


def write_report(runs: Sequence[RunFolder], out: Path) -> None:
    """`out` ends in .html, .md, .tex or .csv."""
    write_document(report(runs), out)


def report(runs: Sequence[RunFolder]) -> Document:
    named = _by_short_name(runs)
    groups = [Group.of(members) for members in group_by_targets(named)]
    warnings = [APART.format("runs")] if len(groups) > 1 else []
    if simulated := [name for name, run in named.items() if run.record.simulated]:
        some = f" That holds for {', '.join(simulated)}." if len(simulated) < len(named) else ""
        warnings.append(SIMULATED + some)
    warnings += [
        f"The run {name} diverged, and was finished with its weights from epoch {run.training.best_epoch}."
        for name, run in named.items()
        if run.training.ended == "diverged"
    ]
    sections, csv_rows = [], []
    for title, group in zip(group_titles(groups), groups, strict=True):
        members = {name: named[name] for name in group.variants}
        models = {name: run.metrics["test"]["model"] for name, run in members.items()}
        sections.append(Section(title, _score_blocks(group, members, models)))
        rows = scores.score_rows(models, group.baselines)
        csv_rows += scores.sheet_rows(rows, group.freq_seconds, *group.sheet_labels)
    sheet = scores.score_sheet(csv_rows)
    if len(named) > 1:
        each = [Section(name, _run_sections(run), folded=True) for name, run in named.items()]
        lead = f"A report of {', '.join(named)}."
        return Document(f"{len(named)} runs", lead, warnings, [*sections, Section("Each run", each)], sheet)
    ((name, run),) = named.items()
    lead = (
        f"{run.config.model.name} on {run.record.data.name}: {len(run.record.sensors):,} sensors, "
        f"{scores.protocol_label(run.metrics['protocol'])}."
    )
    return Document(name, lead, warnings, [*sections, *_run_sections(run)], sheet)


def _by_short_name(runs: Sequence[RunFolder]) -> dict[str, RunFolder]:
    """By as little of the end of their paths as tells them apart."""
    paths = [run.path.resolve() for run in runs]
    for at, path in enumerate(paths):
        if path in paths[:at]:
            raise InputError(f"{runs[at].path}: the run is given twice. Name each run once.")
    length = 1
    while len({path.parts[-length:] for path in paths}) < len(paths):
        length += 1
    return {Path(*path.parts[-length:]).as_posix(): run for path, run in zip(paths, runs, strict=True)}


def _score_blocks(group: Group, runs: Mapping[str, RunFolder], models: Mapping[str, Scores]) -> list[Block]:
    found = comparisons(runs)
    notes = [
        f"{name} also reads {', '.join(run.record.channels[1:])}."
        for name, run in runs.items()
        if run.record.channels[1:]
    ]
    with runs[group.variants[0]].reading(SCORES):
        *blocks, differences = group.blocks(models, found, len(found), notes)
    if isinstance(differences, Table) and any(each.seeds > 1 for *_, each in found):
        differences = replace(differences, notes=[*differences.notes, POOLED])
    return [*blocks, differences]


def _run_sections(run: RunFolder) -> list[Section]:
    record, metrics, tables, details, probe = run.record, run.metrics, run.tables, run.details, run.probe
    data = scores.data_label(record.data.name, record.simulated)
    with run.reading(TABLES):
        places = tables["coordinates"].reshape(len(record.sensors), 2) if "coordinates" in tables else None
    with run.reading(SCORES):
        breakdown = breakdown_blocks(metrics["breakdown"], record.sensors, places, data)
        coverage = coverage_table(metrics["intervals"], record.freq_seconds, data)
    with run.reading(DETAILS):
        cases = Figures([example(case, details, record, tables.get("half_width")) for case in CASES])
    with run.reading(PROBE):
        attention = attention_blocks(probe, data) if probe or run.config.train.probe else [NOT_PROBED]
    return [
        Section("Forecasts", [cases, coverage]),
        Section("Where the error falls", breakdown),
        Section("Attention", attention),
        Section("Detectors", summary_blocks(record.faults, record.untrained, record.zeros == "missing")),
        Section("Protocol and cost", provenance_blocks(run)),
    ]
