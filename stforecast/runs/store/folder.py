"""The run folder on disk. Reading one never runs code from it."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import yaml
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.numpy import load, save
from scipy import sparse

from stforecast.config import Config
from stforecast.diagnosis.result import Diagnosis, read_diagnosis
from stforecast.errors import InputError
from stforecast.evaluation.score_json import read_scores, write_scores
from stforecast.evaluation.scores import RunScores
from stforecast.io.checksums import BLANK_CHECKSUM, check_safetensors, with_checksum
from stforecast.io.writing import PARTIAL, Content, writable, write_whole
from stforecast.runs.store.migrations import migrate
from stforecast.runs.store.record import FORMAT, Record, Training
from stforecast.runs.store.stored_settings import stored_config
from stforecast.runs.store.tables import HALF_WIDTH, borrows_quantiles, stored_adjacency

T = TypeVar("T")

RECORD = "run.json"
CONFIG = "config.yaml"
CHECKPOINT = "checkpoint.pt"
WEIGHTS = "weights.safetensors"
TABLES = "tables.safetensors"
DETAILS = "details.safetensors"
TRAINING = "training.json"
PROBE = "probe.json"
SCORES = "metrics.json"  # written last: a run is finished once it exists
REPORT = "report.html"
TENSORBOARD = "tensorboard"
LOCK = ".lock"
REPLACEMENT = ".replacement"  # the run that `--overwrite` is training
INCOMING = ".incoming"  # that run once it is whole, until its files have been copied over the old ones
# In the order of deletion, so that a kill midway leaves an unfinished run and not a damaged one.
FILES = (SCORES, CHECKPOINT, REPORT, PROBE, TRAINING, DETAILS, TABLES, WEIGHTS, CONFIG, RECORD)


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    @classmethod
    def open(cls, path: str | Path) -> "RunFolder":
        """A finished run, or an error that says what is there instead."""
        folder = cls(path)
        if not folder.path.is_dir():
            raise InputError(f"{path}: no such folder. Give the folder that `stforecast train` wrote.")
        if not folder.has(RECORD):
            raise InputError(f"{path}: not a run folder, as it has no {RECORD}. Give one that `train` wrote.")
        _ = folder.record
        if not folder.has(SCORES):
            raise InputError(
                f"{path}: the run is unfinished, as it has no {SCORES}. Repeat its command with --resume."
            )
        return folder

    def has(self, name: str) -> bool:
        return self.file(name).exists()

    def file(self, name: str) -> Path:
        return (incoming if (incoming := self.path / INCOMING).is_dir() else self.path) / name

    @cached_property
    def _stored(self) -> dict[str, Any]:
        """`run.json` before any migration. Its format is that of the folder's other files too."""
        return self.read(RECORD, self._versioned)

    @cached_property
    def record(self) -> Record:
        stored = self._stored
        settings = {}
        with suppress(InputError):  # which `config` reports
            settings = self.read(CONFIG, _settings) if stored["format"] < FORMAT else {}
        with self.reading(RECORD):
            return Record.parse(
                migrate(RECORD, stored, stored["format"], settings) | {"format": FORMAT}, RECORD
            )

    @cached_property
    def config(self) -> Config:
        stored, record = self._stored["format"], self.record
        settings = self.read(CONFIG, _settings)
        with self.reading(CONFIG):
            return stored_config(migrate(CONFIG, settings, stored, record), CONFIG)

    @cached_property
    def training(self) -> Training:
        return self.read(TRAINING, lambda content: Training.parse(json.loads(content), TRAINING))

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """`metrics.json` as it stands, for users. The package reads `scores`."""
        return self.read(SCORES, self._versioned)

    @cached_property
    def scores(self) -> RunScores:
        document, record = self.metrics, self.record
        with self.reading(SCORES):
            return read_scores(document, len(record.sensors), record.targets)

    @cached_property
    def probe(self) -> Diagnosis | None:
        """Of the best weights, unless the model could not be probed."""
        if not self.has(PROBE):
            return None
        stored = self._stored["format"]
        document = self.read(PROBE, self._versioned)
        with self.reading(PROBE):
            return read_diagnosis(migrate(PROBE, document, stored, self.record))

    @cached_property
    def tables(self) -> dict[str, np.ndarray]:
        stored = self._stored["format"]
        return self.read(TABLES, lambda content: migrate(TABLES, load(content), stored, self.record))

    @cached_property
    def details(self) -> dict[str, np.ndarray]:
        stored = self._stored["format"]
        return self.read(DETAILS, lambda content: migrate(DETAILS, load(content), stored, self))

    @property
    def fixed_width(self) -> bool:
        return HALF_WIDTH in self.tables

    @property
    def borrows_quantiles(self) -> bool:
        """Whether the model forecasts one number, and its quantiles were fitted to its errors afterwards."""
        return borrows_quantiles(self.tables)

    @cached_property
    def adjacency(self) -> sparse.csr_array | None:
        if self.record.graph is None:
            return None
        with self.reading(TABLES):
            return stored_adjacency(self.tables, len(self.record.sensors))

    def read(self, name: str, parse: Callable[[bytes], T]) -> T:
        with self.reading(name):
            content = self.file(name).read_bytes()
            if name.endswith(".safetensors"):
                check_safetensors(content)
            return parse(content)

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Blame the file `name` for whatever goes wrong in making sense of it."""
        try:
            yield
        except _Newer:
            raise
        except (
            OSError,
            ValueError,
            LookupError,
            AttributeError,
            ArithmeticError,
            TypeError,
            RuntimeError,
            SafetensorError,
            yaml.YAMLError,
        ) as error:
            cause = (
                f"no {error}" if isinstance(error, KeyError) else getattr(error, "strerror", None) or error
            )
            raise InputError(
                f"{self.path / name}: the run is damaged ({' '.join(str(cause).split())[:200]}). "
                "Restore the file from a copy, or train again."
            ) from None

    def _versioned(self, content: bytes) -> dict[str, Any]:
        document = json.loads(content)
        if document["format"] > FORMAT:
            raise _Newer(
                f"{self.path}: the run has format {document['format']}, and this stforecast reads up to "
                f"{FORMAT}. Upgrade stforecast to open it."
            )
        return document

    def write(self, name: str, content: Content) -> None:
        write_whole(self.path / name, content)

    def write_json(self, name: str, document: Mapping[str, Any]) -> None:
        self.write(name, json.dumps(document, indent=None if name == PROBE else 1, allow_nan=False) + "\n")

    def write_scores(self, scores: RunScores) -> None:
        self.write_json(SCORES, write_scores(scores))

    def write_arrays(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        contiguous = {key: np.asarray(array, order="C") for key, array in arrays.items()}
        self.write(name, with_checksum(save(contiguous, BLANK_CHECKSUM)))

    def begin(self, config: Config, record: Record) -> None:
        self.write_json(RECORD, record.model_dump(mode="json"))
        self.write(CONFIG, yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False))

    def clear(self) -> None:
        """Remove the run, and nothing else that the folder holds."""
        shutil.rmtree(self.path / TENSORBOARD, ignore_errors=True)
        with writable(self.path):
            for file in [*self.path.glob(f"{PARTIAL}*"), *(self.path / name for name in FILES)]:
                file.unlink(missing_ok=True)
        if self.path.name == REPLACEMENT:
            with suppress(OSError):
                self.path.rmdir()

    def replacement(self) -> "RunFolder":
        return RunFolder(self.path / REPLACEMENT)

    def take_replacement(self) -> None:
        """One rename makes it the run that readers see, so that a kill leaves the old run or the new."""
        with writable(self.path):
            (self.path / REPLACEMENT).rename(self.path / INCOMING)
        self.settle()

    def settle(self) -> None:
        """Move an incoming run's files into place."""
        incoming, spent = self.path / INCOMING, self.path / f"{INCOMING}-copied"
        shutil.rmtree(spent, ignore_errors=True)
        if not incoming.is_dir():
            return
        self.clear()
        for file in filter(Path.is_file, incoming.rglob("*")):
            write_whole(self.path / file.relative_to(incoming), file.read_bytes())
        with writable(self.path):
            shutil.rmtree(incoming.rename(spent))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder and hold it. The system lets go of it if the process is killed."""
        lock, existed = FileLock(self.path / LOCK, blocking=False), self.path.exists()
        with writable(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise InputError(
                    f"{self.path}: another process is writing this run. Wait for it, or choose another --out."
                ) from None
        try:
            yield
        finally:
            lock.release()  # first, since Windows will not remove a file that is held
            with suppress(OSError):
                if {file.name for file in self.path.iterdir()} <= {LOCK}:  # nothing came of it
                    (self.path / LOCK).unlink(missing_ok=True)
                    if not existed:
                        self.path.rmdir()


class _Newer(InputError):
    pass


def _settings(content: bytes) -> dict[str, Any]:
    if not isinstance(settings := yaml.safe_load(content), dict):
        raise ValueError("it holds no settings")
    return settings
