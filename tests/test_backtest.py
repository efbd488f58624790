"""Backtests of simulated hourly readings, with history, holidays, a known column and two targets."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import stforecast
from stforecast import InputError, InputWarning
from stforecast.backtesting.folder import BacktestFolder
from stforecast.backtesting.folds import cut_folds
from stforecast.reading.read import read_series

STARTS = ["2024-01-20", "2024-01-25", "2024-01-30"]
CONFIG = {"protocol.window": 5, "protocol.horizon": 7, "train.epochs": 1, "train.steps_per_epoch": 2}
CONFIG |= {"model.graph_layers": 1}
OPTIONS = {"value_column": ["flow", "speed"], "known_columns": ["rain"], "zeros": "real", "holidays": "US"}
OPTIONS |= {"config": CONFIG, "progress": False}
FOLDS = {"first": STARTS[0], "every": "5d"}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-01-01", "2024-02-02", freq="1h", inclusive="left")
    table = pd.MultiIndex.from_product([times, ["a", "b", "<c>"]], names=["time", "sensor"]).to_frame(False)
    table["rain"] = rng.random(len(times)).repeat(3)
    table["flow"] = rng.poisson(110 - 100 * np.cos(table["time"].dt.hour / 24 * 2 * np.pi)).astype(float)
    table["speed"] = 70 - table["flow"] / 10 + rng.normal(size=len(table))
    return table


@pytest.fixture(scope="module")
def done(table, tmp_path_factory):
    out = tmp_path_factory.mktemp("backtest")
    return out, stforecast.backtest(table, out=out, **FOLDS, **OPTIONS)


@pytest.mark.slow
def test_the_folds_tile_the_period_and_are_scored_as_by_hand(done, table):
    out, result = done
    assert result == json.loads((out / "backtest.json").read_text())
    folds = result["folds"]
    assert [fold["start"][:10] for fold in folds] == STARTS
    assert [fold["end"][:10] for fold in folds] == [*STARTS[1:], "2024-02-02"]
    assert len({fold["run"] for fold in folds}) == 3
    for fold in folds:
        assert json.loads((out / fold["run"] / "run.json").read_text())["end"] < fold["start"]
    speeds = table.pivot(index="time", columns="sensor", values="speed")
    ahead = (speeds - speeds.shift(168)).abs()["2024-01-25 06:00":"2024-01-29 23:00"]
    assert folds[1]["targets"]["speed"]["week_ago"]["mae"][-1] == pytest.approx(
        ahead.mean(axis=None), rel=1e-5
    )
    errors, counts = zip(*((fold["model"]["overall"]["mae"], fold["count"]) for fold in folds), strict=True)
    assert counts[0] == (5 * 24 - 6) * 7 * 3
    assert result["overall"]["mae"]["model"] == pytest.approx(np.average(errors, weights=counts))
    assert folds[2]["coverage"] != folds[2]["coverage_unadapted"]
    page = (out / "report.html").read_text()
    assert "3 folds of 5 days (the last has 3 days)" in page
    assert "Forecasts of 3 sensors in the DataFrame, up to 7 hours" in page and "--first" not in page
    assert "Coverage in each fold" in page and "of speed by sensor" in page and "<c>" not in page


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
def test_later_readings_change_no_earlier_fold_and_no_model(done, table, tmp_path):
    (out, result), changed = done, table.copy()
    later = changed["time"] >= STARTS[2]
    changed.loc[later, ["flow", "speed", "rain"]] *= 1.5
    changed.loc[later & (changed["sensor"] == "a"), ["flow", "speed"]] = np.nan
    folds = stforecast.backtest(changed, out=tmp_path, **FOLDS, **OPTIONS)["folds"]
    assert folds[:2] == result["folds"][:2] and folds[2]["model"] != result["folds"][2]["model"]
    assert "When sensors drifted" in (tmp_path / "report.html").read_text()
    for name in "weights.safetensors", "tables.safetensors":
        assert len({(each / folds[2]["run"] / name).read_bytes() for each in (out, tmp_path)}) == 1


def test_it_resumes_to_the_same_result(done, table, tmp_path, monkeypatch):
    (out, result), write, written = done, BacktestFolder.write, []
    shutil.copytree(out, tmp_path, dirs_exist_ok=True)
    for name in "backtest.json", "report.html", f"folds/{STARTS[1]}.json", f"folds/{STARTS[2]}.json":
        (tmp_path / name).unlink()
    (tmp_path / "runs" / STARTS[2] / "metrics.json").unlink()
    for message, data, options in [
        ("Go on with --resume", table, {}),
        ("differ: refit", table, {"resume": True, "refit": "never"}),
        ("differ: train.seed", table, {"resume": True, "seed": 1}),
        ("differ: readings", table.assign(speed=table["speed"] + 1), {"resume": True}),
    ]:
        with pytest.raises(InputError, match=message):
            stforecast.backtest(data, out=tmp_path, **FOLDS, **OPTIONS, **options)
    monkeypatch.setattr(BacktestFolder, "write", lambda *given: written.append(given[1]) or write(*given))
    assert stforecast.backtest(table, out=tmp_path, resume=True, **FOLDS, **OPTIONS) == result
    assert written == [f"folds/{STARTS[1]}.json", f"folds/{STARTS[2]}.json", "backtest.json"]


@pytest.mark.slow
@pytest.mark.parametrize(("refit", "runs"), [("never", 1), ("scratch", 2)])
def test_the_command_refits_as_told(refit, runs, roads, command, tmp_path):
    first = f"{roads.frame.index[-288]:%Y-%m-%d}"
    flags = "--first", first, "--every", "12h", "--refit", refit, "--graph", roads.edges, *command.quick
    printed = command("backtest", roads.csv, *flags, "--out", tmp_path).stdout
    folds = json.loads((tmp_path / "backtest.json").read_text())["folds"]
    assert len(folds) == 2 and len(list((tmp_path / "runs").iterdir())) == runs
    assert f"{first} 12:00" in printed
    run = stforecast.load(tmp_path / folds[1]["run"])
    assert run.evaluate(roads.frame.tail(144 + 7), whole=True)["test"]["model"] == folds[1]["model"]

    (tmp_path / f"folds/{first}T120000.json").unlink()
    saved = json.loads((earlier := tmp_path / f"folds/{first}.json").read_text())
    saved["adaptive"]["stretch"] = [[5.0]] * 11
    earlier.write_text(json.dumps(saved))
    command("backtest", roads.csv, *flags, "--out", tmp_path, "--resume")
    again = json.loads((tmp_path / "backtest.json").read_text())["folds"][1]
    # A stretch lasts as long as its run, as in the server.
    assert again == folds[1] if refit == "scratch" else again["width"] > 3 * folds[1]["width"]


def test_an_outage_drops_its_folds_and_keeps_the_model(roads, tmp_path):
    frame = roads.frame.copy()
    frame.iloc[-288:-192] = np.nan
    frame.iloc[-192:-96] = 9999
    options = {"first": frame.index[-384], "every": "8h", "config": CONFIG, "progress": False}
    with pytest.warns(InputWarning) as notes:
        folds = stforecast.backtest(frame, out=tmp_path, **options)["folds"]
    assert len(folds) == 2 and folds[0]["run"] == folds[1]["run"]
    said = " ".join(str(note.message) for note in notes)
    assert said.count("is left out") == 2 and "keeps the model" in said


def test_folds_follow_the_roads_clock():
    index = pd.date_range("2024-10-20", "2024-11-03", freq="1h", tz="Europe/Berlin", inclusive="left")
    series = read_series(pd.DataFrame({"a": np.arange(1.0, len(index) + 1)}, index))
    folds = cut_folds(series, "2024-10-25T22:00Z", None, "4d", 3)
    assert [fold.start.isoformat()[8:] for fold in folds] == ["26T00:00:00+02:00", "30T00:00:00+01:00"]
    assert [len(fold.rows) for fold in folds] == [97, 96]


def test_mistakes_are_refused_and_nothing_is_lost(table, tmp_path):
    for message, options in [
        ("--first '1/2/2024': not a time", {"first": "1/2/2024"}),
        ("runs from 2024-01-01", {"first": "2025-01-01"}),
        ("before --first 2024-01-01T20:00: too short to split", {"first": "2024-01-01T20:00"}),
        ("Give at least 7h", {"every": "2h"}),
        ("a fold of 1min .* give 30d", {"every": "1m"}),
        ("not an interval", {"every": 30}),
        ("a later --until", {"until": "2024-01-10"}),
        ("choose one of", {"refit": "often"}),
    ]:
        with pytest.raises(InputError, match=message):
            stforecast.backtest(table, out=tmp_path / "new", **FOLDS | options, **OPTIONS)
    assert not (tmp_path / "new").exists()
    (tmp_path / "runs").mkdir()
    with pytest.raises(InputError, match="is no backtest"):
        stforecast.backtest(table, out=tmp_path, overwrite=True, **FOLDS, **OPTIONS)
