"""The report of one run or of several."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from stforecast.formatting import dataset_name, joined
from stforecast.reporting.attention import attention_blocks
from stforecast.reporting.breakdown import breakdown_blocks
from stforecast.reporting.changes import update_lines
from stforecast.reporting.comparison import Seeds, seeds_by_targets, with_baselines, with_the_first
from stforecast.reporting.cost import cost_table
from stforecast.reporting.detectors import detector_blocks, fault_marks
from stforecast.reporting.document import Block, Document, Figures, Section, write_document
from stforecast.reporting.examples import CASES, example
from stforecast.reporting.groups import APART, SIMULATED, Heading, ScoredGroup, group_headings, stand_apart
from stforecast.reporting.losses import contest_losses, losing_sensors
from stforecast.reporting.odds import own_odds
from stforecast.reporting.opening import findings, lead
from stforecast.reporting.overview import Benchmark, overview_sections, overviews
from stforecast.reporting.paths import run_paths
from stforecast.reporting.provenance import provenance_blocks
from stforecast.reporting.rows import ScoreRow
from stforecast.reporting.score_tables import score_sheet
from stforecast.reporting.seeds import Runs, across_datasets, by_short_name, edited_models, pool_seeds
from stforecast.reporting.table import ReportTable
from stforecast.reporting.targets import Target
from stforecast.runs.store.folder import DETAILS, PROBE, SCORES, TABLES, RunFolder
from stforecast.runs.store.record import Training

POOLED = "Runs that differ only in their seed are shown as their mean ± standard deviation."
ONE_WIDTH = "This run has one width of interval for each step, whatever the sensor and the time."
NOT_PROBED = "The run was not probed, by --no-probe or by its model's default. `stforecast probe` does it."


def write_report(runs: Sequence[RunFolder], out: Path, figures: str | None = None) -> None:
    """`out` ends in .html, .md, .tex or .csv."""
    is_page = out.suffix.lower() == ".html"
    write_document(report(runs, with_each_run=is_page or figures is not None), out, figures)


def report(runs: Sequence[RunFolder], with_each_run: bool = True) -> Document:
    """Among several, each run's own sections are folded, so only a page shows them. They take most time."""
    named = by_short_name(runs)
    # These come first, so that damage is blamed on the run that has it.
    own = {name: _run_sections(run) for name, run in named.items() if with_each_run or len(named) == 1}
    models = pool_seeds(named)
    seeds = {name: list(pool.values()) for name, pool in models.items()}
    contests = [_contest(members) for members in seeds_by_targets(seeds)]
    groups = [contest.group for contest in contests]
    headings = group_headings(groups)
    benchmarks = _benchmarks(contests, headings, models)
    summaries = overviews(benchmarks)

    sections = overview_sections(summaries)
    for heading, contest in zip(headings, contests, strict=True):
        blocks = contest.error_blocks(_pooling_notes(contest, models), brief=bool(summaries))
        if len(named) > 1:
            blocks += contest.odds_blocks()
        sections.append(Section(heading.title, heading.over(blocks)))
    run_names = {name: list(pool) for name, pool in models.items()}
    sheet = score_sheet([row for contest in contests for row in contest.sheet_rows(run_names)])
    found = [*(text for each in summaries for text in each.findings()), *findings(contests, headings)]
    losses = contest_losses(contests, headings)
    all_in_one = len(summaries) == 1 and len(summaries[0].benchmarks) == len(benchmarks)
    warnings = [APART.format("runs")] if stand_apart(groups) and not all_in_one else []
    warnings += _warnings(named) + edited_models(models)
    paths = {place: shown for run in runs for place, shown in run_paths(run).items()}
    if len(named) > 1:
        sections.append(Section("Cost", [_cost(benchmarks, seeds)]))
        sections.append(Section("Each run", [Section(name, each, folded=True) for name, each in own.items()]))
        opening = lead(groups, f"The runs are {joined(list(named))}.")
        return Document(f"{len(named)} runs", opening, warnings, sections, sheet, found, losses, paths)
    ((name, each),) = own.items()
    if runs[0].scores.update is not None:
        found.append(" ".join(update_lines(runs[0])))
    return Document(name, lead(groups, ""), warnings, [*sections, *each], sheet, found, losses, paths)


def _contest(models: Seeds) -> ScoredGroup:
    """Each model against the first, or else the only one against the baselines."""
    if len(models) == 1:
        ((name, seeds),) = models.items()
        return ScoredGroup.of(models, with_baselines(name, seeds), [], corrected_for=1)
    return ScoredGroup.of(models, with_the_first(models, "model"), with_the_first(models, "interval_score"))


def _benchmarks(
    contests: Sequence[ScoredGroup], headings: Sequence[Heading], models: Mapping[str, Runs]
) -> list[Benchmark]:
    """A data set is called as its file is. Where two files have one name, their groups tell them apart."""
    shared_names = across_datasets(models)
    labels: dict[str, str] = {}  # by the hash of the readings
    benchmarks = []
    for contest, heading in zip(contests, headings, strict=True):
        # Runs that share their targets may have read further channels too, and so have several hashes.
        hashes = [run.record.data.hash for model in contest.results for run in models[model].values()]
        name = dataset_name(contest.group.data)
        new_label = f"{name}, {heading.label}" if name in labels.values() else name
        label = next((labels[each] for each in hashes if each in labels), new_label)
        labels |= dict.fromkeys(hashes, label)
        names = {model: shared_names[model] for model in contest.results}
        benchmarks.append(Benchmark(label, contest, names))
    return benchmarks


def _cost(benchmarks: Sequence[Benchmark], seeds: Mapping[str, Sequence[RunFolder]]) -> ReportTable:
    datasets: dict[str, str] = {}  # by model. One with several targets is in several benchmarks
    for benchmark in benchmarks:
        for model in benchmark.names:
            datasets.setdefault(model, benchmark.dataset)
    by_dataset: dict[str, dict[str, list[Training]]] = {}
    for model, dataset in datasets.items():
        by_dataset.setdefault(dataset, {})[model] = [run.training for run in seeds[model]]
    return cost_table(by_dataset)


def _pooling_notes(contest: ScoredGroup, models: Mapping[str, Runs]) -> list[str]:
    pooled = [f"{name} is {joined(list(models[name]))}." for name in contest.results if len(models[name]) > 1]
    return [POOLED, *pooled] if pooled else []


def _warnings(runs: Runs) -> list[str]:
    warnings = []
    simulated = [name for name, run in runs.items() if run.record.simulated]
    if simulated:
        some = f" That holds for {', '.join(simulated)}." if len(simulated) < len(runs) else ""
        warnings.append(SIMULATED + some)
    return warnings + [
        f"The run {name} diverged, and was finished with its weights from epoch {run.training.best_epoch}."
        for name, run in runs.items()
        if run.training.ended == "diverged"
    ]


def _forecasts(target: Target) -> list[Block]:
    run, details = target.run, target.details
    with run.reading(DETAILS):
        cases = Figures([example(case, details, target) for case in CASES])
    borrows_quantiles = run.borrows_quantiles
    with run.reading(SCORES):
        row = ScoreRow("", [target.model_scores()], borrows_quantiles=borrows_quantiles)
        odds = own_odds(row, run.record.freq_seconds, target.unit)
    return [cases, *odds, *([ONE_WIDTH] if run.fixed_width else [])]


def _breakdown(target: Target) -> list[Block]:
    run = target.run
    record, tables = run.record, run.tables
    with run.reading(TABLES):
        places = tables["coordinates"].reshape(len(record.sensors), 2) if "coordinates" in tables else None
    speed, faults = record.is_speed(target.index), fault_marks(record, target.index)
    with run.reading(SCORES):
        scores = target.scores
        return [
            *breakdown_blocks(scores.breakdown, record.sensors, places, target.unit, speed, faults),
            *losing_sensors(scores.test_maes, scores.sensors, record.sensors, record.untrained),
        ]


def _of_each_target(run: RunFolder, blocks: Callable[[Target], list[Block]]) -> list[Block]:
    targets = Target.all_of(run)
    if len(targets) == 1:
        return blocks(targets[0])
    return [Section(each.name, Heading("", each.name).over(blocks(each))) for each in targets]


def _run_sections(run: RunFolder) -> list[Section]:
    record, probe = run.record, run.probe
    with run.reading(PROBE):
        attention = attention_blocks(probe) if probe or run.config.train.probe else [NOT_PROBED]
    return [
        Section("Forecasts and prediction intervals", _of_each_target(run, _forecasts)),
        Section("Where the error falls", _of_each_target(run, _breakdown)),
        Section("Attention", attention),
        Section("Detectors", detector_blocks(record)),
        Section("Protocol and cost", provenance_blocks(run)),
    ]
