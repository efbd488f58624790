"""How processes become `Ranks`: those that a launcher started, or new ones on this machine."""

import os
import pickle
import socket
import tempfile
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from stforecast.errors import InputError, InputWarning, warn
from stforecast.host import libraries_hushed
from stforecast.training.launch import Launch, find_launch
from stforecast.training.plan import explaining_memory
from stforecast.training.ranks import ALONE, Ranks

T = TypeVar("T")

TO_ARRIVE = timedelta(minutes=10)
TO_ANSWER = timedelta(minutes=30)  # one may still be reading the data, or writing the report
FAILURE, OUTCOME = "failure", "outcome"  # keys in the store


@contextmanager
def joined() -> Iterator[Ranks]:
    """With the others of this launch. A program that has joined them itself keeps them for its own ends."""
    launch = find_launch()
    if launch is None or dist.is_initialized():
        yield ALONE
        return
    with _grouped(_meet(launch), launch.rank, launch.size):
        nodes = Ranks(launch.rank, (0,) * launch.size).gathered(launch.node)
        if launch.rank:  # the first gives the same notes
            warnings.simplefilter("ignore", InputWarning)
        yield Ranks(launch.rank, tuple(nodes), launch.launcher)


def _meet(launch: Launch) -> dist.Store:
    """A store with no keys in it yet.

    torchrun keeps its own over restarts, with the addresses of dead processes, and its machines count their
    restarts differently. So the first process draws a prefix, and confirms it to each one that answers.
    """
    own, deadline = uuid.uuid4().hex, time.monotonic() + TO_ARRIVE.total_seconds()
    try:
        store = _store(launch)
        if launch.rank == 0:
            store.set("stforecast/first", own)
        while time.monotonic() < deadline:
            if launch.rank == 0:
                if store.check(answers := [f"{own}/{rank}" for rank in range(1, launch.size)]):
                    for key in answers:
                        store.set(store.get(key).decode(), own)
                    return dist.PrefixStore(f"run-{own}", store)
            elif store.check([own]):
                return dist.PrefixStore(f"run-{store.get(own).decode()}", store)
            elif store.check(["stforecast/first"]):
                store.set(f"{store.get('stforecast/first').decode()}/{launch.rank}", own)
            time.sleep(0.05)
        cause = f"not all came within {TO_ARRIVE}"
    except dist.DistError as error:
        cause = _first_line(error)
    host, port = launch.address()
    raise InputError(
        f"The {launch.size} processes of {launch.launcher} could not meet at {host}:{port} ({cause}). "
        "See that each runs the same command, and that they can reach that port."
    )


@cache
def _store(launch: Launch) -> dist.Store:
    """It lasts as long as the process, which may train again."""
    if launch.launcher == "torchrun":
        threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    serves = launch.rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
    return dist.TCPStore(*launch.address(), is_master=serves, timeout=TO_ARRIVE, wait_for_workers=False)


def _end_with(parent: int) -> None:
    """torchrun's workers outlive it if it is killed, and would hold the folder against the next launch."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


@contextmanager
def _grouped(store: dist.Store, rank: int, size: int) -> Iterator[None]:
    """A process that fails leaves its reason in the store, for the others to give when they miss it."""
    try:
        dist.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=TO_ANSWER)
        yield
    except Exception as error:
        lost = isinstance(error, dist.DistError) or (type(error) is RuntimeError and "gloo" in str(error))
        reason = ""
        with suppress(dist.DistError):  # the store may have gone with the other process
            if not lost:
                own = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
                store.compare_set(FAILURE, "", f"Process {rank}, on {socket.gethostname()}, failed. {own}")
            elif store.check([FAILURE]):
                reason = store.get(FAILURE).decode()
        if not lost:
            raise
        raise InputError(
            reason
            or f"Process {rank} lost contact with another, whose log may say why ({_first_line(error)}). "
            "Every finished epoch is saved: launch them all again with --resume."
        ) from None
    finally:
        if dist.is_initialized():
            dist.destroy_process_group()


def _first_line(error: Exception) -> str:
    """Without the place in torch's source, and its advice."""
    return str(error).strip().partition("\n")[0].partition(". ")[0].split("] ", 1)[-1].rstrip(".")


def in_processes(count: int, work: Callable[[Ranks], T]) -> T:
    """Call `work` in so many new processes. Returns the first one's result, and gives its notes."""
    with tempfile.TemporaryDirectory() as folder:
        store = dist.FileStore(path := str(Path(folder, "store")), -1)
        shared = count, path, max(torch.get_num_threads() // count, 1), work
        processes = torch.multiprocessing.start_processes(_process, shared, count, join=False)
        try:
            with libraries_hushed("torch"):
                while not processes.join():
                    pass
        except torch.multiprocessing.ProcessExitedException as error:
            cause = f"A training process stopped ({error}). If memory ran out, lower train.devices."
            raise InputError(store.get(FAILURE).decode() if store.check([FAILURE]) else cause) from None
        finally:
            for process in processes.processes:
                process.kill()
                process.join()
        if not store.check([OUTCOME]):  # torch lets a process end quietly on Ctrl-C
            raise KeyboardInterrupt
        result, notes = pickle.loads(store.get(OUTCOME))
        del store  # it writes to its file as it goes
    for note in notes:
        warn(note)
    return result


def _process(rank: int, count: int, path: str, threads: int, work: Callable[[Ranks], Any]) -> None:
    torch.set_num_threads(threads)
    store = dist.FileStore(path, -1)
    try:
        with _grouped(store, rank, count), explaining_memory(), warnings.catch_warnings(record=True) as given:
            result = work(Ranks(rank, (0,) * count))
    except InputError:
        raise SystemExit(1) from None
    if rank == 0:
        notes = [str(each.message) for each in given if each.category is InputWarning]
        store.set(OUTCOME, pickle.dumps((result, notes)))  # type: ignore[arg-type]
