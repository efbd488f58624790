"""Processes that train one run after another. Light, so that a worker can limit its threads first."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from tqdm import tqdm

from stforecast.errors import InputError, InputWarning, Terminated
from stforecast.studies.design import Job, StudyDataset

Setup = Callable[[], None] | None


class Worker:
    """It lives on between runs, to import and compile once.

    It is a pool of one process, since a process that dies takes every run of its pool with it.
    """

    def __init__(self, setup: Setup) -> None:
        others = multiprocessing.active_children()
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare_process, (setup,))
        self.pool.submit(int)  # starts the process, which a pool can neither name nor kill
        (self.process,) = {*multiprocessing.active_children()} - {*others}

    def close(self) -> None:
        """A run may be killed at any moment: it goes on from its last epoch."""
        self.process.kill()
        self.pool.shutdown()


class Workers:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.busy: dict[Future, Job] = {}
        self._workers: dict[Worker, Future] = {}  # with the latest run of each

    def start(self, job: Job) -> None:
        idle = (worker for worker, run in self._workers.items() if run not in self.busy)
        worker = next((each for each in idle if each.process.is_alive()), None) or Worker(self.setup)
        settings = job.config.flat()  # an older pydantic cannot dump a Config that was unpickled
        self._workers[worker] = run = worker.pool.submit(_train, job.folder, settings, job.dataset)
        self.busy[run] = job

    def finished(self) -> tuple[Job, str | None]:
        """Wait for a run to end. Returns it, and its error if it had one."""
        run = wait(self.busy, return_when=FIRST_COMPLETED).done.pop()
        job = self.busy.pop(run)
        if not isinstance(run.exception(), BrokenProcessPool):
            return job, run.result()
        (worker,) = [worker for worker, latest in self._workers.items() if latest is run]
        worker.close()
        status = worker.process.exitcode
        return job, f"Its process ended with status {status}. If memory ran out, lower --workers."

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


class ThisProcess:
    """In place of `Workers`, for a notebook, whose own classes no other process can import."""

    def __init__(self) -> None:
        self.busy: dict[str, Job] = {}

    def start(self, job: Job) -> None:
        self.busy[job.label] = job

    def finished(self) -> tuple[Job, str | None]:
        """On one thread, as in a worker, so that the results are the same."""
        import torch

        _, job = self.busy.popitem()
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with warnings.catch_warnings(action="ignore", category=InputWarning):
                return job, _train(job.folder, job.config.flat(), job.dataset, job.factory)
        finally:
            torch.set_num_threads(threads)

    def close(self) -> None:
        """It holds nothing."""


def _prepare_process(setup: Setup) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process leaks
    # One thread whatever the number of workers, so that no result depends on that number.
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    warnings.simplefilter("ignore", InputWarning)  # the parent has read the same data, and said it once
    if setup:
        setup()


def _train(folder: Path, settings: dict[str, Any], dataset: StudyDataset, factory: Any = None) -> str | None:
    try:
        import torch._dynamo

        from stforecast.api.training import train

        # Each variant compiles the same function anew. Past torch's usual limit of 8 it would run uncompiled.
        dynamo = torch._dynamo.config
        with dynamo.patch(recompile_limit=dynamo.accumulated_recompile_limit):
            train(
                dataset.data,
                dataset.graph,
                folder,
                config=settings,
                model=factory,
                resume=True,
                progress=False,
            )
    except InputError as error:
        return str(error)
    except (KeyboardInterrupt, Terminated):
        if multiprocessing.parent_process() is None:  # it is the study that is being stopped
            raise
        return "It was stopped."
    except BaseException as error:  # a user's model may raise anything, or call sys.exit
        return f"{type(error).__name__}: {error}"
    return None


def _end_with_parent() -> None:
    """An orphan would go on holding its run's folder against the study that resumes."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
