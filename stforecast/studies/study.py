"""`study`, as the package offers it."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from stforecast.errors import InputError, warn
from stforecast.host import left_as_found
from stforecast.progress import showing_progress, tell
from stforecast.reporting.document import check_figures
from stforecast.reporting.frames import runs_frame
from stforecast.runs.store.outputs import STUDY_SUMMARY
from stforecast.studies.design import read_design
from stforecast.studies.progress import StudyProgress
from stforecast.studies.scheduler import run_study
from stforecast.studies.summary import write_results
from stforecast.training.launch import refuse_launch


class Study:
    """The results of `stforecast.study`. Printing it gives the tables that the command prints."""

    def __init__(self, progress: StudyProgress, text: str) -> None:
        self._progress = progress
        self._text = text

    @property
    def path(self) -> Path:
        """The study's folder."""
        return self._progress.design.out

    @property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        return json.loads((self.path / STUDY_SUMMARY).read_bytes())

    @property
    def failures(self) -> dict[str, str]:
        """The cause, for each run that failed."""
        return dict(self._progress.failures)

    def scores(self, *, overall: bool = False) -> pd.DataFrame:
        """The test errors, with the columns dataset, variant, seed, metric, step and value.

        Several targets add the column `target`.

        Args:
            overall: Give the errors over all steps together, and no column `step`.
        """
        runs = {
            (variant.dataset.name, variant.name): list(self._progress.finished_runs(variant).values())
            for variant in self._progress.design.variants
        }
        return runs_frame(runs, overall)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        design = self._progress.design
        datasets = [dataset.name for dataset in design.datasets]
        variants = list(dict.fromkeys(variant.name for variant in design.variants))
        return f"Study({str(self.path)!r}, {datasets=}, {variants=}, seeds={list(design.seeds)})"


@left_as_found()
def study(
    config: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    workers: int = 0,
    model: str | Iterable[str] = (),
    figures: str | None = None,
    progress: bool = True,
) -> Study:
    """Train variants over seeds and data sets, and test their differences. The same call takes it up again.

    A run that fails does not end the study: the results leave it out, with a warning.

    Args:
        config: A study's YAML file, or a mapping with the same keys. In a mapping, `data` may be a DataFrame,
            `graph` a matrix, and a variant's `model` a class or a function.
        out: The study's folder. By default `runs/` and the name of the file, or `runs/study`.
        workers: Processes that train at once. With 0, this process trains one run after another. A script
            that starts processes needs Python's `if __name__ == "__main__":` around the call.
        model: Each `MODULE:FACTORY` of your own that the file may name.
        figures: `pdf`, `png` or `svg`, to save each of the report's figures as a file too.
        progress: Show progress on standard error.
    """
    refuse_launch("study")
    check_figures(figures)
    if not isinstance(workers, int) or workers < 0:
        raise InputError(f"workers={workers!r}: give a number of processes, or 0 to train in this one.")
    trusted = (model,) if isinstance(model, str) else tuple(model)
    source = config if isinstance(config, Mapping) else Path(config)
    design = read_design(source, Path(out) if out else None, trusted)
    objects = [candidate.label for candidate in design.candidates if candidate.factory]
    if workers and objects:
        raise InputError(
            f"The model of {objects[0]} is an object of this process, which a worker cannot import. "
            "Name it as MODULE:FACTORY, or leave out `workers`."
        )
    with showing_progress(progress):
        done = run_study(design, workers, tell)
    text = write_results(done, figures)
    for label, cause in done.failures.items():
        warn(f"The run of {label} failed, and the results leave it out. {cause}")
    return Study(done, text)
