"""A study's results as files."""

import json

from stforecast.files import write_whole
from stforecast.study.progress import Progress
from stforecast.study.summary import summarise


def write_results(progress: Progress) -> str:
    """Returns the results as text."""
    summary = summarise(progress)
    write_whole(progress.design.out / "summary.json", json.dumps(summary, indent=1, allow_nan=False) + "\n")
    return "\n".join(f"{name}: {each['difference']}" for name, each in summary["variants"].items())
