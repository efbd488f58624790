"""A study's summary as a report."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path

from stforecast.diagnosis.show.tables import (
    ALL_LAYERS,
    CHANGE,
    EDITS,
    HEADLINES,
    RELIES,
    SHARE,
    SINK_RATE,
    UNIFORM,
    LayerFigure,
)
from stforecast.evaluation.metrics import METRICS
from stforecast.evaluation.statistics import LEVEL, Difference, spread
from stforecast.formatting import column_format, joined
from stforecast.reporting.cost import cost_table
from stforecast.reporting.differences import verdict
from stforecast.reporting.document import Block, Document, Facts, Figures, Section
from stforecast.reporting.figures import COLOURS, Figure, axis_label, draw_line, new_axes
from stforecast.reporting.groups import APART, SIMULATED, Heading, ScoredGroup, group_headings, stand_apart
from stforecast.reporting.labels import ODDS, in_unit, sheet_heading
from stforecast.reporting.losses import contest_losses
from stforecast.reporting.opening import findings, lead
from stforecast.reporting.overview import overview_sections
from stforecast.reporting.paths import model_folder, paths_in_settings, shown_paths
from stforecast.reporting.rows import OVERALL, ScoreRow
from stforecast.reporting.score_tables import ABOUT
from stforecast.reporting.table import Cell, Number, ReportTable
from stforecast.studies.attention import BySeed
from stforecast.studies.design import describe_point
from stforecast.studies.result import DatasetResult, StudyResult, VariantResult

BOUNDS = ("mean", "low", "high", "detectable")  # of a difference


def study_document(study: StudyResult) -> Document:
    summaries = study.overviews()
    sections = overview_sections(summaries)
    found = [text for each in summaries for text in each.findings()]
    contests: list[ScoredGroup] = []
    headings: list[Heading] = []
    for dataset in study.datasets:
        own_headings = _headings(dataset, study.lists_datasets)
        for heading, contest in zip(own_headings, dataset.groups, strict=True):
            notes = _seed_notes(study, dataset, contest)
            blocks = [*contest.error_blocks(notes, brief=bool(summaries)), *contest.odds_blocks()]
            sections.append(Section(heading.title, heading.over(blocks)))
        contests += dataset.groups
        headings += own_headings
    sections += _across_datasets(study, "Attention", _attention_tables)
    sections += _across_datasets(study, "Grids", partial(_grids, grid_seeds=study.grid_seeds))
    sections += _across_datasets(study, "Training", _training_curves)
    if contests:
        sections.append(Section("Cost", [_cost(study)]))
    sections += _across_datasets(study, "Settings", _settings)
    on = f" on {joined([dataset.name for dataset in study.datasets])}" if study.lists_datasets else ""
    introduction = f"A study of {joined(list(study.datasets[0].variants))}{on}, with {_seeds(study.seeds)}."
    opening = lead([contest.group for contest in contests], introduction)
    found += findings(contests, headings)
    losses = contest_losses(contests, headings)
    return Document(
        study.name, opening, _warnings(study), sections, _sheet(study), found, losses, _paths(study)
    )


def _paths(study: StudyResult) -> dict[str, str]:
    """With the folders that the cause of a failure may name."""
    places = [contest.group.data for dataset in study.datasets for contest in dataset.groups]
    for dataset in study.datasets:
        for variant in dataset.variants.values():
            for settings in variant.config, *(point.settings for point in variant.grid):
                places += [*paths_in_settings(settings), model_folder(settings.get("model.name", ""))]
    folders = {str(Path.home()): "~", str(Path.cwd()): "."}
    named = {place: shown for place, shown in folders.items() if Path(place).name}
    return shown_paths(places, str(Path.cwd())) | named


def _unit(dataset: DatasetResult, variants: Iterable[str]) -> str | None:
    """That of the `variants`' validation errors, which are of their first target. None if they differ."""
    firsts = [scores for name in variants for scores in dataset.scores_of(name)[:1]]
    units = {dataset.groups[scores.group].group.unit for scores in firsts}
    return units.pop() if len(units) == 1 else None


def _headings(dataset: DatasetResult, named: bool) -> list[Heading]:
    headings = group_headings([contest.group for contest in dataset.groups])
    if not named:
        return headings
    return [
        Heading(f"{dataset.name}: {title}", f"{dataset.name}, {label}" if label else dataset.name)
        for title, label in headings
    ]


def _across_datasets(
    study: StudyResult, title: str, blocks_of: Callable[[DatasetResult], list[Block]]
) -> list[Section]:
    """One section, unless no data set has anything for it."""
    blocks: list[Block] = []
    for dataset in study.datasets:
        own = blocks_of(dataset)
        if own and study.lists_datasets:
            own = [Section(dataset.name, Heading("", dataset.name).over(own))]
        blocks += own
    return [Section(title, blocks)] if blocks else []


def _warnings(study: StudyResult) -> list[str]:
    groups = [[contest.group for contest in dataset.groups] for dataset in study.datasets]
    warnings = [APART.format("variants")] if any(map(stand_apart, groups)) else []
    if any(group.simulated for own in groups for group in own):
        warnings.append(SIMULATED)
    by_cause: dict[str, list[str]] = {}
    for label, cause in study.failed.items():
        by_cause.setdefault(cause, []).append(label)
    warnings += [f"Failed, and left out: {'; '.join(labels)}. {cause}" for cause, labels in by_cause.items()]
    for dataset in study.datasets:
        on = f" on {dataset.name}" if study.lists_datasets else ""
        for name, variant in dataset.variants.items():
            if variant.diverged:
                seeds = _seeds(variant.diverged)
                warnings.append(f"The variant {name} diverged{on} with {seeds}; its best weights count.")
            is_compared = any(scores.difference for scores in dataset.scores_of(name))
            if variant.seeds and variant.reference is not None and not is_compared:
                warnings.append(
                    f"The variant {name} is not compared with {variant.reference}{on}: "
                    "they have no finished runs on the same data and protocol."
                )
    return warnings


def _seeds(seeds: list[int]) -> str:
    return f"seed{'s' if len(seeds) > 1 else ''} {', '.join(map(str, seeds))}"


def _seed_notes(study: StudyResult, dataset: DatasetResult, contest: ScoredGroup) -> list[str]:
    notes = [f"Mean ± standard deviation over {_seeds(study.seeds)}."]
    for name in contest.results:
        seeds = dataset.variants[name].seeds
        if seeds != study.seeds:
            notes.append(f"{name} has only {_seeds(seeds)}.")
    return notes


def _finished(dataset: DatasetResult) -> dict[str, VariantResult]:
    return {name: variant for name, variant in dataset.variants.items() if variant.seeds}


def _mean(by_seed: BySeed, spec: str) -> Number:
    return _interval(by_seed, spec)[0]


def _interval(by_seed: BySeed, spec: str) -> list[Number]:
    """The mean, and its bounds."""
    found = spread(by_seed)
    return [Number(value, spec) for value in ((found.mean, found.low, found.high) if found else [None] * 3)]


def _attention_tables(dataset: DatasetResult) -> list[Block]:
    if not any(variant.attention.layers for variant in dataset.variants.values()):
        return []
    return [*(_attention(dataset, figure) for figure in HEADLINES), _effects(dataset)]


def _attention(dataset: DatasetResult, figure: LayerFigure) -> ReportTable:
    rows: list[list[Cell]] = [
        [
            name,
            layer_name,
            *_interval(layer.figures[figure.key].model, "#.3g"),
            _mean(layer.figures[figure.key].uniform, "#.3g"),
            Number(variant.config["protocol.window"], "d"),
            ", ".join(f"{count} {verdict}" for verdict, count in layer.verdicts.items()),
        ]
        for name, variant in dataset.variants.items()
        for layer_name, layer in variant.attention.layers.items()
    ]
    notes = [f"Low and high bound a {LEVEL:.0%} t interval over seeds, each on its own.", UNIFORM]
    header = ["variant", "layer", "mean", "low", "high", "uniform", "window", "verdicts"]
    return ReportTable(header, rows, f"{figure.label.capitalize()} after training", notes)


def _effects(dataset: DatasetResult) -> ReportTable:
    def cells(by_edit: Mapping[str, BySeed]) -> list[Number]:
        return [number for edit in EDITS for number in _interval(by_edit[edit], CHANGE)]

    rows: list[list[Cell]] = []
    for name, variant in dataset.variants.items():
        attention = variant.attention
        for layer_name, layer in attention.layers.items():
            rows.append([name, layer_name, _mean(layer.sink_rate, SHARE), *cells(layer.effect)])
        if len(attention.layers) > 1:
            rows.append([name, ALL_LAYERS, Number(None), *cells(attention.effect)])
    header = ["variant", "layer", "sink rate", *BOUNDS[:3] * len(EDITS)]
    bands = ["", "", "", *(label for label in EDITS.values() for _ in range(3))]
    note = f"Low and high bound a {LEVEL:.0%} t interval over seeds, on the same validation windows."
    return ReportTable(header, rows, "Effect of the attention on the error", [RELIES, SINK_RATE, note], bands)


def _training_curves(dataset: DatasetResult) -> list[Block]:
    """Variants that share several targets are drawn once."""
    compared = dict.fromkeys(tuple(contest.results) for contest in dataset.groups)
    return [Figures([_curves(dataset, names) for names in compared])] if compared else []


def _curves(dataset: DatasetResult, names: Sequence[str]) -> Figure:
    axes = new_axes("epoch", axis_label("MAE", _unit(dataset, names)))
    for name, colour in zip(names, cycle(COLOURS)):
        for place, curve in enumerate(dataset.variants[name].curves):
            draw_line(axes, range(1, len(curve) + 1), curve, "" if place else name, colour, alpha=0.7)
    axes.locator_params("x", integer=True, min_n_ticks=1)
    caption = "A line for each seed. One that still falls at its end has not converged."
    return Figure("Validation error during training", axes, caption)


def _grids(dataset: DatasetResult, grid_seeds: list[int]) -> list[Block]:
    rows: list[list[Cell]] = [
        [
            name,
            describe_point(point.settings),
            Number(point.val_mae, column_format(point.val_mae)),
            "chosen" if point.chosen else "failed" if point.val_mae is None else "",
        ]
        for name, variant in dataset.variants.items()
        for point in variant.grid
    ]
    note = f"The mean over {_seeds(grid_seeds)}. Test errors play no part in the choice."
    header = ["variant", "settings", in_unit("validation MAE", _unit(dataset, dataset.variants)), "outcome"]
    return [ReportTable(header, rows, "Settings chosen on validation data", [note])] if rows else []


def _cost(study: StudyResult) -> ReportTable:
    return cost_table(
        {
            dataset.name: {name: variant.trainings for name, variant in _finished(dataset).items()}
            for dataset in study.datasets
        }
    )


def _settings(dataset: DatasetResult) -> list[Block]:
    """Of finished variants. Each model has options of its own, so their configs differ in their keys too."""
    configs = [(name, variant.config.items()) for name, variant in _finished(dataset).items()]
    if not configs:
        return []
    first, base = configs[0]
    shared = [item for item in base if all(item in config for _, config in configs)]
    rows: list[list[Cell]] = [
        [
            name,
            describe_point(dict(item for item in config if item not in (shared if name == first else base))),
        ]
        for name, config in configs
    ]
    note = f"Later rows give what they change from {first}. Each run's own report has its versions."
    differences = [ReportTable(["variant", "settings"], rows, "What differs", [note])] if rows[1:] else []
    return [*differences, Section("Settings that all share", [Facts("", shared)], folded=True)]


def _sheet(study: StudyResult) -> ReportTable:
    """A row for each data set, target and variant."""
    rows = [
        _sheet_row(dataset, number, row)
        for dataset in study.datasets
        for number, contest in enumerate(dataset.groups)
        for row in contest.models
    ]
    bounds = ["difference", *BOUNDS[1:]]
    difference = [*bounds, *(f"{name} %" for name in bounds), "verdict"]
    header = [
        *("data", "protocol", "variant", "seeds"),
        *(metric + part for metric in METRICS for part in ("", " sd")),
        *("reference", *difference),
        *(sheet_heading(metric) + part for metric in (*ODDS, "holiday mae") for part in ("", " sd")),
        *(f"interval_score {name}" for name in difference),
        *ABOUT,
        "dataset",
    ]
    return ReportTable(header, rows)


def _sheet_row(dataset: DatasetResult, group: int, row: ScoreRow) -> list[Cell]:
    contest, variant = dataset.groups[group], dataset.variants[row.name]
    (scores,) = [each for each in dataset.scores_of(row.name) if each.group == group]
    return [
        *contest.group.sheet_labels,
        row.name,
        Number(len(variant.seeds)),
        *(Number(figure) for metric in METRICS for figure in row.at(metric, OVERALL)),
        variant.reference or "",
        *_difference_cells(scores.difference),
        *(Number(figure) for metric in ODDS for figure in row.at(metric, OVERALL)),
        *map(Number, row.on_holidays()),
        *_difference_cells(scores.interval_difference),
        *contest.about(row.name),
        dataset.name,
    ]


def _difference_cells(found: Difference | None) -> list[Cell]:
    values = [getattr(found, key, None) for key in BOUNDS]
    percents = [found.percent(value) if found else None for value in values]
    return [*map(Number, values), *map(Number, percents), verdict(found) if found else ""]
