"""The report of one run or of several."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from stforecast.errors import InputError
from stforecast.evaluation.intervals import Intervals
from stforecast.reporting import scores
from stforecast.reporting.attention import attention_blocks
from stforecast.reporting.breakdown import breakdown_blocks
from stforecast.reporting.comparing import by_footing, comparisons
from stforecast.reporting.differences import difference_plot, difference_table
from stforecast.reporting.document import Block, Document, Figures, Section, check_out, write_document
from stforecast.reporting.examples import CASES, coverage_table, example
from stforecast.reporting.provenance import provenance_blocks
from stforecast.reporting.table import Table
from stforecast.runs.folder import DETAILS, PROBE, SCORES, TABLES, RunFolder

APART = "These runs differ in their data or protocol. Each group stands alone: do not rank across groups."
POOLED = "+N stands for N more runs that differ from the named one only in their seed."


def write_report(runs: Sequence[RunFolder], out: Path) -> None:
    """`out` ends in .html, .md, .tex or .csv."""
    sources = [source for run in runs for source in (run.record.data, run.record.graph) if source]
    check_out(out, [source.location for source in sources if source.location])
    write_document(report(runs), out)


def report(runs: Sequence[RunFolder]) -> Document:
    named = _named(runs)
    groups = by_footing(named)
    warnings = [APART] if len(groups) > 1 else []
    if simulated := [name for name, run in named.items() if run.record.simulated]:
        some = f" That holds for {', '.join(simulated)}." if len(simulated) < len(named) else ""
        warnings.append(scores.SIMULATED + some)
    warnings += [
        f"The run {name} diverged, and was finished with its weights from epoch {run.training.best_epoch}."
        for name, run in named.items()
        if run.training.ended == "diverged"
    ]
    titles = scores.group_titles(
        [(run.record.data.name, run.record.data.hash, run.metrics["protocol"]) for run in map(_first, groups)]
    )
    sections = [Section(title, _scores(group)) for title, group in zip(titles, groups, strict=True)]
    sheet = Table(scores.SHEET_HEADER, [row for group in groups for row in _sheet_rows(group)])
    if len(named) > 1:
        each = [Section(name, _close_look(run), folded=True) for name, run in named.items()]
        lead = f"A report of {', '.join(named)}."
        return Document(f"{len(named)} runs", lead, warnings, [*sections, Section("Each run", each)], sheet)
    ((name, run),) = named.items()
    lead = (
        f"{run.config.model.name} on {run.record.data.name}: {len(run.record.sensors):,} sensors, "
        f"{scores.protocol_label(run.metrics['protocol'])}."
    )
    return Document(name, lead, warnings, [*sections, *_close_look(run)], sheet)


def _named(runs: Sequence[RunFolder]) -> dict[str, RunFolder]:
    """By as little of the end of their paths as tells them apart."""
    paths = [run.path.resolve() for run in runs]
    for at, path in enumerate(paths):
        if path in paths[:at]:
            raise InputError(f"{runs[at].path}: the run is given twice. Name each run once.")
    length = 1
    while len({path.parts[-length:] for path in paths}) < len(paths):
        length += 1
    return {Path(*path.parts[-length:]).as_posix(): run for path, run in zip(paths, runs, strict=True)}


def _first(group: Mapping[str, RunFolder]) -> RunFolder:
    return next(iter(group.values()))


def _data(run: RunFolder) -> str:
    return scores.data_label(run.record.data.name, run.record.simulated)


def _entries(group: Mapping[str, RunFolder]) -> list[scores.Entry]:
    models = [(name, run.metrics["test"]["model"]) for name, run in group.items()]
    return scores.entries(models, _first(group).metrics["test"])


def _sheet_rows(group: Mapping[str, RunFolder]) -> list:
    run = _first(group)
    data = f"{_data(run)}, hash {run.record.data.hash[:8]}"
    protocol = scores.protocol_label(run.metrics["protocol"])
    return scores.sheet_rows(_entries(group), run.record.freq_seconds, data, protocol)


def _scores(group: Mapping[str, RunFolder]) -> list[Block]:
    run, rows, found = _first(group), _entries(group), comparisons(group)
    freq, protocol = run.record.freq_seconds, run.metrics["protocol"]
    with _blaming(run, SCORES):
        notes = [
            f"In the data's units, with {scores.protocol_label(protocol)}.",
            *scores.zeros_notes(protocol["zeros"], run.metrics["zero_targets"]),
        ]
        table = scores.paper_table(rows, freq, f"Test errors on {_data(run)}", notes)
    differences = difference_table(found, _data(run), len(found))
    if any(each.seeds > 1 for *_, each in found):
        differences = replace(differences, notes=[*differences.notes, POOLED])
    return [
        table,
        Figures([scores.error_curve(rows, freq, "mae"), difference_plot(found)]),
        differences,
    ]


def _close_look(run: RunFolder) -> list[Section]:
    record, metrics, tables, details, probe = run.record, run.metrics, run.tables, run.details, run.probe
    data = _data(run)
    with _blaming(run, TABLES):
        intervals = Intervals(
            tuple(tables["half_width"].reshape(metrics["protocol"]["horizon"])), record.non_negative
        )
        places = tables["coordinates"].reshape(len(record.sensors), 2) if "coordinates" in tables else None
    with _blaming(run, SCORES):
        breakdown = breakdown_blocks(metrics["breakdown"], record.sensors, places, data)
        coverage = coverage_table(metrics["intervals"], record.freq_seconds, data)
    with _blaming(run, DETAILS):
        cases = Figures([example(case, details, record.sensors, intervals) for case in CASES])
    with _blaming(run, PROBE):
        attention = attention_blocks(probe, data)
    return [
        Section("Forecasts", [cases, coverage]),
        Section("Where the error falls", breakdown),
        Section("Attention", attention),
        Section("Protocol and cost", provenance_blocks(run)),
    ]


@contextmanager
def _blaming(run: RunFolder, name: str) -> Iterator[None]:
    """`RunFolder.reading`, for what drawing trips over too."""
    with run.reading(name):
        try:
            yield
        except (IndexError, AttributeError, ArithmeticError) as error:
            raise ValueError(error) from None
