"""What a study's runs say together, and the files that hold it."""

import json
from collections.abc import Sequence
from pathlib import Path

from stforecast.io.writing import write_whole
from stforecast.reporting.comparison import Seeds, seeds_by_targets, with_references
from stforecast.reporting.document import Document, write_document
from stforecast.reporting.groups import ScoredGroup
from stforecast.reporting.table_formats import as_text, wrapped
from stforecast.runs.store.folder import REPORT
from stforecast.runs.store.outputs import STUDY_REPORTS, STUDY_SUMMARY
from stforecast.studies.attention import AttentionOverSeeds
from stforecast.studies.design import Variant
from stforecast.studies.page import study_document
from stforecast.studies.progress import StudyProgress
from stforecast.studies.result import DatasetResult, GridPoint, StudyResult, VariantResult
from stforecast.studies.result_json import write_study


def write_results(progress: StudyProgress, figures: str | None = None) -> str:
    """Returns the tables and what they say as text. The summary is written first, and marks the folder."""
    out = progress.design.out
    study = summarise(progress)
    write_whole(out / STUDY_SUMMARY, json.dumps(write_study(study), indent=1, allow_nan=False) + "\n")
    document = study_document(study)
    for name in STUDY_REPORTS:
        write_document(document, out / name, figures if name == REPORT else None)
    return _as_text(document, out)


def _as_text(document: Document, out: Path) -> str:
    losses = map(wrapped, document.losses)
    findings = map(wrapped, [document.lead, *document.findings, *document.warnings])
    closing = f"The study is in {out}; open {REPORT} there."
    return "\n\n".join([*losses, *map(as_text, document.tables()), *findings, closing])


def summarise(progress: StudyProgress) -> StudyResult:
    design = progress.design
    variants = [[each for each in design.variants if each.dataset is dataset] for dataset in design.datasets]
    groups = [_groups(own, progress) for own in variants]
    references = {each.name: each.reference for each in design.variants if each.reference is not None}
    comparisons = sum(len(_within(group, references)) for own in groups for group in own)
    datasets = [
        DatasetResult(
            dataset.name,
            [_scored(group, _within(group, references), comparisons) for group in own_groups],
            {variant.name: _variant(variant, progress) for variant in own_variants},
        )
        for dataset, own_variants, own_groups in zip(design.datasets, variants, groups, strict=True)
    ]
    return StudyResult(
        name=design.name,
        seeds=list(design.seeds),
        grid_seeds=list(design.grid_seeds),
        comparisons=comparisons,
        datasets=datasets,
        lists_datasets=design.lists_datasets,
        failed=progress.failures,
    )


def _groups(variants: Sequence[Variant], progress: StudyProgress) -> list[Seeds]:
    runs = {variant.name: progress.finished_runs(variant) for variant in variants}
    return seeds_by_targets({name: list(by_seed.values()) for name, by_seed in runs.items() if by_seed})


def _within(group: Seeds, references: dict[str, str]) -> dict[str, str]:
    """The variants that can be compared with their reference here."""
    return {name: reference for name, reference in references.items() if name in group and reference in group}


def _scored(group: Seeds, references: dict[str, str], comparisons: int) -> ScoredGroup:
    by_error = with_references(group, references, comparisons, "model")
    by_interval_score = with_references(group, references, comparisons, "interval_score")
    return ScoredGroup.of(group, by_error, by_interval_score, comparisons)


def _variant(variant: Variant, progress: StudyProgress) -> VariantResult:
    winner, by_seed = progress.winner(variant), progress.finished_runs(variant)
    runs = list(by_seed.values())
    grid = []
    if len(variant.candidates) > 1:
        grid = [
            GridPoint(each.point, progress.validation_mae(each), chosen=each is winner)
            for each in variant.candidates
        ]
    trained = runs[0] if runs else winner  # a stored run keeps its own defaults
    settings = trained.config.flat() if trained else {}
    return VariantResult(
        config={key: value for key, value in settings.items() if key != "train.seed"},
        grid=grid,
        reference=variant.reference,
        attention=AttentionOverSeeds.of([run.probe for run in runs]),
        seeds=list(by_seed),
        runs=[run.path.relative_to(progress.design.out).as_posix() for run in runs],
        trainings=[run.training for run in runs],
    )
