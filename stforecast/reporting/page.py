"""The HTML report."""

from collections.abc import Sequence
from pathlib import Path

from stforecast.training.folder import RunFolder


def write_report(runs: Sequence[RunFolder], out: Path) -> None:
    pass
