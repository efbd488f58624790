"""A backtest's folder on disk."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stforecast.backtesting.result import FoldResult
from stforecast.backtesting.result_json import read_fold, write_fold
from stforecast.errors import InputError
from stforecast.io.writing import PARTIAL, write_whole
from stforecast.models.custom.code_record import ModelCode
from stforecast.runs.store.folder import LOCK, RECORD, REPORT, RunFolder
from stforecast.runs.store.identity import code_changes
from stforecast.runs.store.outputs import BACKTEST_DESIGN as DESIGN
from stforecast.runs.store.outputs import BACKTEST_RESULT as RESULT

FOLDS, RUNS = "folds", "runs"


@dataclass(frozen=True)
class FinishedFold:
    result: FoldResult
    adaptive: dict[str, Any]  # the state of the `AdaptiveIntervals` at its end


@dataclass(frozen=True)
class BacktestFolder:
    path: Path

    def check_vacant(self, resume: bool, overwrite: bool) -> None:
        if resume and overwrite:
            raise InputError("--resume keeps a backtest and --overwrite replaces it. Choose one.")
        if (self.path / DESIGN).exists():
            self._design()  # another program's file is no licence to delete
            if not (resume or overwrite):
                raise InputError(
                    f"{self.path}: it holds a backtest. Go on with --resume, replace it with --overwrite, "
                    "or choose another --out."
                )
        elif self.path.is_file() or any(
            file.name != LOCK and not file.name.startswith(PARTIAL) for file in self.path.glob("*")
        ):
            raise InputError(
                f"{self.path}: it is no backtest, and is not empty. Choose a new folder for --out."
            )

    def check_code(self, now: ModelCode) -> None:
        """The folds of one backtest are of one model."""
        for record in sorted((self.path / RUNS).glob(f"*/{RECORD}")):
            if changes := code_changes(RunFolder(record.parent).record.code, now):
                raise InputError(
                    f"{self.path}: cannot resume, because {'; '.join(changes)}. "
                    "Undo the change, or start again with --overwrite."
                )

    def begin(self, design: dict[str, Any], resume: bool) -> None:
        if resume and (self.path / DESIGN).exists():
            was = self._design()
            changed = [key for key in was | design if was.get(key) != design.get(key)]
            if changed:
                raise InputError(
                    f"{self.path}: cannot resume, because these differ: {', '.join(changed)}. "
                    "Repeat the first command with --resume, or choose another --out."
                )
        else:
            self.clear()
            self.write(DESIGN, design)

    def clear(self) -> None:
        """The design goes last, so that a kill midway leaves a backtest that can resume."""
        for name in RESULT, REPORT:
            (self.path / name).unlink(missing_ok=True)
        for name in FOLDS, RUNS:
            shutil.rmtree(self.path / name, ignore_errors=True)
        (self.path / DESIGN).unlink(missing_ok=True)

    def finished_fold(self, name: str) -> FinishedFold | None:
        file = f"{FOLDS}/{name}.json"
        if not (self.path / file).exists():
            return None
        with self._reading(file) as document:
            return FinishedFold(read_fold(document["scores"]), document["adaptive"])

    def finish_fold(self, name: str, fold: FinishedFold) -> None:
        self.write(f"{FOLDS}/{name}.json", {"scores": write_fold(fold.result), "adaptive": fold.adaptive})

    def write(self, name: str, document: dict[str, Any]) -> None:
        write_whole(self.path / name, json.dumps(document, indent=1, allow_nan=False) + "\n")

    def _design(self) -> dict[str, Any]:
        with self._reading(DESIGN) as design:
            _ = design["refit"]  # which tells it from another program's design.json
            return design

    @contextmanager
    def _reading(self, name: str) -> Iterator[dict[str, Any]]:
        """Gives the file's JSON, and blames the file for whatever goes wrong in making sense of it."""
        try:
            yield json.loads((self.path / name).read_bytes())
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            raise InputError(
                f"{self.path / name}: it is damaged, or not a backtest's. Delete it, or choose another --out."
            ) from None
