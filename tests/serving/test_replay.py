"""A replay: where it starts, its restart and its end."""

import errno
import functools
import re
from dataclasses import replace
from pathlib import Path
from shutil import copytree

import numpy as np
import pytest

from stforecast.data.simulate import simulate
from stforecast.data.simulation import city
from stforecast.reading.graphs.read import read_locations
from stforecast.reporting.repeat import repeat_command
from stforecast.runs.store.folder import RunFolder
from stforecast.serving import answers, health, server
from stforecast.serving.replay import read_recording, start_replay
from stforecast.serving.replay_store import replay_store


@pytest.fixture
def play(command, monkeypatch):
    """Runs the command, which stops after so many steps. Returns its stored steps, feed and accuracy."""
    started = []
    monkeypatch.setattr(server, "create_app", lambda live, _, turns, __: started.append((live, turns)))

    def play(run, data, steps):
        def advance(*_):
            live, turns = started.pop()
            for _ in range(steps):
                next(turns, None)
            started.append((len(live.store.span()), health.feed(live), answers.accuracy(live)()))

        with monkeypatch.context() as patch:
            patch.setattr("uvicorn.Server.run", advance)
            play.said = command("serve", run, "--replay", data, "--port", 0).output
        return started.pop()

    return play


def test_it_starts_after_training_and_goes_on_where_it_stopped(serve, roads, trained):
    live, recording = serve().live, read_recording(trained.loaded.folder, str(roads.csv))
    turns = start_replay(live, recording, knows=False)
    first = roads.frame.index.get_loc(live.served.clock.spell(live.present))
    assert first + 1 >= len(roads.frame) - trained.metrics["protocol"]["windows"]["test"] - 2
    next(turns), next(turns), next(start_replay(live, recording, knows=False))
    stored = live.readings(live.store.span()).values[..., 0]
    np.testing.assert_allclose(stored, roads.frame[: first + 4], rtol=1e-6)


def test_a_restart_goes_on_unless_it_had_ended_or_plays_other_readings(play, run, data, whole, tmp_path):
    other = tmp_path / "b.csv"
    whole[100:116].to_csv(other)
    steps, feed, _ = play(run, data, 3)
    assert (steps, feed["replay"]) == (10, "playing")
    steps, _, accuracy = play(run, data, 2)
    assert (steps, accuracy["forecasts"]) == (12, 5)
    steps, feed, _ = play(run, data, 9)
    assert (steps, feed["replay"]) == (16, "ended")
    assert play(run, data, 1)[0] == 8
    assert play(run, other, 2)[0] == 9
    (run / "metrics.json").touch()  # as when it is trained anew
    assert play(run, other, 0)[0] == 7


@pytest.fixture
def run(trained, tmp_path):
    return copytree(trained.path, tmp_path / "run")


@pytest.fixture
def data(whole, tmp_path):
    whole[:16].to_csv(tmp_path / "a.csv")
    return tmp_path / "a.csv"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.mark.parametrize("kind", ["empty", "notes", "run", "store"])
def test_a_users_folder_of_that_name_is_left_as_it_is(kind, play, serve, run, data, whole, tmp_path):
    own = tmp_path / "run-replay"
    own.mkdir()
    if kind == "notes":
        (own / "replay.json").write_text("my notes")
    elif kind == "run":
        copytree(run, own, dirs_exist_ok=True)
    elif kind == "store":
        with serve(store=own.name) as client:
            client.feed(whole[200:210])
    before = contents(own)
    assert play(run, data, 3)[0] == 10
    assert contents(own) == before and "no replay made it" in play.said


def test_a_store_that_a_user_keeps_in_a_replays_folder_is_not_emptied(
    play, command, serve, run, data, whole, tmp_path, monkeypatch
):
    folder = tmp_path / "run-replay"
    play(run, data, 99)
    (folder / "store.sqlite.copy").write_text("mine")
    assert play(run, data, 99)[1]["replay"] == "ended"
    assert (folder / "store.sqlite.copy").read_text() == "mine"

    with monkeypatch.context() as patch:
        patch.setattr("uvicorn.Server.run", lambda *_: None)
        command("serve", run, "--store", folder, "--port", 0)
    with serve(store=folder.name) as client:
        client.feed(whole[16:26])
        assert play(run, data, 0)[0] == 7 and "in use" in play.said
    assert play(run, data, 0)[0] == 7 and "no replay's" in play.said
    serve(store=folder.name).holds(whole[:26])


def test_it_plays_beside_a_run_whose_folder_is_read_only(play, run, data, tmp_path, monkeypatch):
    make = Path.mkdir

    def refuse(path, *arguments, **options):
        if path.parent == tmp_path:  # no permission would stop root
            raise OSError(errno.EROFS, "Read-only file system")
        make(path, *arguments, **options)

    monkeypatch.setattr(Path, "mkdir", refuse)
    assert play(run, data, 3)[0] == 10 and "Read-only" in play.said
    assert not Path(re.search(r"store in (\S+)\. ", play.said)[1]).exists()


def test_two_replays_of_one_run_play_at_once(play, run, data, whole, tmp_path):
    other = tmp_path / "b.csv"
    whole[100:116].to_csv(other)
    play(run, data, 3)
    first = read_recording(RunFolder.open(run), str(data))
    with replay_store(run, first.series):  # as while its run loads
        assert play(run, other, 1)[0] == 8 and "another replay" in play.said
    assert play(run, data, 0)[0] == 10


def test_a_mistyped_run_or_file_changes_no_store(play, command, run, data, tmp_path):
    play(run, data, 3)
    command.refused("serve", run, "--replay", tmp_path / "mistyped.csv", "--port", 0)
    assert play(run, data, 0)[0] == 10
    command.refused("serve", tmp_path / "mistyped", "--replay", data, "--port", 0)
    assert not Path(tmp_path, "mistyped-replay").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
def test_the_demos_readings_are_replayed(play, train_quickly):
    series = simulate()[0]
    run = train_quickly(replace(series, values=series.values[:600], index=series.index[:600]))
    assert play(run.path, "demo", 3)[2]["forecasts"] == 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
def test_the_citys_demo_is_named_simulated_and_replayed(play, command, monkeypatch, tmp_path):
    monkeypatch.setattr(city, "city_speeds", functools.partial(city.city_speeds, days=2))
    assert "simulated data, not real traffic" in command("demo", "--city", "--out", tmp_path / "run").stdout
    assert play(tmp_path / "run", "demo", 2)[2]["forecasts"] == 2
    run = RunFolder.open(tmp_path / "run")
    assert repeat_command(run) == "stforecast demo --city"
    run.config = run.config.model_copy(update={"train": run.config.train.model_copy(update={"epochs": 2})})
    assert repeat_command(run).startswith("stforecast.train(")
    names = read_locations(city.city_locations(), city.SENSORS).names
    assert len(set(names)) == 128 and names[0].startswith("M1 northbound, ")
