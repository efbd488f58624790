"""A model that is behind a simple rule is told so first, with the cause. All readings are simulated."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from stforecast.backtesting.page import result_text
from stforecast.backtesting.result import BacktestResult, FoldResult, FoldScores
from stforecast.evaluation.scores import ByTarget, ErrorScores, SensorScores, StepScores
from stforecast.reporting.causes import NO_CAUSE, causes_by_sensor, likely_causes
from stforecast.reporting.losses import loss_text, run_losses
from stforecast.reporting.page import report
from stforecast.reporting.targets import Target
from stforecast.reporting.terminal import run_text
from stforecast.runs.store.folder import RunFolder
from stforecast.runs.store.record import Epoch

LOST = "The model is worse than a simple rule"
CONSTANT = """
import torch

class Constant(torch.nn.Module):
    def __init__(self, horizon):
        super().__init__()
        self.level = torch.nn.Parameter(torch.zeros(horizon, 1, 1))

    def forward(self, x):
        return self.level.expand(len(x), -1, x.shape[2], 1)
"""


def flat(text):
    return " ".join(text.split())


@pytest.fixture(scope="module")
def weekend(command, tmp_path_factory):
    """Counts from Monday to Sunday, and a run of a model that forecasts one number, and so must lose."""
    folder = tmp_path_factory.mktemp("weekend")
    times = pd.date_range("2024-03-04", periods=7 * 48, freq="30min", name="time")
    wave = 1.2 - np.cos(2 * np.pi * np.arange(len(times)) / 48)
    means = 200 * wave * np.where(times.day_of_week < 5, 1, 0.4)
    counts = np.random.default_rng(0).poisson(means[:, None], (len(times), 3)) + 1
    (folder / "constant.py").write_text(CONSTANT)

    class Weekend:
        csv, run, model = folder / "counts.csv", folder / "run", ("--model", f"{folder}/constant.py:Constant")

    pd.DataFrame(counts, times, list("abc")).to_csv(Weekend.csv)
    arguments = Weekend.csv, "--out", Weekend.run, "--no-probe", *Weekend.model, *command.quick
    Weekend.printed = command("train", *arguments).stdout
    return Weekend


def test_train_and_the_page_open_with_the_loss_and_the_unseen_days(weekend):
    scores = json.loads((weekend.run / "metrics.json").read_text())["test"]
    model, rule = (scores[name]["overall"]["mae"] for name in ("model", "last_value"))
    page = (weekend.run / "report.html").read_text()
    for opening in flat(weekend.printed.split("\n\n")[0]), re.search("<p [^>]*>(.*?)</p>", page)[1]:
        assert opening.startswith(
            f"{LOST}, repeating the latest reading: its MAE is {model:.3f} against {rule:.3f}"
        )
        assert "100% of the test falls in hours that training never saw, on Saturday and Sunday" in opening
    assert "could be chance" not in page


def test_evaluate_opens_with_it_and_keeps_its_json_clean(weekend, command):
    own = flat(command("evaluate", weekend.run, *weekend.model).stdout)
    assert own.startswith(LOST) and "100% of the test falls" in own
    new = flat(command("evaluate", weekend.run, weekend.csv, "--whole", *weekend.model).stdout)
    assert new.startswith(LOST) and "never saw some or all hours of Saturday and Sunday" in new
    result = command("evaluate", weekend.run, "--json", *weekend.model)
    assert "test" in json.loads(result.stdout) and LOST in result.stderr


def test_update_opens_with_it(weekend, command, tmp_path):
    week = pd.read_csv(weekend.csv, index_col=0, parse_dates=True)
    pd.concat([week, week.shift(7, freq="D")]).to_csv(tmp_path / "more.csv")
    arguments = weekend.run, tmp_path / "more.csv", "--out", tmp_path / "new", *weekend.model
    assert command("update", *arguments).stdout.startswith(LOST)
    assert LOST in (tmp_path / "new/report.html").read_text()


def test_a_comparison_names_each_run_that_lost(weekend, tmp_path):
    runs = [RunFolder.open(shutil.copytree(weekend.run, tmp_path / name)) for name in "abc"]
    for run, mae in zip(runs, (900, 1, 800), strict=True):
        run.metrics["test"]["model"]["overall"]["mae"] = mae
    opening = report(runs).opening[0]
    assert opening.startswith("The model c is worse") and opening.endswith("Also behind that rule: a.")


def test_a_model_that_wins_hears_nothing_of_it(weekend):
    run = RunFolder.open(weekend.run)
    run.metrics["test"]["model"]["overall"]["mae"] = run.metrics["test"]["last_value"]["overall"]["mae"]
    assert not run_losses(run) and not report([run]).losses and run_text(run).startswith("Errors")


def test_a_run_of_the_first_release_has_its_loss_told(stored):
    run = stored("run")
    assert "the usual reading for the time of day" in run_losses(run)[0] and "6% higher" in run_text(run)


@pytest.mark.parametrize(
    ("model", "rule", "said"),
    [
        (44.6, 23.9, "or 87% higher."),
        (1.001, 1, "less than 1% higher."),
        (9, 2, "4.5 times as high."),
        (1, 0, "against 0.000."),
    ],
)
def test_the_size_of_the_loss(model, rule, said):
    assert loss_text("It", {"model": model, "last_value": rule, "week_ago": 99}, []).endswith(said)


def by_sensor(model, rule, level=1.0):
    mae = {"model": tuple(np.broadcast_to(model, 20)), "last_value": tuple(np.broadcast_to(rule, 20))}
    return SensorScores(mae, count=(100,) * 20, level=(level,) * 20)


@pytest.mark.parametrize(
    ("scores", "untrained", "said"),
    [
        (by_sensor(3, 2, level=0.6), (), "reads 60% of what it did"),
        (by_sensor([1] * 18 + [30, 40], 2), (), "comes from 2 sensors: 's19'"),
        (by_sensor([9] * 5 + [1] * 15, 2), ("s0", "s1", "s2", "s3", "s4"), "5 sensors with next to no"),
        (by_sensor([9] * 10 + [99] * 10, [2] * 10 + [100] * 10), (), "at the 10 small ones"),
        (by_sensor([3] * 10 + [150] * 10, [2] * 10 + [100] * 10), (), None),
        (by_sensor(3, 2), ("s0",), None),
    ],
)
def test_the_sensors_give_a_cause_only_where_they_show_one(scores, untrained, said):
    causes = causes_by_sensor(scores, "last_value", tuple(f"s{at}" for at in range(20)), untrained)
    assert len(causes) == bool(said) and all(said in cause for cause in causes)


@pytest.mark.parametrize(
    ("curve", "ended", "windows", "validated", "said"),
    [
        ([9, 9], "diverged", 999, 999, "diverged"),
        ([9], "finished", 999, 999, "one epoch only. Raise train.epochs"),
        ([9, 8], "finished", 999, 999, "still learning when its training ended. Raise train.epochs"),
        ([9, 9], "finished", 96, 999, "only 2.0 days"),
        ([9, 9], "finished", 999, 1, "times that in validation"),
        ([9, 9], "finished", 999, 999, NO_CAUSE),
    ],
)
def test_the_training_gives_a_cause(weekend, curve, ended, windows, validated, said):
    run = RunFolder.open(weekend.run)
    run.record = run.record.model_copy(update={"unseen_hours": (0, 1, 2)})  # which the test does not hold
    epochs = [Epoch(train_mae=1, val_mae=mae, seconds=1) for mae in curve]
    run.training = run.training.model_copy(update={"epochs": epochs, "ended": ended})
    run.metrics["protocol"]["windows"]["train"] = windows
    run.metrics["val"]["model"]["overall"]["mae"] = validated
    del run.metrics["sensors"]
    (cause,) = likely_causes(Target(run))
    assert said in cause


def test_a_backtest_opens_with_it_and_names_the_fold():
    def fold(start, model, level):
        maes = {"model": model, "last_value": 2}
        scores = FoldScores(
            errors={name: ErrorScores({"mae": StepScores((mae,), mae)}) for name, mae in maes.items()},
            count=2000,
            coverage=0.9,
            coverage_unadapted=0.9,
            width=1,
            interval_score=1,
            sensors=replace(by_sensor(model, 2, level), coverage=(0.9,) * 20),
            drift=(),
        )
        return FoldResult(start, start, "run", ByTarget.of(["flow"], [scores]))

    folds = fold("2020-02-01T00:00", 1, 1), fold("2020-03-15T00:00", 5, 0.5)
    result = BacktestResult("never", tuple(f"s{at}" for at in range(20)), folds)
    opening = flat(result_text(result).split("\n\n")[0])
    assert opening.startswith(LOST) and "fold from 2020-03-15. The level has shifted" in opening
