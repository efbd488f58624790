"""A replay: where it starts, its restart and its end."""

from dataclasses import replace
from pathlib import Path
from shutil import copytree

import numpy as np
import pytest

from stforecast.data.simulate import simulate
from stforecast.data.simulation import city
from stforecast.reading.graphs.read import read_locations
from stforecast.serving import answers, health, server
from stforecast.serving.replay import start_replay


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

        monkeypatch.setattr("uvicorn.Server.run", advance)
        command("serve", run, "--replay", data, "--port", 0)
        return started.pop()

    return play


def test_it_starts_after_training_and_goes_on_where_it_stopped(serve, roads, trained):
    live = serve().live
    turns = start_replay(live, str(roads.csv), knows=False)
    first = roads.frame.index.get_loc(live.served.clock.spell(live.present))
    assert first + 1 >= len(roads.frame) - trained.metrics["protocol"]["windows"]["test"] - 2
    next(turns), next(turns), next(start_replay(live, str(roads.csv), knows=False))
    stored = live.readings(live.store.span()).values[..., 0]
    np.testing.assert_allclose(stored, roads.frame[: first + 4], rtol=1e-6)


def test_a_restart_goes_on_unless_it_had_ended_or_plays_other_readings(play, trained, whole, tmp_path):
    run, data, other = copytree(trained.path, tmp_path / "run"), tmp_path / "a.csv", tmp_path / "b.csv"
    whole[:16].to_csv(data)
    whole[100:116].to_csv(other)
    steps, feed, _ = play(run, data, 3)
    assert (steps, feed["replay"]) == (10, "playing")
    steps, _, accuracy = play(run, data, 2)
    assert (steps, accuracy["forecasts"]) == (12, 5)
    steps, feed, _ = play(run, data, 9)
    assert (steps, feed["replay"]) == (16, "ended")
    assert play(run, data, 1)[0] == 8
    assert play(run, other, 0)[0] == 7


def test_a_store_that_is_no_replays_is_not_emptied(command, serve, trained, whole, tmp_path):
    run = copytree(trained.path, tmp_path / "run")
    with serve(store="run-replay") as own:
        own.feed(whole[:10])
        assert "another server" in command.refused("serve", run, "--replay", "demo", "--port", 0)
    assert "no replay's" in command.refused("serve", run, "--replay", "demo", "--port", 0)
    serve(store="run-replay").holds(whole[:10])
    command.refused("serve", tmp_path / "mistyped", "--replay", "demo", "--port", 0)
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
    monkeypatch.setattr(city, "DAYS", 1)
    assert "simulated data, not real traffic" in command("demo", "--city", "--out", tmp_path / "run").stdout
    assert play(tmp_path / "run", "demo", 2)[2]["forecasts"] == 2
    names = read_locations(city.city_locations(), city.SENSORS).names
    assert len(set(names)) == 128 and names[0].startswith("M1 northbound, ")
