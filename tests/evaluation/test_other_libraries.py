"""`score` of what LibCity and Nixtla save, and of what a notebook holds."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stforecast

pytestmark = pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
NIXTLA = Path(__file__).with_name("cross-validation.csv")
TRUTH = np.random.default_rng(0).uniform(20, 70, (5, 12, 7, 2))
ERROR = np.random.default_rng(1).normal(0, 2, TRUTH.shape)


def values(frame, metric, **labels):
    rows = frame[frame["metric"] == metric]
    for name, label in labels.items():
        rows = rows[rows[name] == label]
    return list(rows["value"])


def test_libcitys_arrays(command, tmp_path):
    np.savez_compressed(
        file := tmp_path / "one.npz", prediction=(TRUTH + ERROR)[..., :1], truth=TRUTH[..., :1]
    )
    scores = json.loads(command("score", file, "--json").stdout)
    assert scores["overall"]["mae"] == pytest.approx(abs(ERROR[..., 0]).mean())


def test_each_channel_of_arrays_in_memory_is_scored_apart():
    arrays = {"prediction": TRUTH + ERROR, "truth": TRUTH}
    assert values(stforecast.score(arrays), "mae", target="1") == pytest.approx(
        abs(ERROR[..., 1]).mean((0, 2))
    )
    overall = stforecast.score(arrays, channel="0", overall=True)
    assert list(overall) == ["variant", "metric", "value"]
    assert values(overall, "rmse") == pytest.approx([(ERROR[..., 0] ** 2).mean() ** 0.5])


def test_nixtlas_table(command):
    scores = json.loads(command("score", NIXTLA, "--json").stdout)
    assert scores["mae"] == [2, 2, 2] and "models" not in scores
    assert scores["intervals"]["level"] == 0.9 and scores["intervals"]["overall"]["width"] == 13


def test_each_of_nixtlas_models_has_its_own_row_and_intervals(command, tmp_path):
    table = pd.read_csv(NIXTLA)
    y = table["y"]
    table = table.assign(
        **{"Naive": y - 5, "TFT-median": y + 1, "TFT-lo-80.0": y + 0.5, "TFT-hi-80.0": y + 2}
    )
    table.reset_index().to_csv(file := tmp_path / "models.csv")
    models = json.loads(command("score", file, "--json", "--out", tmp_path / "scores.md").stdout)["models"]
    assert {name: each["overall"]["mae"] for name, each in models.items()} == {
        "NHITS": 2,
        "Naive": 5,
        "TFT": 1,
    }
    intervals = models["TFT"]["intervals"]
    assert "intervals" not in models["Naive"] and (intervals["level"], intervals["overall"]["coverage"]) == (
        0.8,
        0,
    )
    assert "**1.000**" in (tmp_path / "scores.md").read_text()
    assert "TFT: 80% intervals cover 0.0%" in command("score", file).stdout


@pytest.mark.slow
@settings(max_examples=16)
@given(st.sampled_from(["5min", "1D", "MS", None]), st.integers(1, 4), st.integers(0, 9))
def test_the_step_is_how_far_a_row_lies_after_its_cutoff(freq, stride, seed):
    times = np.arange(30) if freq is None else pd.date_range("2024-01-01", periods=30, freq=freq)
    rows = [
        {"unique_id": sensor, "ds": times[cutoff + step], "cutoff": times[cutoff], "y": 50, "m": 50 + step}
        for sensor in (7, 8)
        for cutoff in range(0, 3 * stride, stride)
        for step in range(1, 6)
    ]
    shuffled = pd.DataFrame(rows).sample(frac=1, random_state=seed)
    assert values(stforecast.score(shuffled), "mae", variant="m") == [1, 2, 3, 4, 5]


def test_a_dropped_row_does_not_shift_the_later_steps():
    table = pd.read_csv(NIXTLA)
    table["NHITS"] = table["y"] + np.tile([1, 2, 3], 4)
    assert values(stforecast.score(table.drop([0, 4])), "mae") == [1, 2, 3]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"cutoff": "2024-01-02 01:00:00"}, "a cutoff must lie before"),
        ({"NHITS": [np.nan, *range(11)]}, "the forecast is missing"),
        ({"zeros": "some"}, "`real` or `missing`"),
    ],
)
def test_a_bad_table_is_refused(change, cause):
    with pytest.raises(stforecast.InputError, match=cause):
        stforecast.score(pd.read_csv(NIXTLA).assign(**change))


def test_bad_arguments_are_refused():
    with pytest.raises(stforecast.InputError, match="cannot score a ndarray"):
        stforecast.score(TRUTH)
    with pytest.raises(stforecast.InputError, match="Give --out too"):
        stforecast.score(NIXTLA, figures="pdf")
    with pytest.raises(stforecast.InputError, match="Did you mean 'zeros'"):
        stforecast.score(NIXTLA, zero="real")
