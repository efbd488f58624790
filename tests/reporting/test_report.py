import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

from stforecast.reporting.attention import attention_blocks, ratio_colours
from stforecast.reporting.breakdown import _project
from stforecast.reporting.comparing import by_footing, comparisons
from stforecast.reporting.page import report
from stforecast.reporting.scores import shown_steps, step_label
from stforecast.reporting.svg import Axes
from stforecast.runs.folder import RunFolder


def mae(run, forecaster="model"):
    return RunFolder(run).metrics["test"][forecaster]["overall"]["mae"]


def compared(*runs):
    return comparisons({run.name: RunFolder.open(run) for run in runs})


def test_steps_are_labelled_by_the_datas_interval():
    assert shown_steps(12) == [3, 6, 12] and shown_steps(1) == [1]
    assert [step_label(3, seconds) for seconds in (300, 3600)] == ["step 3 (15 min)", "step 3 (180 min)"]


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
    assert (name, reference, found.seeds) == (f"{clock_0.name} +1", "plain-0 +1", 2)
    assert 2 * found.mean == pytest.approx(
        mae(clock_0) + mae(clock_1) - mae(plain_0) - mae(plain_1), abs=1e-5
    )
    ((name, reference, found),) = compared(plain_0, plain_1, clock_1)
    assert (name, reference, found.seeds) == ("clock-1", "plain-1", 1)


def test_a_copy_of_a_run_is_no_second_seed(runs, tmp_path):
    ((*_, found),) = compared(runs[0], shutil.copytree(runs[0], tmp_path / "copy"))
    assert (found.seeds, found.mean) == (1, 0)


def test_runs_on_other_data_are_never_ranked_together(runs, trained):
    document = report([RunFolder.open(run) for run in (runs[0], trained.path, runs[1])])
    ours = [{"plain-0", "plain-1"}, {trained.path.name}]
    tables = [table for table in document.tables() if table.title.startswith("Test errors")]
    assert [{row[0] for row in table.rows[:-2]} for table in tables] == ours
    assert "do not rank" in document.warnings[0]
    assert len({row[0] for row in document.sheet.rows}) == 2


@pytest.mark.parametrize(
    "change",
    [{"window": 8}, {"horizon": 2}, {"zeros": "real"}, {"windows": {"train": 9, "val": 9, "test": 9}}],
)
def test_any_change_of_protocol_sets_a_run_apart(runs, change):
    first, second = map(RunFolder.open, runs[:2])
    assert len(by_footing({"a": first, "b": second})) == 1
    second.metrics["protocol"] |= change
    assert len(by_footing({"a": first, "b": second})) == 2


def test_the_csv_holds_every_step_unrounded(command, runs, odd, tmp_path):
    command("report", runs[2], "--out", tmp_path / "scores.csv")
    table, scores = pd.read_csv(tmp_path / "scores.csv"), RunFolder(runs[2]).metrics["test"]["model"]
    own = table[table["forecaster"] == f"'{odd}"]
    assert list(own["rmse"]) == pytest.approx([*scores["rmse"], scores["overall"]["rmse"]], rel=1e-12)
    assert list(own["minutes"][:3]) == [5, 10, 15]


def test_the_pages_command_repeats_the_run(command, runs, monkeypatch, tmp_path):
    provenance = report([RunFolder.open(runs[3])]).sections[-1]
    (line,) = [block.text for block in provenance.blocks if getattr(block, "title", "") == "To repeat it"]
    monkeypatch.chdir(runs[3])
    command(*shlex.split(line)[1:], "--out", tmp_path / "again")
    assert mae(tmp_path / "again") == mae(runs[3])


def test_a_flat_map_looks_flat_and_a_sink_does_not():
    uniform = np.full((12, 12), 1 / 12)
    nearly = np.random.default_rng(0).uniform(0.082, 0.089, (12, 12))
    assert ratio_colours(nearly, uniform).min() > 240
    red, green, blue = ratio_colours(0.5 * uniform + 0.5 * np.eye(12), uniform)[0, 0]
    assert red > 150 and max(green, blue) < 70
    causal = np.tril(np.ones((12, 12))) / np.arange(1, 13)[:, None]
    assert ((ratio_colours(causal, causal) == 255).all(-1) == (causal > 0)).all()


def test_many_layers_are_all_listed_and_the_sinks_drawn(trained):
    probe = RunFolder(trained.path).probe
    layers = [probe["layers"][0] | {"name": f"block {at}", "verdict": "mixing"} for at in range(14)]
    layers[13]["verdict"] = "diagonal-sink"
    table, note, *drawn, _ = attention_blocks(probe | {"layers": layers}, "")
    assert len(table.rows) == 14 and note.startswith("12 of the 14")
    assert drawn[-1].title == "block 13: diagonal-sink"


def test_the_map_is_true_to_scale_with_north_up():
    (origin, north, east), scale = _project(np.array([[60, 179.5], [60.5, 179.5], [60, -179.5]]))
    assert (north - origin) / scale == pytest.approx([0, -55.6], abs=0.5)
    assert (east - origin) / scale == pytest.approx([55.6, 0], abs=0.5)


def test_a_line_breaks_at_a_missing_reading():
    axes = Axes((0, 3), [0, 10], [], "x", "y")
    axes.line(range(4), [1, 2, np.nan, 4], "#000")
    assert (axes.parts[-1].count("M"), axes.parts[-1].count("L")) == (2, 1)


def test_mistakes_get_one_message(command, runs, study, tmp_path):
    assert "no such folder" in command.refused("report", tmp_path / "absent")
    assert "not a run folder" in command.refused("report", tmp_path)
    assert "given twice" in command.refused("report", runs[0], runs[0])
    assert "names no format" in command.refused("report", runs[0], "--out", tmp_path / "report.pdf")
    assert "cannot write" in command.refused("report", runs[0], "--out", runs[0] / "run.json" / "a.html")
    assert "would replace the data" in command.refused("report", runs[0], "--out", study / "speeds.csv")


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


@pytest.mark.parametrize("key", ["protocol", "test", "zero_targets", "intervals", "breakdown"])
@pytest.mark.parametrize("value", [[], "text"])
def test_scores_of_the_wrong_shape_are_named(command, edited, key, value):
    run = edited()
    metrics = json.loads((run / "metrics.json").read_text())
    metrics["protocol"]["zeros"] = "real"
    (run / "metrics.json").write_text(json.dumps(metrics | {key: value}))
    assert "metrics.json: the run is damaged" in command.refused("report", run)
