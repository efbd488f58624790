"""Models by data sets: the tables that a paper has, and each model's mean rank."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from stforecast.evaluation.metrics import METRICS
from stforecast.formatting import joined
from stforecast.io.spelling import counted
from stforecast.reporting.document import Section
from stforecast.reporting.groups import SIMULATED, ScoredGroup
from stforecast.reporting.labels import metric_label, step_label
from stforecast.reporting.rows import OVERALL, ScoreRow
from stforecast.reporting.score_tables import NOT_AVAILABLE, shown_steps, step_column
from stforecast.reporting.table import Cell, Number, ReportTable

RANK = (
    "On each data set the models are ranked by this MAE, and ties share their ranks. "
    "Baselines, and models that lack a data set, have no rank."
)


@dataclass(frozen=True)
class Benchmark:
    """One target of a data set, under one protocol."""

    dataset: str
    scored: ScoredGroup
    names: Mapping[str, str]  # for each of its results, what the model is called on all data sets

    @property
    def models(self) -> list[ScoreRow]:
        return [replace(row, name=self.names[row.name]) for row in self.scored.models]

    @property
    def rows(self) -> list[ScoreRow]:
        return [*self.models, *self.scored.baselines]


@dataclass(frozen=True)
class Overview:
    """Benchmarks that have models in common. Errors are compared within one, and only ranks across them."""

    benchmarks: Sequence[Benchmark]

    def tables(self) -> list[ReportTable]:
        horizons = dict.fromkeys(each.scored.group.protocol.horizon for each in self.benchmarks)
        return [self._overall(), *map(self._by_step, horizons)]

    def mean_ranks(self) -> dict[str, float]:
        """Of the models that are in every benchmark, among each other. 1 is the best."""
        errors = pd.DataFrame([{row.name: row.mae for row in each.models} for each in self.benchmarks])
        return errors.dropna(axis="columns").rank(axis="columns").mean().to_dict()

    def findings(self) -> list[str]:
        ranks = self.mean_ranks()
        if len(ranks) < 2:
            return []
        best = [name for name, rank in ranks.items() if rank == min(ranks.values())]
        datasets = counted(len({each.dataset for each in self.benchmarks}), "data set")
        return [
            f"Over {datasets}, {joined(best)} {'share' if best[1:] else 'has'} the best mean rank: "
            f"{ranks[best[0]]:.2f} among {len(ranks)} models. A rank does not say that a difference is real."
        ]

    def _label(self, benchmark: Benchmark) -> str:
        group = benchmark.scored.group
        siblings = [each.scored.group for each in self.benchmarks if each.dataset == benchmark.dataset]
        label = f"{benchmark.dataset}, {group.target}" if siblings[1:] else benchmark.dataset
        return f"{label} ({group.unit})" if group.unit else label

    def _overall(self) -> ReportTable:
        models = dict.fromkeys(row.name for each in self.benchmarks for row in each.models)
        baselines = dict.fromkeys(row.name for each in self.benchmarks for row in each.scored.baselines)
        model_rows: dict[str, list[Cell]] = {name: [name] for name in models}
        baseline_rows: dict[str, list[Cell]] = {name: [name] for name in baselines}
        for each in self.benchmarks:
            cells = step_column(each.rows, "mae", OVERALL)
            _add_column(model_rows, each.models, cells[: len(each.models)])
            _add_column(baseline_rows, each.scored.baselines, cells[len(each.models) :])
        ranks = self.mean_ranks()
        for name, row in model_rows.items():
            is_best = len(ranks) > 1 and ranks.get(name) == min(ranks.values())
            row.append(Number(ranks[name], ".2f", best=is_best) if name in ranks else "")
        rows = [*model_rows.values(), *([*row, ""] for row in baseline_rows.values())]
        header = ["forecaster", *map(self._label, self.benchmarks), "mean rank"]
        return ReportTable(header, rows, "Test MAE over all steps, by data set", [*self._notes(), RANK])

    def _by_step(self, horizon: int) -> ReportTable:
        benchmarks = [each for each in self.benchmarks if each.scored.group.protocol.horizon == horizon]
        intervals = {each.scored.group.freq_seconds for each in benchmarks}
        freq_seconds = intervals.pop() if len(intervals) == 1 else None
        columns = [(step, metric) for step in shown_steps(horizon) for metric in METRICS]
        rows: list[list[Cell]] = []
        for each in benchmarks:
            cells = [step_column(each.rows, metric, step) for step, metric in columns]
            rows += [[self._label(each), row.name, *own] for row, *own in zip(each.rows, *cells, strict=True)]
        notes = [*self._notes(), "Each data set is compared on its own."]
        if any(isinstance(cell, Number) and cell.value is None for row in rows for cell in row):
            notes.append(NOT_AVAILABLE)
        return ReportTable(
            ["data set", "forecaster", *(metric_label(metric) for _, metric in columns)],
            rows,
            "Test errors by data set and step",
            notes,
            ["", "", *(step_label(step, freq_seconds) for step, _ in columns)],
            grouped=True,
        )

    def _notes(self) -> list[str]:
        seeds = sorted({len(row.seeds) for each in self.benchmarks for row in each.models})
        notes = [SIMULATED] if any(each.scored.group.simulated for each in self.benchmarks) else []
        if seeds != [1]:
            count = seeds[0] if len(seeds) == 1 else f"{seeds[0]} to {seeds[-1]}"
            notes.append(f"Mean ± standard deviation over {count} seeds.")
        readers = [
            each.names[name]
            for each in self.benchmarks
            for name, result in each.scored.results.items()
            if result.also_reads
        ]
        if readers:
            notes.append(f"Given more than the window of the target: {joined(list(dict.fromkeys(readers)))}.")
        return notes


def _add_column(table: Mapping[str, list[Cell]], rows: Sequence[ScoreRow], cells: Sequence[Number]) -> None:
    by_name = {row.name: cell for row, cell in zip(rows, cells, strict=True)}
    for name, row in table.items():
        row.append(by_name.get(name, Number(None)))


def overviews(benchmarks: Sequence[Benchmark]) -> list[Overview]:
    """One for each set of benchmarks that models link, if it spans several data sets."""
    linked: list[list[int]] = []  # places among the benchmarks
    for place, benchmark in enumerate(benchmarks):
        models = {*benchmark.names.values()}
        joins = [each for each in linked if any(models & {*benchmarks[at].names.values()} for at in each)]
        linked = [each for each in linked if each not in joins]
        linked.append(sorted([place, *(at for each in joins for at in each)]))
    found = [Overview([benchmarks[at] for at in places]) for places in sorted(linked)]
    return [each for each in found if len({benchmark.dataset for benchmark in each.benchmarks}) > 1]


def overview_sections(found: Sequence[Overview]) -> list[Section]:
    tables = [table for each in found for table in each.tables()]
    return [Section("All data sets", tables)] if tables else []
