"""What a report says of the odds, of holidays and of several targets."""

import io
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import stforecast
from stforecast.evaluation.scores import Reliability
from stforecast.evaluation.statistics import Difference
from stforecast.reporting.comparison import group_by_targets
from stforecast.reporting.document import as_html
from stforecast.reporting.groups import Group, Heading, ModelResult, ScoredGroup
from stforecast.reporting.odds import reliability_plot
from stforecast.reporting.opening import findings
from stforecast.reporting.page import report
from stforecast.reporting.rows import ScoreRow
from stforecast.reporting.table_formats import as_csv
from stforecast.reporting.targets import Target
from stforecast.runs.store.folder import RunFolder


def frames(document):
    """Each table by its title, with its figures unrounded."""
    return {each.title: pd.read_csv(io.StringIO(as_csv(each)), index_col=0) for each in document.tables()}


@pytest.fixture(scope="module")
def both(hourly):
    return RunFolder.open(hourly.both)


@pytest.fixture(scope="module")
def together(hourly, both):
    return report([RunFolder.open(hourly.alone), both])


def test_each_target_shows_its_own_odds_in_its_own_unit(hourly, both):
    tables, speed = frames(document := report([both])), both.metrics["targets"]["speed"]
    for name, unit in (hourly.flow, hourly.unit), ("speed", "mph"):
        own, shown = both.metrics["targets"][name], tables[f"The 90% intervals, in {unit} ({name})"]
        overall = own["intervals"]["overall"]
        expected = overall["interval_score"], overall["crps"], 100 * overall["coverage"], overall["width"]
        assert tuple(shown["overall"]) == pytest.approx(expected)
        errors = tables[f"Test errors, in {unit} ({name})"]["overall: MAE"]
        assert errors["week ago"] == pytest.approx(own["test"]["week_ago"]["overall"]["mae"])
    onset = speed["intervals"]["regimes"]["jam_onset"]
    shown = tables["The intervals by regime, in mph (speed)"].loc["jam onset"]
    assert tuple(shown[:2]) == pytest.approx((100 * onset["share"], 100 * onset["coverage"]))
    assert tables["Foreseeing jams (speed)"].iloc[0, 1] == pytest.approx(speed["jams"]["brier"][2])
    assert sum(title.startswith("Foreseeing") for title in tables) == 1 and not document.warnings
    assert (
        Target(both, 1).details["worst.readings"].max() < 100 < Target(both).details["worst.readings"].min()
    )


def test_a_shared_target_is_compared_whatever_else_the_runs_have(hourly, both, together):
    ours, theirs = both.metrics["targets"]["speed"], RunFolder(hourly.alone).metrics
    tables = frames(together)
    assert list(tables[f"Test errors, in {hourly.unit} ({hourly.flow})"].index[:2]) == ["both", "last value"]
    for measure, score in (
        ("MAE", lambda own: own["test"]["model"]["overall"]["mae"]),
        ("interval score", lambda own: own["intervals"]["overall"]["interval_score"]),
    ):
        found = tables[f"Paired differences in overall test {measure} (speed)"].loc["both"]
        assert found[measure] == pytest.approx(score(ours) - score(theirs), abs=1e-4)
    caption = together.tables()[0].caption
    assert f"both also reads {hourly.flow}, 1 week of history and the holidays of" in caption
    assert "alone also" not in caption and not together.warnings
    sheet = pd.read_csv(io.StringIO(as_csv(together.sheet))).query("step == 'overall' and target == 'speed'")
    assert list(sheet["also reads"].str.contains("history", na=False)) == [False, True, False, False, False]
    assert sheet["protocol"].nunique() == 1
    assert sheet["crps"].iloc[1] == pytest.approx(ours["intervals"]["overall"]["crps"])


def test_a_run_that_knows_no_holidays_is_scored_on_those_of_another(hourly, both, together):
    run, day = stforecast.load(hourly.alone), pd.Timestamp(hourly.holiday)
    speeds = hourly.frame["speed"].round(2).unstack()
    rows = pd.concat(run.predict(speeds[:at]) for at in day + pd.to_timedelta(range(-3, 23), "h"))
    rows = rows[rows["timestamp"].dt.normalize() == day].set_index(["timestamp", "sensor"])
    shown = frames(together)["Test MAE on holidays, in mph (speed)"]["holidays"]
    assert shown["alone"] == pytest.approx(
        (rows["forecast"] - speeds.stack()[rows.index].to_numpy()).abs().mean(), abs=1e-4
    )
    stored = both.metrics["targets"]["speed"]["holidays"]
    assert list(shown[1:]) == pytest.approx([each["mae"] for each in stored.values()], abs=1e-4)


def test_the_terminal_gives_each_target_with_its_odds(command, hourly, both):
    flow, speed = command("evaluate", hourly.both).stdout.split("\n\n")[-2:]  # after any loss
    own = both.metrics["targets"]["speed"]
    assert f"sites.csv, in {hourly.unit}, with 1 week of history" in flow and "Jams" not in flow
    for figure in (
        f"Interval score {own['intervals']['overall']['interval_score']:.3f}",
        f"congested {own['intervals']['regimes']['congested']['coverage']:.1%}",
        f"Brier score {own['jams']['overall']['brier']:.4f}",
        f"week_ago {own['holidays']['week_ago']['mae']:.3f}",
    ):
        assert figure in " ".join(speed.split())


def test_score_of_predicts_own_tables_is_the_runs_score(command, hourly, both, tmp_path):
    run, frame = stforecast.load(hourly.both), hourly.frame.round(2).reset_index()
    (recent := tmp_path / "recent.csv").write_text(frame[-3 * 12 :].to_csv(index=False))
    whole, levels = run.evaluate(recent, whole=True), both.metrics["intervals"]["reliability"]["levels"]
    for origin in range(3):
        at, out = frame["timestamp"].unique()[origin - 6], tmp_path / f"forecasts/{origin}.csv"
        command(
            "predict",
            hourly.both,
            hourly.csv,
            "--at",
            at,
            "--quantiles",
            ",".join(map(str, levels)),
            "--out",
            out,
        )
    scores = json.loads(command("score", out.parent, "--data", hourly.csv, "--json").stdout)["targets"]
    assert list(scores) == [hourly.flow, "speed"]
    for name, own in whole["targets"].items():
        assert scores[name]["mae"] == pytest.approx(own["test"]["model"]["mae"], rel=1e-4)
        for key in "interval_score", "crps", "coverage":
            assert scores[name]["intervals"][key] == pytest.approx(own["intervals"][key], rel=1e-4)
    assert "with --channel" in command.refused("score", out, "--data", hourly.csv, "--below", 35)
    text = command(
        "score", out, "--data", hourly.csv, "--below", 35, "--channel", "speed", "--unit", "mph"
    ).stdout
    assert "in mph" in text and "step 3 (3 hours)" in text and "Brier" in text and "flow $" not in text


def test_the_page_opens_in_plain_words_and_names_the_file_once(hourly):
    run = RunFolder.open(hourly.alone)
    run.metrics["test"]["model"] |= {"mae": [2.04, 3, 4.5]}
    for name, mae in ("model", 3), ("last_value", 9), ("historical_average", 5), ("week_ago", 4):
        run.metrics["test"][name]["overall"]["mae"] = mae
    run.metrics["intervals"]["overall"] |= {"coverage": 0.884, "width": 12.34}
    run.metrics["jams"]["overall"] |= {"caught": 0.4, "precision": 0.7}
    document = report([run])
    assert document.lead.endswith(
        "sites.csv, up to 3 hours ahead, tested on the last 7 days of the readings."
    )
    error, interval, jams = document.findings
    assert error.startswith(
        "The forecast is off by 3.00 mph on average: by 2.04 at 60 min ahead, and by 4.50 at 3 hours. "
        "The best simple rule, the reading of a week before, is off by 4.00 mph, "
        "so the model's error is 25% lower."
    )
    assert "12.3 mph wide on average, and held 88%" in interval and "40% of the time, and 70%" in jams
    assert re.sub(">stforecast</span>.*\n.*", "", as_html(document)).count("sites.csv") == 1


@pytest.mark.parametrize(
    ("bounds", "said"),
    [
        ((-3, -1), "The error of b is 20.0% lower than that of a. That is from one training"),
        ((-5, 1), "No difference in error can be told from chance."),
        ((None, None), "too short to compare by error"),
    ],
)
def test_the_opening_claims_only_what_the_statistics_found(stored, bounds, said):
    targets = {"a": Target(stored("run")), "b": Target(stored("stid"))}
    results = {name: ModelResult.of([each], None) for name, each in targets.items()}
    contest = ScoredGroup(Group.of(targets), results, [("b", "a", Difference(-2, 10, 1, 5, *bounds))], [])
    assert said in findings([contest], [Heading("", "")])[1]
    seeds = replace(contest, by_error=[("b", "a", Difference(-2, 10, 2, 5, *bounds))])
    assert ("seeds differ too much" in findings([seeds], [Heading("", "")])[1]) == (bounds == (None, None))
    alone = replace(
        contest, results={"a": results["a"]}, by_error=[("a", "historical average", contest.by_error[0][2])]
    )
    error = findings([alone], [Heading("", "")])[0]
    assert "6% higher" in error and ("cannot tell whether it would lose" in error) == (bounds != (-3, -1))


@pytest.mark.parametrize(
    ("mean", "reference", "said"),
    [
        (-0.0004, 10, "is less than 0.1% lower than"),
        (0.01, 10, "is 0.1% higher than"),
        (2, 0, "is higher than"),
    ],
)
def test_the_opening_never_gives_a_real_difference_as_zero(stored, mean, reference, said):
    targets = {"a": Target(stored("run")), "b": Target(stored("stid"))}
    results = {name: ModelResult.of([each], None) for name, each in targets.items()}
    difference = Difference(mean, reference, 1, 5, *sorted((mean / 2, mean * 2)))
    contest = ScoredGroup(Group.of(targets), results, [("b", "a", difference)], [])
    assert said in findings([contest], [Heading("", "")])[1]


@pytest.mark.slow
def test_a_stored_run_is_compared_with_a_new_one_by_what_both_have(stored, speed_alone):
    tables = frames(report([stored("further-input"), RunFolder(speed_alone)]))
    intervals = tables["The 90% intervals"]
    assert list(intervals["overall: interval score"].isna()) == [True, False]
    assert intervals["overall: covered %"].notna().all() and "week ago" in tables["Test errors"].index
    assert [title for title in tables if "Paired" in title] == ["Paired differences in overall test MAE"]


def test_a_run_that_screened_out_a_test_reading_stands_apart(runs):
    first, second = map(RunFolder.open, runs[:2])
    second.details["test.model"][1, 5, 1] -= 1
    assert len(group_by_targets({"a": first, "b": second})) == 2


def test_intervals_that_are_too_narrow_fall_across_the_reliability_plot(stored):
    without = Target(stored("run")).model_scores()
    intervals = replace(without.intervals, reliability=Reliability((0.1, 0.5, 0.9), (0.3, 0.5, 0.75)))
    narrow = replace(without, intervals=intervals)
    axes = reliability_plot([ScoreRow("narrow", [narrow]), ScoreRow("without", [without])]).axes
    assert axes.lines[-1].get_xydata() == pytest.approx(np.array([[10, 20], [50, 0], [90, -15]]))
    assert axes.get_ylim()[1] > 20
