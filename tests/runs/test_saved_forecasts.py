"""`evaluate --out`, and what `score` makes of it."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stforecast

pytestmark = pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
TESTS = Path(__file__).parents[1]
TOWN = TESTS / "format-2/town"
ENDINGS = "npz", "parquet", "csv", "tsv"


def assert_same_figures(scored, own):
    for metric in "mae", "rmse", "mape":
        assert scored[metric] == pytest.approx(own["test"]["model"][metric], rel=1e-5)
    assert scored["intervals"]["overall"] == pytest.approx(own["intervals"]["overall"], rel=1e-5)
    assert ("jams" in scored) == ("jams" in own)
    if "jams" in own:
        assert scored["jams"]["onsets"] == own["jams"]["onsets"]
        assert scored["jams"]["overall"] == pytest.approx(own["jams"]["overall"], abs=1e-6)
        for regime in own["intervals"]["regimes"].keys() - {"reading_missing", "holiday"}:
            expected = pytest.approx(own["intervals"]["regimes"][regime], rel=1e-5)
            assert scored["intervals"]["regimes"][regime] == expected


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("stforecast.data.windows.MOST_WINDOWS", 32)


@pytest.mark.parametrize("ending", ENDINGS)
def test_two_targets_read_back_to_the_same_figures(command, tmp_path, ending):
    out, inputs = (
        tmp_path / f"test.{ending}",
        (TOWN / "simulated-long.csv", "--known", TOWN / "simulated-rain.csv"),
    )
    own = json.loads(command("evaluate", TOWN / "context", *inputs, "--out", out, "--json").stdout)["targets"]
    scored = json.loads(command("score", out, "--json").stdout)["targets"]
    assert list(scored) == list(own) and list(tmp_path.iterdir()) == [out]
    for name in own:
        assert_same_figures(scored[name], own[name])


@pytest.mark.parametrize("ending", ["npz", "csv"])
def test_jams_read_back_with_each_sensors_limit_and_nothing_is_assumed(trained, command, tmp_path, ending):
    own = trained.evaluate(out=(out := tmp_path / f"test.{ending}"))
    assert own["jams"]["onsets"] > 0
    result = command("score", out, "--json")
    assert_same_figures(json.loads(result.stdout), own)
    assert not re.search("lower and upper|median|--below|Took 0", result.stderr)
    one_limit = json.loads(command("score", out, "--json", "--below", 20).stdout)
    assert one_limit["jams"]["onsets"] != own["jams"]["onsets"]


@pytest.mark.parametrize("ending", ["npz", "csv"])
def test_zeros_that_the_run_scored_are_scored_again(command, tmp_path, ending):
    """Left to itself, `score` would take these speeds' zeros for outages."""
    readings = pd.read_csv(TESTS / "format-1/simulated.csv", index_col=0, parse_dates=True)
    readings.iloc[-20::3, 1], readings.iloc[-9, 2] = 0, np.nan
    out = tmp_path / f"test.{ending}"
    run = stforecast.load(TESTS / "format-1/run")
    record = run.loaded.record.model_copy(update={"zeros": ("real",)})
    object.__setattr__(run.loaded, "record", record)
    own = run.evaluate(readings, out=out, zeros="real", screen=False)
    assert own["zero_targets"] > 0
    assert_same_figures(json.loads(command("score", out, "--json").stdout), own)
    without = json.loads(command("score", out, "--json", "--zeros", "missing").stdout)
    assert without["overall"]["mae"] < own["test"]["model"]["overall"]["mae"]


def test_each_row_is_what_predict_gives_beside_what_was_read(tmp_path):
    readings = pd.read_csv(TESTS / "format-1/simulated.csv", index_col=0, parse_dates=True)
    run = stforecast.load(TESTS / "format-1/run")
    for ending in "parquet", "npz":
        windows = run.evaluate(readings, out=tmp_path / f"test.{ending}")["protocol"]["windows"]["test"]
    table, arrays = pd.read_parquet(tmp_path / "test.parquet"), np.load(tmp_path / "test.npz")
    predicted, rows = run.predict(readings[:-3]), table[-15:].reset_index(drop=True)
    assert len(table) == windows * 15
    pd.testing.assert_frame_equal(rows[list(predicted)], predicted, check_dtype=False, atol=1e-4)
    assert list(rows["target"]) == pytest.approx(readings[-3:].to_numpy().ravel())
    assert list(rows["last"][:5]) == pytest.approx(list(readings.iloc[-4]))
    np.testing.assert_array_equal(arrays["prediction"].ravel(), table["forecast"])
    np.testing.assert_array_equal(arrays["timestamp"].ravel(), table["timestamp"][::5])


def test_a_refusal_or_a_failure_leaves_the_file_as_it_was(command, tmp_path, monkeypatch):
    run, data = TESTS / "format-1/run", shutil.copy(TESTS / "format-1/simulated.csv", tmp_path)
    assert "an input of this command" in command.refused("evaluate", run, data, "--out", data)
    assert ".parquet" in command.refused("evaluate", run, data, "--out", tmp_path / "test.xlsx")
    (out := tmp_path / "test.npz").write_text("older")
    assert "keeps no forecasts" in command.refused("evaluate", run, "--out", out)
    monkeypatch.setattr("stforecast.runs.use.scorer.Scorer.add", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        stforecast.load(run).evaluate(data, out=out)
    assert out.read_text() == "older" and len(list(tmp_path.iterdir())) == 2
