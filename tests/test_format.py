"""`format-1` is a run on simulated data, as the first release wrote it. It is never written again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import stforecast

FOLDER = Path(__file__).with_name("format-1")
RUN, READINGS = FOLDER / "run", FOLDER / "simulated.csv"


def test_it_forecasts_the_same_values():
    expected = pd.read_csv(FOLDER / "forecast.csv", parse_dates=["timestamp"])
    forecast = stforecast.load(RUN).predict(READINGS)
    pd.testing.assert_frame_equal(forecast, expected, check_dtype=False, atol=1e-3, rtol=0)


def test_it_scores_the_same():
    run = stforecast.load(RUN)
    for name, scores in run.evaluate(READINGS)["test"].items():
        assert scores["mae"] == pytest.approx(run.metrics["test"][name]["mae"], abs=1e-4)


def test_it_is_probed_and_reported(command, tmp_path):
    run = shutil.copytree(RUN, tmp_path / "run")
    (stored,) = json.loads((run / "probe.json").read_text())["layers"]
    (layer,) = stforecast.load(run).probe().layers
    assert layer.diagonal_mass == pytest.approx(stored["diagonal_mass"], abs=1e-4)
    command("report", run, "--out", tmp_path / "tables.md")
    mae = stforecast.load(run).metrics["test"]["model"]["overall"]["mae"]
    assert f"{mae:.3f}" in (tmp_path / "tables.md").read_text()
