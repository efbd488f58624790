"""The run folder on disk. Reading one needs no torch, and never runs code from it."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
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
from stforecast.errors import InputError
from stforecast.io.writing import PARTIAL, writable, write_whole
from stforecast.runs.record import FORMAT, Record, Training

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
        return (self.path / name).exists()

    @cached_property
    def record(self) -> Record:
        return self.read(RECORD, lambda content: Record.parse(self._versioned(content), RECORD))

    @cached_property
    def config(self) -> Config:
        return self.read(CONFIG, _whole_config)

    @cached_property
    def training(self) -> Training:
        return self.read(TRAINING, lambda content: Training.parse(json.loads(content), TRAINING))

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return self.read(SCORES, lambda content: _whole_metrics(self._versioned(content)))

    @cached_property
    def probe(self) -> dict[str, Any] | None:
        """`Diagnosis.to_dict()` of the best weights, unless the model could not be probed."""
        return self.read(PROBE, self._versioned) if self.has(PROBE) else None

    @cached_property
    def tables(self) -> dict[str, np.ndarray]:
        return self.read(TABLES, load)

    @cached_property
    def details(self) -> dict[str, np.ndarray]:
        return self.read(DETAILS, load)

    @cached_property
    def adjacency(self) -> sparse.csr_array | None:
        if self.record.graph is None:
            return None
        with self.reading(TABLES):
            edges = self.tables["graph.weight"], (self.tables["graph.from"], self.tables["graph.to"])
            return sparse.csr_array(edges, shape=(len(self.record.sensors),) * 2)

    def read(self, name: str, parse: Callable[[bytes], T]) -> T:
        with self.reading(name):
            return parse((self.path / name).read_bytes())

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
            KeyError,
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

    def write(self, name: str, content: str | bytes) -> None:
        write_whole(self.path / name, content)

    def write_json(self, name: str, document: Mapping[str, Any]) -> None:
        self.write(name, json.dumps(document, indent=None if name == PROBE else 1, allow_nan=False) + "\n")

    def write_arrays(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        self.write(name, save({key: np.asarray(array, order="C") for key, array in arrays.items()}))

    def begin(self, config: Config, record: Record) -> None:
        self.write_json(RECORD, record.model_dump(mode="json"))
        self.write(CONFIG, yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False))

    def clear(self) -> None:
        """Remove the run, and nothing else that the folder holds."""
        shutil.rmtree(self.path / TENSORBOARD, ignore_errors=True)
        for file in [*self.path.glob(f"{PARTIAL}*"), *(self.path / name for name in FILES)]:
            file.unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder and hold it. The system lets go of it if the process is killed."""
        lock = FileLock(self.path / LOCK, blocking=False)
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
            lock.release()


class _Newer(InputError):
    pass


def _whole_config(content: bytes) -> Config:
    """Refuses a cut-off file, whose missing keys would otherwise take their defaults."""
    config = Config.parse(yaml.safe_load(content), CONFIG)
    if config.model_dump(exclude_unset=True) != config.model_dump():
        raise ValueError("some of its keys are missing")
    return config


def _whole_metrics(metrics: dict[str, Any]) -> dict[str, Any]:
    test = metrics["test"]
    for scores in metrics["val"]["model"], test["model"], test["last_value"], test["historical_average"]:
        for name in "mae", "rmse", "mape":  # a run may be older than any other metric
            if (
                len(np.array([*scores[name], scores["overall"][name]], float))
                != metrics["protocol"]["horizon"] + 1
            ):
                raise ValueError(f"its {name} does not have a figure for each step")
    return metrics
