"""`update`, and the drift that calls for one, on simulated speeds."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import stforecast
from stforecast import InputError, InputWarning
from stforecast.runs.fit import pipeline
from stforecast.runs.fit.update import prepare_update

pytestmark = pytest.mark.slow

RELEASE = Path(__file__).parents[1] / "format-1"
BRIEF = {"progress": False, "probe": False, "train.steps_per_epoch": 2}
FROZEN = BRIEF | {"train.learning_rate": 1e-12, "train.muon_rate": 1e-12}
DAY = 288


@pytest.fixture(scope="module")
def old(roads, train_quickly):
    """It lacks the last sensor, and the last day."""
    graph = roads.adjacency[:10][:, :10]
    config = {"train.steps_per_epoch": 25}
    return train_quickly(roads.frame.iloc[: 3 * DAY, :10], graph=graph, config=config)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_it_follows_a_change_and_says_which_run_is_better(old, roads, command, tmp_path):
    slowed, before = roads.frame.iloc[:, :10].copy(), contents(old.path)
    slowed.iloc[3 * DAY - 100 :, [1, 4, 8]] *= 0.6
    slowed.to_csv(data := tmp_path / "slowed.csv")

    found = old.evaluate(data)["drift"]["sensors"]
    assert {each["sensor"] for each in found} == set(slowed.columns[[1, 4, 8]])
    printed = command("evaluate", old.path, data).stdout
    assert [name for name in old.sensors if name in printed] == list(slowed.columns[[1, 4, 8]])
    assert old.evaluate(roads.frame.iloc[:, :10])["drift"]["sensors"] == []

    (link := tmp_path / "current").symlink_to(old.path)
    printed = command("update", link, data, "--out", tmp_path / "new").stdout
    new = stforecast.load(tmp_path / "new")
    assert "The new run is better" in printed and "is better" in (new.path / "report.html").read_text()
    assert contents(old.path) == before and not (new.path / "probe.json").exists()
    compared = new.metrics["update"]
    assert compared["run"] == str(old.path.resolve())
    assert pd.Timestamp(compared["start"]) > slowed.index[3 * DAY]
    held_out = slowed[pd.Timestamp(compared["start"]) - pd.Timedelta("35min") :]
    for run, key in (old, "old_mae"), (new, "new_mae"):
        mae = run.evaluate(held_out, whole=True)["test"]["model"]["overall"]["mae"]
        assert compared[key] == pytest.approx(mae, rel=1e-4)
    assert new.evaluate()["test"] == new.metrics["test"]


def test_each_sensor_keeps_its_own_weights_and_roads(old, roads, tmp_path):
    order = [10, *range(9, 0, -1)]  # as many as before: one is new, and one has gone
    with pytest.warns(InputWarning, match="no road to 'sim-010'"):
        new = old.update(roads.frame.iloc[:, order], tmp_path / "new", **FROZEN)
    assert new.sensors == tuple(roads.frame.columns[order])
    assert (new.metrics["update"]["added"], new.metrics["update"]["retired"]) == (["sim-010"], ["sim-000"])
    torch.testing.assert_close(new.model.sensor[1:], old.model.sensor[order[1:]])
    torch.testing.assert_close(new.model.sensor[0], old.model.sensor.mean(0))
    torch.testing.assert_close(new.model.mixings[-1].write[:, 1:], old.model.mixings[-1].write[:, order[1:]])
    torch.testing.assert_close(new.model.reduce.weight, old.model.reduce.weight)
    links = new.loaded.tables.adjacency.toarray()
    np.testing.assert_array_equal(
        links[1:, 1:], old.loaded.tables.adjacency.toarray()[np.ix_(order[1:], order[1:])]
    )
    assert not links[0].any() and not links[:, 0].any()
    assert set(new.predict(roads.frame.iloc[:, order], status=True)["status"]) <= {"ok", "late"}


@pytest.mark.parametrize("first", [0, DAY])
def test_the_profile_counts_each_training_reading_once(old, roads, tmp_path, first):
    new = old.update(roads.frame.iloc[first:], tmp_path / "new", roads.edges, **FROZEN)
    end = first + new.metrics["protocol"]["windows"]["train"] + 9
    observed = roads.frame.iloc[:end].fillna(0) > 0
    observed.iloc[:first, 10] = False
    np.testing.assert_array_equal(new.model.profile.by_kind[..., 0].sum((0, 1)), observed.sum())
    assert new.loaded.tables.adjacency[[10]].nnz


def test_updates_chain_resume_and_keep_their_rates(old, roads, tmp_path, monkeypatch):
    frame = roads.frame.iloc[:, :10]
    first = old.update(frame.iloc[:-150], tmp_path / "first", **BRIEF)
    whole = first.update(frame, tmp_path / "whole", **BRIEF)
    assert whole.loaded.config.train.learning_rate == first.loaded.config.train.learning_rate
    assert first.loaded.config.train.learning_rate < old.loaded.config.train.learning_rate

    def killed(*arguments, save=pipeline.save_checkpoint):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pipeline, "save_checkpoint", killed)
        first.update(frame, tmp_path / "stopped", **BRIEF)
    with pytest.raises(InputError, match="begun as an update of"):
        old.update(frame, tmp_path / "stopped", resume=True, **BRIEF)
    assert first.update(frame, tmp_path / "stopped", resume=True, **BRIEF).metrics == whole.metrics


def test_ids_keep_their_spelling_and_another_unit_gets_a_warning(old, roads, tmp_path):
    with pytest.warns(InputWarning, match="the same unit"):
        new = old.update(1.609 * roads.frame.iloc[:, :10].rename(columns=str.upper), tmp_path, **BRIEF)
    assert new.sensors == old.sensors


@pytest.mark.parametrize("rows", [2 * DAY, 2 * DAY + 30, 690])
def test_a_file_that_is_too_old_is_told_how_many_rows_it_lacks(old, roads, rows):
    frame = roads.frame.iloc[:, :10]
    with pytest.raises(InputError, match="too few of its readings are new") as refusal:
        prepare_update(old.loaded, frame[:rows], None, None, None, {})
    enough = rows + int(str(refusal.value).split()[-3])
    prepare_update(old.loaded, frame[:enough], None, None, None, {})
    with pytest.raises(InputError, match="needs 1 more row"):
        prepare_update(old.loaded, frame[: enough - 1], None, None, None, {})


def test_mistakes_are_refused_before_anything_is_written(old, roads, tmp_path):
    frame, out = roads.frame.iloc[:, :10], tmp_path / "new"
    for message, data, where, options in [
        ("leaves .* as it is", frame, old.path, {"overwrite": True}),
        ("too few of its readings are new", frame.iloc[: 2 * DAY], out, {}),
        ("none of its sensors", frame.add_prefix("other"), out, {}),
        ("keeps the run's protocol.horizon", frame, out, {"horizon": 5}),
        ("10min apart", frame.iloc[::2], out, {}),
        ("without inputs known ahead", frame, out, {"known": frame}),
    ]:
        with pytest.raises(InputError, match=message):
            old.update(data, where, **options)
    assert not out.exists()


@pytest.mark.parametrize("name", ["run", "gcn", "further-input", "stid", "graph-wavenet", "own-model"])
def test_the_releases_runs_take_on_a_sensor(name, tmp_path):
    if name == "further-input":
        frame = pd.read_csv(RELEASE / "simulated-long.csv", parse_dates=["timestamp"])
        frame = pd.concat([frame, frame[frame["sensor"] == "sim-001"].assign(sensor="new")])
    else:
        frame = pd.read_csv(RELEASE / "simulated.csv", index_col=0, parse_dates=True)
        frame["new"] = frame["sim-001"] + 1
    run = stforecast.load(RELEASE / name, f"{RELEASE}/own_model.py:Encoder" if name == "own-model" else None)
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        new = run.update(frame, tmp_path / "new", **FROZEN)
        assert set(new.predict(frame)["sensor"]) == {*run.sensors, "new"}
    compared = json.loads((new.path / "metrics.json").read_text())["update"]
    assert compared["new_mae"] == pytest.approx(compared["old_mae"], rel=0.15)


def test_nothing_that_the_old_run_learned_from_is_held_out(old, roads):
    problem = prepare_update(old.loaded, roads.frame.iloc[: 3 * DAY + 50, :10], None, None, None, {})
    windows = old.metrics["protocol"]["windows"]
    assert problem.split.val.start > windows["train"] + windows["val"]


def test_the_new_readings_get_their_share_of_the_windows(roads, train_quickly):
    hours = pd.date_range("2024-01-01", periods=3 * len(roads.frame), freq="h")
    frame = pd.concat([roads.frame.iloc[:, :3]] * 3).set_axis(hours)
    run = train_quickly(frame[:-200])
    problem = prepare_update(run.loaded, frame, None, None, None, {})
    lessons, train = problem.carried.lessons, problem.split.train
    assert set(lessons) == set(train) and np.mean(lessons >= train.stop - 200) == pytest.approx(
        0.15, abs=0.03
    )


def test_what_was_possible_stays_so_after_a_quiet_spell(old, roads):
    quiet = roads.frame.iloc[2 * DAY :, :10] / 20
    quiet.iloc[-1] = 60
    with pytest.warns(InputWarning, match="same unit"):
        assert (prepare_update(old.loaded, quiet, None, None, None, {}).series.values[-1] == 60).all()
