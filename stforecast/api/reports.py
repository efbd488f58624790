"""`report`, as the package offers it."""

from collections.abc import Iterable
from pathlib import Path

from stforecast.api.run import Run
from stforecast.errors import InputError
from stforecast.host import left_as_found
from stforecast.reporting.page import write_report
from stforecast.runs.store.folder import REPORT, RunFolder
from stforecast.runs.store.outputs import check_output, holds_study

RunOrFolder = Run | str | Path


@left_as_found()
def report(
    runs: RunOrFolder | Iterable[RunOrFolder], out: str | Path | None = None, *, figures: str | None = None
) -> Path:
    """Write a report of one run, or compare several. Returns its path.

    Args:
        runs: A `Run` or its folder, or several. The first is the reference, and runs that differ only in
            their seed are pooled as one model.
        out: An `.html`, `.md`, `.tex` or `.csv` file. By default `report.html`, in the run's folder or, for
            several, in the working directory.
        figures: `pdf`, `png` or `svg`, to save each figure as a file too, in a folder beside `out`.
    """
    given = [runs] if isinstance(runs, RunOrFolder) else list(runs)
    paths = [each.path if isinstance(each, Run) else Path(each) for each in given]
    if not paths:
        raise InputError("There is no run to report. Give one or several.")
    for path in paths:
        if holds_study(path):
            raise InputError(
                f"{path}: it is a study. Open its own {REPORT}, or name runs in {path / 'runs'}."
            )
    page = Path(out) if out else (paths[0] if len(paths) == 1 else Path()) / REPORT
    check_output(page, runs=paths)
    write_report([RunFolder.open(path) for path in paths], page, figures)
    return page
