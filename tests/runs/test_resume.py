import errno
import functools
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock

import stforecast
from stforecast import InputError
from stforecast.io import writing as files
from stforecast.nn import TimeThenSpace
from stforecast.runs.store import folder as run_files
from stforecast.runs.store.folder import RunFolder

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def train_fully(train_quickly):
    """With every file of a run, since a kill may come at any of them."""
    return functools.partial(train_quickly, probe=True, page=True)


class Killed(BaseException):
    """Stands for a kill: the product has no handler for it."""


def stop_at_write(monkeypatch, name, times=1, error=Killed):
    """Fail the given write of the file `name`, once its draft is on disk."""
    real, seen = os.fsync, []

    def write(path, content):
        seen.append(path.name)
        failing = path.name == name and seen.count(name) == times

        def fsync(descriptor):
            if failing:
                raise error
            real(descriptor)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            files.write_whole(path, content)

    monkeypatch.setattr(run_files, "write_whole", write)


@pytest.fixture
def unfinished(train_fully, tmp_path, monkeypatch):
    stop_at_write(monkeypatch, "checkpoint.pt", 2)
    with pytest.raises(Killed):
        train_fully(out=tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.parametrize(
    ("name", "times"),
    [("run.json", 1), ("config.yaml", 1), ("checkpoint.pt", 1), ("checkpoint.pt", 2), ("metrics.json", 1)],
)
def test_a_run_killed_at_any_write_resumes_to_the_same_result(
    trained, train_fully, tmp_path, monkeypatch, name, times
):
    stop_at_write(monkeypatch, name, times)
    with pytest.raises(Killed):
        train_fully(out=tmp_path)
    assert train_fully(out=tmp_path, resume=True).metrics == trained.metrics
    assert {file.name for file in tmp_path.iterdir()} == {file.name for file in trained.path.iterdir()}


def test_a_full_disk_leaves_the_last_checkpoint_whole(trained, train_fully, tmp_path, monkeypatch):
    stop_at_write(monkeypatch, "checkpoint.pt", 2, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(InputError, match=r"checkpoint\.pt.*No space left"):
        train_fully(out=tmp_path)
    assert len(torch.load(tmp_path / "checkpoint.pt", weights_only=True)["epochs"]) == 1
    assert train_fully(out=tmp_path, resume=True).metrics == trained.metrics


def test_resuming_as_another_run_is_refused_by_name(unfinished, train_fully, roads):
    for options, message in [
        ({}, "unfinished run.*--resume"),
        ({"resume": True, "seed": 5}, "train.seed was 0 and is now 5"),
        ({"resume": True, "graph": None}, "the graph differs"),
        ({"resume": True, "data": roads.frame + 1, "graph": roads.adjacency}, "the readings differ"),
    ]:
        with pytest.raises(InputError, match=message):
            train_fully(out=unfinished, **options)
    assert (unfinished / "checkpoint.pt").exists()


def test_a_checkpoint_runs_no_code(unfinished, train_fully, marking):
    torch.save({"epochs": marking}, unfinished / "checkpoint.pt")
    with pytest.raises(InputError, match="could run code"):
        train_fully(out=unfinished, resume=True)
    assert not marking.path.exists()


def test_a_finished_run_is_replaced_only_on_request(train_quickly, tmp_path):
    first = train_quickly(out=tmp_path).metrics
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"finished run.*--overwrite"):
        train_quickly(out=tmp_path, seed=1)
    with pytest.raises(InputError, match="no such file"):
        train_quickly(tmp_path / "absent.csv", tmp_path, overwrite=True)
    assert train_quickly(out=tmp_path, resume=True).metrics == first
    assert train_quickly(out=tmp_path, seed=1, overwrite=True).metrics != first
    assert (tmp_path / "notes.txt").read_text() == "mine"


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def files_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.mark.parametrize("name", ["run.json", "checkpoint.pt", "weights.safetensors", "metrics.json"])
def test_a_run_stays_until_its_replacement_is_whole(trained, train_fully, tmp_path, monkeypatch, name):
    folder = shutil.copytree(trained.path, tmp_path / "run")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        stop_at_write(patch, name)
        train_fully(out=folder, seed=1, overwrite=True)
    assert files_of(folder) == files_of(trained.path)
    assert train_fully(out=folder, resume=True).metrics == trained.metrics
    if name != "run.json":
        assert train_fully(out=folder, seed=1, resume=True).metrics != trained.metrics
        assert names_in(folder) == names_in(trained.path)


def test_a_kill_while_the_replacement_moves_in_leaves_the_new_run(
    trained, train_fully, tmp_path, monkeypatch
):
    folder, expected = shutil.copytree(trained.path, tmp_path / "run"), train_fully(seed=1)
    stop_at_write(monkeypatch, "weights.safetensors", 2)
    with pytest.raises(Killed):
        train_fully(out=folder, seed=1, overwrite=True)
    assert stforecast.load(folder).evaluate()["test"] == expected.metrics["test"]
    train_fully(out=folder, seed=1, resume=True)
    assert files_of(folder)["weights.safetensors"] == files_of(expected.path)["weights.safetensors"]
    assert names_in(folder) == names_in(trained.path)
    assert len(names_in(folder / "tensorboard")) == 1


@pytest.mark.parametrize("model", ["AlwaysNan", "Diverging"])
def test_a_loss_that_is_not_finite_replaces_nothing(trained, train_fully, tmp_path, model):
    folder = shutil.copytree(trained.path, tmp_path / "run")
    with pytest.raises(InputError, match="NaN or infinite"):
        train_fully(out=folder, model=f"{Path(__file__).parent}/foreign_models.py:{model}", overwrite=True)
    assert files_of(folder) == files_of(trained.path)


def test_a_changed_default_does_not_reach_an_unfinished_run(unfinished, trained, train_fully, monkeypatch):
    monkeypatch.setattr(TimeThenSpace, "recipe", {"model": {"width": 8}, "train": {"muon_rate": 0.5}})
    assert train_fully(out=unfinished, resume=True).metrics == trained.metrics


def test_a_setting_that_was_chosen_must_be_repeated(train_quickly, tmp_path):
    train_quickly(out=tmp_path, diagonal="mask")
    with pytest.raises(InputError, match=r"model\.diagonal was mask and is now none"):
        train_quickly(out=tmp_path, resume=True)


def test_a_folder_that_came_to_nothing_is_removed_once_its_lock_is_free(tmp_path, monkeypatch):
    """As on Windows, a file that is held cannot be removed."""
    unlink = Path.unlink

    def unless_held(path, **options):
        with FileLock(path, blocking=False):
            unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", unless_held)
    with RunFolder(tmp_path / "run").locked():
        assert (tmp_path / "run").is_dir()
    assert not (tmp_path / "run").exists()


def test_a_folder_that_is_no_run_is_left_alone(train_fully, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(InputError, match="is not a run"):
        train_fully(out=tmp_path, overwrite=True)
    (tmp_path / "run.json").write_text('{"of": "another program"}')
    with pytest.raises(InputError, match=r"run\.json"):
        train_fully(out=tmp_path, overwrite=True)
    assert (tmp_path / "config.yaml").read_text() == "mine"


def test_two_writers_cannot_share_a_folder(train_fully, tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(InputError, match="another process"):
        train_fully(out=tmp_path, resume=True)


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_stops_cleanly_and_prints_the_command_that_resumes(roads, command, tmp_path, sent, status):
    arguments = [
        "train",
        str(roads.csv),
        *command.quick,
        "--set",
        "train.epochs=8",
        "--out",
        str(tmp_path / "a b"),
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "stforecast", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        next(line for line in process.stderr if line.startswith("epoch"))
        process.send_signal(sent)
        rest = process.stderr.read()
    assert process.returncode == status and "Traceback" not in rest
    resume = shlex.split(rest.splitlines()[-1])
    assert resume == ["stforecast", *arguments, "--resume"]
    command(*resume[1:])
    command(*arguments[:-1], tmp_path / "undisturbed")
    assert RunFolder(tmp_path / "a b").metrics == RunFolder(tmp_path / "undisturbed").metrics


def test_two_processes_train_one_run(trained, train_fully):
    """With nothing drawn at random, two processes that each take half a batch make the same steps as one."""
    config = {"model.dropout": 0, "model.graph_dropout": 0, "model.profile_noise": 0}
    config |= {"train.precision": "float32", "train.optimizer": "adamw"}
    one = train_fully(batch_size=12, config=config)
    two = train_fully(batch_size=6, config=config | {"train.devices": 2})
    assert two.metrics["test"]["model"]["mae"] == pytest.approx(one.metrics["test"]["model"]["mae"], rel=1e-4)
    assert two.evaluate()["test"] == two.metrics["test"]
    assert (
        two.loaded.folder.details["test.model"][1] == trained.loaded.folder.details["test.model"][1]
    ).all()
    assert len(list(two.path.glob("tensorboard/*"))) == 1
