"""The one rule for every command that writes a file: it never replaces data, or another command's results."""

import json
from collections.abc import Iterable
from pathlib import Path

from stforecast.errors import InputError
from stforecast.runs.store.folder import FILES, RECORD, REPORT, RunFolder

NO_DATA = (".html", ".md", ".tex", ".png", ".svg", ".pdf", ".onnx")  # endings that no reader takes
STUDY_SUMMARY = "summary.json"
STUDY_REPORTS = (REPORT, "report.md", "report.tex", "report.csv")
BACKTEST_DESIGN = "design.json"  # written first: what was asked for, so that only the same backtest resumes
BACKTEST_RESULT = "backtest.json"  # written last


def check_output(
    out: Path, inputs: Iterable[str | Path | None] = (), runs: Iterable[str | Path] = ()
) -> None:
    """Refuse `out` if it is one of the command's `inputs`, or what one of its `runs` was trained on."""
    target = out.resolve()
    if target.name.lower() in {*FILES} - {REPORT} and target.with_name(RECORD).exists():
        raise InputError(f"{out}: writing it would replace a part of a run. Choose another --out.")
    for place in target, out.parent.resolve() / out.name:  # `out` may be a link, or lead to one
        _check_results(out, place)
    trained_on = [place for run in runs for place in _sources(RunFolder.open(run))]
    for places, what in (inputs, "an input of this command"), (trained_on, "what the run was trained on"):
        if out.is_file() and any(_is_read(out, Path(place)) for place in places if place):
            raise InputError(f"{out}: writing it would replace {what}. Choose another --out.")


def holds_study(folder: Path) -> bool:
    return _has_keys(folder / STUDY_SUMMARY, {"format", "seeds", "grid_seeds"})


def _check_results(out: Path, place: Path) -> None:
    name, folder = place.name.lower(), place.parent
    is_studys = name in (STUDY_SUMMARY, *STUDY_REPORTS) and holds_study(folder)
    is_backtests = name in (BACKTEST_DESIGN, BACKTEST_RESULT, REPORT) and _has_keys(
        folder / BACKTEST_DESIGN, {"refit"}
    )
    if is_studys or is_backtests:
        owner = "study" if is_studys else "backtest"
        raise InputError(f"{out}: writing it would replace the results of a {owner}. Choose another --out.")


def _has_keys(file: Path, keys: set[str]) -> bool:
    """Which tells our JSON from another program's of the same name."""
    try:
        return keys <= set(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):
        return False


def _sources(run: RunFolder) -> tuple[str | None, ...]:
    record, context = run.record, run.config.context
    graph = record.graph.location if record.graph else None
    return record.data.location, graph, record.coordinates, context.known, context.holidays


def _is_read(file: Path, source: Path) -> bool:
    """`samefile` sees through links, and through letter case where the system ignores it."""
    if source.is_dir():
        folders = (*file.absolute().parents, *file.resolve().parents)
        return file.suffix.lower() not in NO_DATA and any(map(source.samefile, folders))
    return source.exists() and source.samefile(file)
