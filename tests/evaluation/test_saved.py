import json
import os
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from stforecast.data.options import ReadOptions
from stforecast.errors import InputError
from stforecast.evaluation.metrics import METRICS, Metric
from stforecast.evaluation.saved import scorer

TARGET = np.random.default_rng(0).uniform(20, 70, (5, 12, 7))


@pytest.fixture
def save(tmp_path):
    def save(**arrays):
        np.savez(tmp_path / "saved.npz", **{"prediction": TARGET + 1, "target": TARGET} | arrays)
        return tmp_path / "saved.npz"

    return save


def score_saved(path, zeros="missing"):
    (scored,) = scorer.score_saved(path, options=ReadOptions(zeros=zeros)).values()
    return scored


def with_cell(value):
    changed = TARGET.copy()
    changed[3, 1, 4] = value
    return changed


def test_scores_follow_the_formulas_over_observed_targets(command, save):
    target, prediction = with_cell(np.nan), TARGET + np.random.default_rng(1).normal(0, 3, TARGET.shape)
    target[0, :, :5] = 0
    result = command("score", save(prediction=prediction, target=target), "--json")
    scores, seen = json.loads(result.stdout), target > 0
    error = (prediction - target)[seen]
    assert scores["overall"] == pytest.approx(
        {
            "mae": abs(error).mean(),
            "rmse": (error**2).mean() ** 0.5,
            "mape": 100 * abs(error / target[seen]).mean(),
        }
    )
    assert scores["mae"][1] == pytest.approx(abs(prediction - target)[:, 1][seen[:, 1]].mean())
    assert "60 zero targets" in result.stderr and "1 NaN" in result.stderr


def test_tables_show_each_step_alone_with_its_time_ahead(command, save, tmp_path):
    saved = save(prediction=TARGET + np.arange(1, 13)[:, None])
    text = command("score", saved, "--freq", "15min", "--out", tmp_path / "scores.csv").stdout
    assert "step 12 (3 hours)" in text
    assert text.splitlines()[2].split()[2:] == ["3.000", "6.000", "12.000", "6.500"]
    assert list(pd.read_csv(tmp_path / "scores.csv")["mae"]) == pytest.approx([*range(1, 13), 6.5])


def test_tiny_weekly_readings_keep_their_digits(command, save, tmp_path):
    saved = save(prediction=1e-7 * (TARGET + 0.512), target=1e-7 * TARGET)
    text = command("score", saved, "--freq", "1w", "--out", tmp_path / "scores.html").stdout
    page = (tmp_path / "scores.html").read_text()
    assert "step 12 (12 weeks)" in text and text.splitlines()[2].split()[2:] == ["5.12e-08"] * 4
    assert "step 12 (12 weeks)" in page and "weeks ahead" in page and ">5.120e-08<" in page


def test_a_new_metric_is_in_every_table(command, save, tmp_path, monkeypatch):
    monkeypatch.setitem(METRICS, "bias", Metric(lambda error, target: error))
    saved = save(prediction=TARGET - 2)
    text = command("score", saved, "--out", tmp_path / "scores.csv").stdout
    assert ["BIAS", "saved", *["-2.000"] * 4] in map(str.split, text.splitlines())
    assert list(pd.read_csv(tmp_path / "scores.csv")["bias"]) == pytest.approx([-2] * 13)
    command("score", saved, "--out", tmp_path / "scores.html")
    assert "BIAS at every step" in (tmp_path / "scores.html").read_text()


def test_real_zeros_count_except_in_mape(save):
    counts = np.array([[[0, 10, 20]]], np.uint8)
    scored = score_saved(save(prediction=np.array([[[6, 9, 18]]], np.uint8), target=counts), "real")
    overall = {name: each.overall for name, each in scored.scores.errors.by_metric.items()}
    assert overall == pytest.approx({"mae": 3, "rmse": (41 / 3) ** 0.5, "mape": 10})


def test_a_zero_stays_missing_after_scaling_and_unscaling(save):
    mean, std = np.float32(54.41), np.float32(19.49)
    target = (np.array([[[0, 60, 55]]], np.float32) - mean) * (1 / std) * std + mean
    assert target[0, 0, 0] != 0
    scored = score_saved(save(prediction=np.array([[[50, 61, 56.0]]]), target=target))
    assert scored.scores.errors.mae == pytest.approx(1, abs=1e-4)


def test_a_step_without_targets_is_undefined(save):
    target = TARGET.copy()
    target[:, 2] = np.nan
    assert score_saved(save(target=target)).scores.measure("mae").by_step[1:3] == (pytest.approx(1), None)


@pytest.mark.parametrize("stored", [TARGET[..., None], np.asfortranarray(TARGET), TARGET.astype(">f8")])
def test_how_an_array_is_stored_changes_nothing(save, stored):
    assert score_saved(save(target=stored)).scores.errors.mae == pytest.approx(1)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"prediction": TARGET.transpose(0, 2, 1)}, "'prediction' is (5, 7, 12) and 'target' is (5, 12, 7)"),
        ({"prediction": TARGET[:1]}, "the shapes differ"),
        ({"prediction": TARGET[0], "target": TARGET[0]}, "not three axes"),
        ({"prediction": TARGET[:0], "target": TARGET[:0]}, "not three axes"),
        ({"prediction": with_cell(np.nan)}, "not finite (NaN or infinite): 1, the first at [3, 1, 4]"),
        ({"prediction": with_cell(-np.inf), "target": with_cell(np.nan)}, "not finite"),
        ({"target": with_cell(np.inf)}, "infinite targets"),
        ({"prediction": with_cell(1e200)}, "too large"),
        ({"prediction": TARGET.astype(str)}, "not real numbers"),
        ({"target": 0 * TARGET}, "--zeros real"),
        ({"target": np.nan * TARGET}, "every target is missing"),
    ],
)
def test_bad_arrays_are_refused_with_their_cause(command, save, arrays, cause):
    message = command.refused("score", save(**arrays))
    assert "saved.npz" in message and cause in message


def test_an_object_array_is_never_unpickled(command, save, tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    assert "Python objects" in command.refused("score", save(prediction=np.array([[[Marker()]]])))
    assert not (tmp_path / "ran").exists()


def test_bad_files_and_options_are_refused(command, save, tmp_path):
    saved, bad = save(), tmp_path / "bad.npz"
    assert "No such file" in command.refused("score", bad)
    for content in b"", b"<!doctype html><title>403</title>", saved.read_bytes()[:-100]:
        bad.write_bytes(content)
        assert "cut off, damaged, or not what its name says" in command.refused("score", bad)
    np.savez(bad, pred=TARGET, true=TARGET)
    assert "it holds pred, true" in command.refused("score", bad)
    assert "--freq" in command.refused("score", saved, "--freq", "often")
    assert "names no format" in command.refused("score", saved, "--out", tmp_path / "table.docx")
    assert "an input" in command.refused("score", csv := saved.replace(bad.with_suffix(".csv")), "--out", csv)
    saved = save()
    assert "cannot write" in command.refused("score", saved, "--out", saved / "table.md")


def test_damaged_bytes_are_refused_or_harmless(save):
    saved, rng = save(), np.random.default_rng(0)
    whole, expected = saved.read_bytes(), score_saved(saved).scores
    for place in [*range(0, 200, 3), *range(-150, 0, 2), *rng.integers(len(whole), size=30)]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << int(rng.integers(8))
        saved.write_bytes(damaged)
        with suppress(InputError):
            assert score_saved(saved).scores == expected
