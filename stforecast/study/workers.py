"""Processes that train one run after another. Light, so that a worker can limit its threads first."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from stforecast.errors import InputError, InputWarning
from stforecast.study.design import Job

Setup = Callable[[], None] | None


class Workers:
    """Each lives on between runs, to import and compile once. One that dies costs only its own run."""

    def __init__(self, most: int, data: str, graph: str | None, setup: Setup) -> None:
        self.most, self.arguments = most, (data, graph, setup)
        self.processes: dict[Any, Any] = {}  # by the pipe to each
        self.busy: dict[Any, Job] = {}

    @property
    def free(self) -> bool:
        return len(self.busy) < self.most

    def start(self, job: Job) -> None:
        pipe = next((pipe for pipe in self.processes if pipe not in self.busy), None) or self._spawn()
        self.busy[pipe] = job
        with suppress(OSError):  # if the worker has died, `finished` says so
            pipe.send(job)

    def finished(self) -> tuple[Job, str | None]:
        """Wait for a run to end. Returns it, and its error if it had one."""
        pipe: Any = wait(list(self.busy))[0]
        job = self.busy.pop(pipe)
        try:
            return job, pipe.recv()
        except (EOFError, OSError):
            process = self.processes.pop(pipe)
            process.join()
            return (
                job,
                f"Its process ended with status {process.exitcode}. If memory ran out, lower --workers.",
            )

    def close(self) -> None:
        """A run may be killed at any moment: it goes on from its last epoch."""
        for process in self.processes.values():
            process.kill()
            process.join()

    def _spawn(self) -> Any:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, *self.arguments))
        process.start()
        theirs.close()
        self.processes[ours] = process
        return ours


def _serve(pipe: Any, data: str, graph: str | None, setup: Setup) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # One thread whatever the number of workers, so that no result depends on that number.
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    warnings.simplefilter("ignore", InputWarning)  # the parent has read the same data, and said it once
    if setup:
        setup()
    with suppress(EOFError):
        while True:
            pipe.send(_train(pipe.recv(), data, graph))


def _train(job: Job, data: str, graph: str | None) -> str | None:
    try:
        import torch._dynamo

        from stforecast import api

        # Each variant compiles the same function anew. Past torch's usual limit of 8 it would run uncompiled.
        torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit
        api.train(data, graph, job.folder, config=job.config.flat(), resume=True, progress=False)
    except InputError as error:
        return str(error)
    except Exception as error:  # a user's model may raise anything
        return f"{type(error).__name__}: {error}"
    return None


def _end_with_parent() -> None:
    """An orphan would go on holding its run's folder against the study that resumes."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
