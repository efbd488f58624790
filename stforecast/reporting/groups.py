"""The scores of forecasters that share their targets: a report's runs, or a study's variants."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from stforecast.evaluation.metrics import METRICS
from stforecast.evaluation.scores import ErrorScores, ForecasterScores, ScoredProtocol
from stforecast.formatting import joined
from stforecast.reporting.causes import likely_causes
from stforecast.reporting.comparison import Seeds
from stforecast.reporting.differences import Comparison, difference_plot, difference_table
from stforecast.reporting.document import Block, Figures
from stforecast.reporting.labels import BASELINES, NO_UNIT, data_label, in_unit, protocol_label
from stforecast.reporting.odds import compared_odds
from stforecast.reporting.rows import ScoreRow, baseline_rows, model_rows
from stforecast.reporting.score_tables import column, error_curve, forecaster_table, paper_table, sheet_rows
from stforecast.reporting.table import Cell, ReportTable
from stforecast.reporting.targets import Target, holiday_calendar

APART = "These {} differ in their data or protocol. Each group stands alone: do not rank across groups."
SIMULATED = "Simulated data, not real traffic."


@dataclass(frozen=True)
class Group:
    """What they have in common. A study's `summary.json` holds these fields under `groups`."""

    variants: list[str]
    data: str
    hash: str
    simulated: bool
    freq_seconds: float
    sensors: int
    target: str
    unit: str | None
    protocol: ScoredProtocol
    zero_targets: int
    holidays: str | None  # whose holidays all are scored on
    baselines: dict[str, ForecasterScores]

    @classmethod
    def of(cls, targets: Mapping[str, Target]) -> Self:
        first = next(iter(targets.values()))
        record = first.run.record
        calendar = holiday_calendar(targets)
        baselines = {}
        for name in BASELINES:
            holders = [each for each in targets.values() if name in each.scores.test]
            if holders:
                baselines[name] = holders[0].baseline_scores(name, calendar)
        return cls(
            variants=list(targets),
            data=record.data.name,
            hash=record.data.hash,
            simulated=record.simulated,
            freq_seconds=record.freq_seconds,
            sensors=len(record.sensors),
            target=first.name,
            unit=next(filter(None, (each.unit for each in targets.values())), None),
            protocol=first.protocol,
            zero_targets=first.scores.zero_targets,
            holidays=calendar.run.config.context.holidays if calendar else None,
            baselines=baselines,
        )

    @property
    def sheet_labels(self) -> tuple[str, str]:
        """The columns `data` and `protocol` of a CSV."""
        data = data_label(self.data, self.simulated)
        return f"{data}, hash {self.hash[:8]}", protocol_label(self.protocol)


@dataclass(frozen=True)
class ModelResult:
    """How a model did on one target, with each of its seeds."""

    target: str
    place: int  # among the targets of the model's runs
    seeds: list[ForecasterScores]
    val: list[ErrorScores]
    borrows_quantiles: bool
    also_reads: list[str]
    loss_causes: list[str]  # of the first seed that is behind a baseline

    @classmethod
    def of(cls, by_seed: Sequence[Target], calendar: Target | None) -> Self:
        """`calendar` is the target whose holidays the whole group is scored on."""
        return cls(
            target=by_seed[0].name,
            place=by_seed[0].index,
            seeds=[target.model_scores(calendar) for target in by_seed],
            val=[target.scores.val for target in by_seed if target.scores.val],
            borrows_quantiles=any(target.run.borrows_quantiles for target in by_seed),
            also_reads=by_seed[0].also_reads,
            loss_causes=next(filter(None, map(likely_causes, by_seed)), []),
        )


@dataclass(frozen=True)
class ScoredGroup:
    """A group with its results."""

    group: Group
    results: Mapping[str, ModelResult]  # by forecaster
    by_error: Sequence[Comparison]
    by_interval_score: Sequence[Comparison]
    corrected_for: int | None = None  # comparisons of each measure, if that is not their number here

    @classmethod
    def of(
        cls,
        models: Seeds,
        by_error: Sequence[Comparison],
        by_interval_score: Sequence[Comparison],
        corrected_for: int | None = None,
    ) -> Self:
        firsts = {name: seeds[0] for name, seeds in models.items()}
        calendar = holiday_calendar(firsts)
        results = {name: ModelResult.of(seeds, calendar) for name, seeds in models.items()}
        return cls(Group.of(firsts), results, by_error, by_interval_score, corrected_for)

    @property
    def models(self) -> list[ScoreRow]:
        rows = model_rows({name: result.seeds for name, result in self.results.items()})
        return [replace(row, borrows_quantiles=self.results[row.name].borrows_quantiles) for row in rows]

    @property
    def baselines(self) -> list[ScoreRow]:
        return baseline_rows(self.group.baselines)

    def about(self, model: str | None) -> list[str]:
        """The last columns of a CSV, for a model or else a baseline."""
        target = [self.group.target, self.group.unit or ""]
        if model is None:
            return [*target, "", ""]
        result = self.results[model]
        return [
            *target,
            "; ".join(result.also_reads),
            "stforecast" if result.borrows_quantiles else "the model",
        ]

    def sheet_rows(self, runs: Mapping[str, Sequence[str]]) -> list[list[Cell]]:
        """A sheet has each run on its own. `runs` names those of each model, in the order of its seeds."""
        rows = [
            (ScoreRow(run, [scores]), [*self.about(model), model])
            for model, result in self.results.items()
            for run, scores in zip(runs[model], result.seeds, strict=True)
        ]
        rows += [(row, [*self.about(None), ""]) for row in self.baselines]
        freq_seconds, source = self.group.freq_seconds, self.group.sheet_labels
        return [cells for row, about in rows for cells in sheet_rows(row, freq_seconds, source, about)]

    def error_blocks(self, notes: Sequence[str] = (), brief: bool = False) -> list[Block]:
        group, rows = self.group, [*self.models, *self.baselines]
        zeros = "Zeros count as missing, and no missing target is scored."
        if group.protocol.zeros != "missing":
            zeros = "Zeros count as readings."
            if group.zero_targets:
                zeros += f" MAPE leaves out the {group.zero_targets:,} targets that are zero."
        notes = [
            *([SIMULATED] if group.simulated else []),
            *([] if group.unit else [NO_UNIT]),
            f"With {protocol_label(group.protocol)}.",
            *notes,
            *self._further_inputs(),
            zeros,
        ]
        title = in_unit("Test errors", group.unit)
        blocks: list[Block] = [paper_table(rows, [*METRICS], group.freq_seconds, title, notes, brief)]
        figures = [error_curve(rows, group.freq_seconds, "mae", group.unit)]
        if self.by_error:
            figures.append(difference_plot(self.by_error, "MAE"))
        blocks += [Figures(figures), *self._differences(self.by_error, "MAE")]
        return [*blocks, self._holiday_table(rows)] if group.holidays else blocks

    def odds_blocks(self) -> list[Block]:
        marked = {row.name: row.marked_name for row in self.models}
        found = [(marked[name], marked[reference], each) for name, reference, each in self.by_interval_score]
        measure = "interval score"
        figures = [difference_plot(found, measure)] if found else []
        tables = self._differences(found, measure)
        return compared_odds(self.models, self.group.freq_seconds, self.group.unit, figures, tables)

    def _differences(self, found: Sequence[Comparison], measure: str) -> list[ReportTable]:
        corrected_for = self.corrected_for or len(found)
        return [difference_table(found, measure, self.group.unit, corrected_for)] if found else []

    def _further_inputs(self) -> list[str]:
        readers: dict[str, list[str]] = {}
        for name, result in self.results.items():
            if result.also_reads:
                readers.setdefault(joined(result.also_reads), []).append(name)
        return [
            f"{joined(names)} also read{'' if names[1:] else 's'} {inputs}."
            for inputs, names in readers.items()
        ]

    def _holiday_table(self, rows: Sequence[ScoreRow]) -> ReportTable:
        columns = [
            ("", "holidays", column(rows, "mae", ScoreRow.on_holidays)),
            ("", "other days", column(rows, "mae", ScoreRow.on_other_days)),
        ]
        note = (
            f"All are scored on the holidays of {self.group.holidays}, whether they were told of them or not."
        )
        return forecaster_table(rows, columns, in_unit("Test MAE on holidays", self.group.unit), [note])


class Heading(NamedTuple):
    title: str  # of a group's section
    label: str  # for its tables, which may be copied out of the page. Empty for an only group

    def over(self, blocks: Sequence[Block]) -> list[Block]:
        return [
            replace(each, title=f"{each.title} ({self.label})")
            if self.label and isinstance(each, ReportTable)
            else each
            for each in blocks
        ]


def stand_apart(groups: Sequence[Group]) -> bool:
    """Whether they are more than the several targets of one file, which each have their rule for zeros."""
    sources = {(group.data, replace(group.protocol, zeros="")) for group in groups}
    return len(sources) > 1 or len({group.target for group in groups}) < len(groups)


def group_headings(groups: Sequence[Group]) -> list[Heading]:
    """They say what sets each group apart."""
    if len(groups) < 2:
        return [Heading("Scores", "")] * len(groups)
    if not stand_apart(groups):
        return [Heading(f"Scores of {group.target}", group.target) for group in groups]
    versions = Counter(name for name, _ in {((group.data, group.target), group.hash) for group in groups})
    facts = [
        {
            "data": group.data
            + (f", hash {group.hash[:8]}" if versions[group.data, group.target] > 1 else ""),
            "target": group.target,
            "window": f"window {group.protocol.window}",
            "horizon": f"horizon {group.protocol.horizon}",
            "zeros": f"zeros {group.protocol.zeros}",
        }
        for group in groups
    ]
    telling = [key for key in facts[0] if len({each[key] for each in facts}) > 1]
    return [
        Heading(
            f"Group {number}: {', '.join(each[key] for key in telling) or 'its own targets'}",
            f"group {number}",
        )
        for number, each in enumerate(facts, 1)
    ]
