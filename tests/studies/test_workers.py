"""Real worker processes, with a stand-in for training so that none imports torch."""

import os
import signal
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from stforecast.studies.workers import Workers

STAND_IN = """
import os, signal, sys, time
from types import SimpleNamespace
import stforecast.cli  # as the program's own script does, in every worker
from stforecast.studies import workers
from tqdm import tqdm

EARLY = {"numpy", "torch"} & {*sys.modules}  # each reads its number of threads once, on import

class Job(str):
    folder = property(str)
    config = SimpleNamespace(flat=dict)
    dataset = None

def train(job, settings, dataset):
    if job == "dies":
        os._exit(9)
    if job == "hangs":
        tqdm(disable=True)  # as training does
        print(os.getpid(), flush=True)
        time.sleep(600)
    return os.getpid(), os.environ["OMP_NUM_THREADS"], EARLY

workers._train = train

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts without it
    pool = workers.Workers(None)
    try:
        pool.start(Job("hangs"))
        pool.finished()
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        pool.close()
"""


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    (script := tmp_path / "stand_in.py").write_text(STAND_IN)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    return script


def test_a_death_costs_one_run_and_the_living_are_used_again(stand_in, monkeypatch):
    monkeypatch.syspath_prepend(stand_in.parent)
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    monkeypatch.setattr("stforecast.studies.workers._train", None)  # so that it is put back afterwards
    job = __import__("stand_in").Job
    with closing(Workers(None)) as pool:
        pool.start(job("lives"))
        pool.start(job("dies"))
        outcomes = dict(pool.finished() for _ in range(2))
        pid, threads, early = outcomes["lives"]
        assert "status 9" in outcomes["dies"] and threads == "1" and not early
        pool.start(job("again"))
        assert pool.finished() == ("again", (pid, "1", set()))
        pool.start(job("hangs"))
    assert not psutil.pid_exists(pid)


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
@pytest.mark.parametrize("stop", ["Ctrl-C", "kill -9"])
def test_a_worker_ends_with_its_parent(stand_in, stop):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, stand_in], start_new_session=True, **pipes) as parent:
        try:
            assert psutil.pid_exists(int(parent.stdout.readline()))
            os.killpg(parent.pid, signal.SIGINT) if stop == "Ctrl-C" else parent.kill()
            _, errors = parent.communicate(timeout=60)  # the worker holds the pipes for as long as it lives
        finally:
            with suppress(ProcessLookupError):
                os.killpg(parent.pid, signal.SIGKILL)
    assert "Traceback" not in errors and parent.returncode == (130 if stop == "Ctrl-C" else -9)
    assert stop == "kill -9" or not errors  # such as a warning of a leaked semaphore
