"""Running what a study still lacks."""

import warnings
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from stforecast.errors import InputError
from stforecast.formatting import format_number
from stforecast.runs.fit.problem import prepare
from stforecast.runs.store.begun_settings import changed_settings
from stforecast.runs.store.destination import differences
from stforecast.runs.store.folder import RECORD, RunFolder
from stforecast.runs.store.outputs import STUDY_REPORTS, STUDY_SUMMARY, holds_study
from stforecast.runs.store.record import Record
from stforecast.studies.defaults import with_former_defaults
from stforecast.studies.design import Design, Job, StudyDataset
from stforecast.studies.edits import check_code
from stforecast.studies.progress import StudyProgress
from stforecast.studies.workers import Setup, ThisProcess, Workers


def run_study(design: Design, workers: int, say: Callable[[str], None], setup: Setup = None) -> StudyProgress:
    """Train every run that is not finished. `setup` is called once in each worker.

    With no `workers`, the runs are trained in this process.
    """
    _check_folder(design.out)
    design = with_former_defaults(design)
    _check_inputs(design)
    check_code(design, against_files=True)
    progress = StudyProgress(design)
    with RunFolder(design.out).locked(), closing(Workers(setup) if workers else ThisProcess()) as pool:
        say(f"Runs to train: {progress.runs_left()}, in {design.out}.")
        while True:
            for job in progress.open_jobs():
                if len(pool.busy) < max(workers, 1) and job not in pool.busy.values():
                    pool.start(job)
            if not pool.busy:
                check_code(design, against_files=False)
                return progress
            job, error = pool.finished()
            run = progress.run(job)
            if run:  # one that diverged late has an error too, and still counts
                outcome = f"validation MAE {format_number(run.scores.targets[0].validation_mae)}."
            else:
                outcome = f"failed. {progress.failures.setdefault(job.label, error or 'It wrote no scores.')}"
            say(f"{job.label}: {outcome} ({progress.runs_left()} left)")


def _check_folder(out: Path) -> None:
    """A study replaces its own results, and nothing else."""
    if (out / RECORD).exists():
        raise InputError(f"{out}: it holds a single run, not a study. Choose another --out.")
    if holds_study(out):
        return
    for name in STUDY_SUMMARY, *STUDY_REPORTS:
        if (out / name).exists():
            raise InputError(
                f"{out / name}: the study would replace it, and finds no study's {STUDY_SUMMARY} beside it. "
                "Move the file, or choose another --out."
            )


def _check_inputs(design: Design) -> None:
    """Bad data stops the study once, not each run. So do runs that were made from something else."""
    by_dataset: dict[StudyDataset, dict[str, Record]] = {dataset: {} for dataset in design.datasets}
    for candidate in design.candidates:
        dataset, records = candidate.dataset, by_dataset[candidate.dataset]
        key = (
            candidate.config.model_dump_json(include={"data", "graph", "protocol", "context"})
            + candidate.config.model.name
        )
        if key not in records:
            try:
                with warnings.catch_warnings(action="ignore" if records else None):
                    records[key] = prepare(dataset.data, dataset.graph, None, candidate.config).record
            except InputError as error:
                if not design.lists_datasets:
                    raise
                raise InputError(f"Data set '{dataset.name}': {error}") from None
        for seed in design.all_seeds:
            _check_stored(candidate.job(seed), records[key])


def _check_stored(job: Job, now: Record) -> None:
    """Refuse a stored run that is not this job's."""
    folder, wanted = RunFolder(job.folder), job.config.flat()
    try:
        changed, stored = differences(folder, job.config, now), changed_settings(folder, job.config)
    except InputError:  # it is yet to be trained, or it is damaged and fails alone in its turn
        return
    # The study file may ask for today's default, where the run has that of its own day.
    changed = changed or [f"{key} was {value} and is now {wanted[key]}" for key, value in stored.items()]
    if changed:
        raise InputError(
            f"{job.folder}: it is not the run that the study now asks for: {'; '.join(changed)}. "
            "Undo the change, rename the variant, or choose another --out."
        )
