import json
import re
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from stforecast.evaluation.metrics import METRICS, Metric
from stforecast.evaluation.scores import WindowCounts
from stforecast.formatting import format_number
from stforecast.reporting.attention import attention_blocks
from stforecast.reporting.comparison import group_by_targets, same_readings, with_baselines, with_the_first
from stforecast.reporting.labels import step_label
from stforecast.reporting.page import report
from stforecast.reporting.score_tables import shown_steps
from stforecast.reporting.seeds import pool_seeds
from stforecast.reporting.targets import Target
from stforecast.reporting.terminal import run_text
from stforecast.runs.store.folder import RunFolder


def mae(run, forecaster="model"):
    return RunFolder(run).metrics["test"][forecaster]["overall"]["mae"]


def comparisons(runs):
    models = {name: [Target(run) for run in pool.values()] for name, pool in pool_seeds(runs).items()}
    return with_the_first(models, "model") or with_baselines(*models.popitem())


def same_targets(run, other):
    return same_readings(Target(run), Target(other))


def compared(*runs):
    return comparisons({run.name: RunFolder.open(run) for run in runs})


def test_steps_are_labelled_by_the_datas_interval():
    assert shown_steps(12) == [3, 6, 12] and shown_steps(1) == [1]
    labels = {
        30: "1.5 min", 300: "15 min", 1800: "90 min", 2400: "2 hours", 2500: "125 min", 3000: "2.5 hours",
        28_800: "1 day", 43_200: "36 hours", 86_400: "3 days", 604_800: "3 weeks",
    }  # fmt: skip
    assert [step_label(3, seconds) for seconds in labels] == [f"step 3 ({each})" for each in labels.values()]


def test_a_number_has_three_decimals_or_three_digits():
    shown = [format_number(value) for value in (1234.5, 0.25, 0.0512, -1.2e-6, 0, None)]
    assert shown == ["1234.500", "0.250", "0.0512", "-1.20e-06", "0.000", "n/a"]


@pytest.mark.slow
def test_tiny_weekly_readings_print_with_digits_and_in_weeks(train_quickly, roads):
    frame = 1e-8 * roads.frame[:120]
    run = RunFolder(
        train_quickly(frame.set_axis(pd.date_range("2020-01-06", periods=120, freq="7D")), page=True).path
    )
    page, text = (run.path / "report.html").read_text(), run_text(run)
    for shown in page.partition('id="section-4"')[0], text:
        assert "step 3 (3 weeks)" in shown and not re.search(r"[ >+-]0\.0000*[ <.,]", shown + " ")
    assert f"{mae(run.path):.3e}" in page and f"{mae(run.path):.2e}" in text
    assert "120 steps of 1 week" in page and " min" not in text


def test_a_metric_that_a_stored_run_lacks_is_not_available(stored, monkeypatch):
    monkeypatch.setitem(METRICS, "bias", Metric(lambda error, target: error))
    old, new = stored("run"), stored("clock")
    scores = new.metrics["test"]["model"]
    scores["bias"], scores["overall"]["bias"] = [1e-8, 2e-8, 3e-8], 2e-8
    document = report([old, new])
    table = document.tables()[0]
    assert [table.header[-1], *(str(row[-1]) for row in table.rows[:2])] == ["BIAS", "n/a", "2.000e-08"]
    assert "did not store" in table.caption
    assert document.sheet.rows[4][document.sheet.header.index("bias")].value == 1e-8
    assert ["BIAS", "model", *["n/a"] * 3] in map(str.split, run_text(old).splitlines())


def test_one_run_is_compared_with_the_baselines(runs):
    found = {reference: difference.mean for _, reference, difference in compared(runs[0])}
    assert found == pytest.approx(
        {
            "last value": mae(runs[0]) - mae(runs[0], "last_value"),
            "historical average": mae(runs[0]) - mae(runs[0], "historical_average"),
        },
        abs=1e-5,
    )


def test_seeds_are_pooled_and_equal_seeds_paired(runs):
    plain_0, plain_1, clock_0, clock_1 = runs
    ((name, reference, found),) = compared(plain_0, clock_1, plain_1, clock_0)
    assert (name, reference, found.seeds) == ("clock-1 +1", "plain", 2)
    assert 2 * found.mean == pytest.approx(
        mae(clock_0) + mae(clock_1) - mae(plain_0) - mae(plain_1), abs=1e-5
    )
    ((name, reference, found),) = compared(plain_0, plain_1, clock_1)
    assert (name, reference, found.seeds, found.reference_seeds) == ("clock-1", "plain", 1, 2)
    assert found.mean == pytest.approx(mae(clock_1) - (mae(plain_0) + mae(plain_1)) / 2, abs=1e-5)


def test_a_third_run_widens_the_interval_of_the_second(stored):
    runs = {name: stored(name) for name in ("run", "clock", "stid")}
    among = comparisons(runs)[0][2]
    del runs["stid"]
    ((*_, alone),) = comparisons(runs)
    assert among.mean == alone.mean and among.low < alone.low and among.p == pytest.approx(2 * alone.p)


def test_the_lowest_error_of_each_column_is_bold(stored):
    table = report([stored("run"), stored("stid")]).tables()[0]
    for column in list(zip(*table.rows, strict=True))[1:]:
        assert [cell.value for cell in column if cell.best] == [min(cell.value for cell in column)]


def test_coverage_and_width_are_those_of_the_step_above_them(stored):
    intervals = stored("run").metrics["intervals"]
    (table,) = [each for each in report([stored("run")]).tables() if each.title == "The 90% intervals"]
    assert table.header[1:] == ["step 1 (2 hours)", "step 3 (6 hours)", "overall"]
    for (_, *cells), key, scale in zip(table.rows, ("coverage", "width"), (100, 1), strict=True):
        expected = intervals[key][0], intervals[key][2], intervals["overall"][key]
        assert [cell.value / scale for cell in cells] == pytest.approx(expected)


def test_a_run_without_a_probe_says_so_and_is_pooled(runs):
    first, second = map(RunFolder.open, runs[:2])
    train = second.config.train.model_copy(update={"probe": False})
    second.config, second.probe = second.config.model_copy(update={"train": train}), None
    assert "--no-probe" in report([second]).sections[3].blocks[0]
    assert [name for name, *_ in comparisons({"a": first, "b": second})] == ["a +1"] * 2


def test_a_copy_of_a_run_is_no_second_seed(runs, tmp_path):
    ((*_, found),) = compared(runs[0], shutil.copytree(runs[0], tmp_path / "copy"))
    assert (found.seeds, found.mean) == (1, 0)


def test_runs_on_other_data_are_never_ranked_together(runs, trained):
    document = report([RunFolder.open(run) for run in (runs[0], trained.path, runs[1])])
    ours = [{"plain"}, {trained.path.name}]
    tables = [table for table in document.tables() if table.title.startswith("Test errors")]
    assert [{row[0] for row in table.rows[:-2]} for table in tables] == ours
    assert "do not rank" in document.warnings[0]
    assert len({row[0] for row in document.sheet.rows}) == 2


@pytest.mark.parametrize(
    "change",
    [{"window": 8}, {"horizon": 2}, {"zeros": "real"}, {"windows": WindowCounts(train=9, val=9, test=9)}],
)
def test_any_change_of_protocol_sets_a_run_apart(runs, change):
    first, second = map(RunFolder.open, runs[:2])
    assert len(group_by_targets({"a": first, "b": second})) == 1
    second.scores = replace(second.scores, protocol=replace(second.scores.protocol, **change))
    assert len(group_by_targets({"a": first, "b": second})) == 2


def test_a_run_with_a_further_input_is_compared_with_one_without(stored, speed_alone):
    plain, further = RunFolder(speed_alone), stored("further-input")
    assert not same_targets(stored("run"), further)  # their files differ in three speeds
    assert plain.record.data.hash != further.record.data.hash
    document = report([plain, further])
    scores, differences, *_ = document.tables()
    assert not document.warnings and "further-input also reads flow." in scores.notes
    (row,) = differences.rows
    assert row[:2] == ["further-input", "run"]
    assert row[4].value == pytest.approx(mae(further.path) - mae(plain.path), abs=1e-5)


@pytest.mark.parametrize("change", ["a test reading", "level", "sensors", "period"])
def test_other_targets_set_a_run_with_a_further_input_apart(stored, speed_alone, change):
    plain, further = RunFolder(speed_alone), stored("further-input")
    record = further.record
    if change == "a test reading":
        further.details["test.last_value"][0, 5, 1] += 0.01
    updates = {
        "level": {"mean": (record.mean[0] + 1, record.mean[1])},
        "sensors": {"sensors": record.sensors[::-1]},
        "period": {"start": "2023-01-02T00:00:00"},
    }
    further.record = record.model_copy(update=updates.get(change))
    assert not same_targets(plain, further)


def test_runs_that_differ_in_a_further_input_are_not_pooled_as_seeds(runs):
    first, second = map(RunFolder.open, runs[:2])
    data = second.record.data.model_copy(update={"hash": "other"})
    second.record = second.record.model_copy(update={"data": data})
    assert not same_targets(first, second)  # with one channel, the hash is that of the targets
    second.record = second.record.model_copy(update={"channels": ("value", "flow")})
    assert same_targets(first, second)
    assert [names for *names, _ in comparisons({"a": first, "b": second})] == [["b", "a"]]


def test_the_csv_holds_every_step_unrounded(command, runs, odd, tmp_path):
    command("report", runs[2], "--out", tmp_path / "scores.csv")
    table, scores = pd.read_csv(tmp_path / "scores.csv"), RunFolder(runs[2]).metrics["test"]["model"]
    own = table[table["forecaster"] == f"'{odd}"]
    assert list(own["rmse"]) == pytest.approx([*scores["rmse"], scores["overall"]["rmse"]], rel=1e-12)
    assert list(own["minutes"][:3]) == [5, 10, 15]


@pytest.mark.slow
def test_many_layers_are_all_listed_and_the_sinks_drawn(trained):
    probe = RunFolder(trained.path).probe
    layers = [replace(probe.layers[0], name=f"block {at}", verdict="mixing") for at in range(14)]
    layers[13] = replace(layers[13], verdict="diagonal-sink")
    table, _, _, _, note, *drawn, _ = attention_blocks(replace(probe, layers=layers, skipped=[]))
    assert len(table.rows) == 14 and note.startswith("12 of the 14")
    assert drawn[-1].title == "block 13: diagonal-sink"


def test_mistakes_get_one_message(command, runs, study, tmp_path):
    assert "no such folder" in command.refused("report", tmp_path / "absent")
    assert "not a run folder" in command.refused("report", tmp_path)
    assert "given twice" in command.refused("report", runs[0], runs[0])
    assert "names no format" in command.refused("report", runs[0], "--out", tmp_path / "report.pdf")
    assert "cannot write" in command.refused("report", runs[0], "--out", runs[0] / "run.json" / "a.html")
    assert "was trained on" in command.refused("report", runs[0], "--out", study / "speeds.csv")


@pytest.mark.parametrize(
    "name",
    [
        "run.json", "config.yaml", "metrics.json", "training.json", "probe.json",
        "tables.safetensors", "details.safetensors",
    ],
)  # fmt: skip
def test_a_cut_off_file_is_named_and_the_old_report_kept(command, edited, name):
    run = edited()
    before, content = (run / "report.html").read_bytes(), (run / name).read_bytes()
    (run / name).write_bytes(content[: len(content) // 2])
    assert f"{name}: the run is damaged" in command.refused("report", run)
    assert (run / "report.html").read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("key", ["protocol", "test", "zero_targets", "intervals", "breakdown"])
@pytest.mark.parametrize("value", [[], "text"])
def test_scores_of_the_wrong_shape_are_named(command, edited, key, value):
    run = edited()
    metrics = json.loads((run / "metrics.json").read_text())
    metrics["protocol"]["zeros"] = "real"
    (run / "metrics.json").write_text(json.dumps(metrics | {key: value}))
    assert "metrics.json: the run is damaged" in command.refused("report", run)
