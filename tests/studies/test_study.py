import json
import math
import shutil
import statistics

import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

from stforecast.cli import cli
from stforecast.evaluation.metrics import METRICS, Metric
from stforecast.runs.store.folder import RunFolder
from stforecast.studies import scheduler, workers
from stforecast.studies.design import read_design
from stforecast.studies.progress import StudyProgress

pytestmark = pytest.mark.slow

MODELS = """
import sys
def raises(): raise RuntimeError("a bug in the model")
def exits(): sys.exit(9)
"""
OVER_A_DAY = {"protocol.train": 0.6, "protocol.test": 0.3}  # of testing, which an interval needs
FILE = {
    "seeds": [0, 1],
    "grid_seeds": [0],
    "config": {"window": 7, "horizon": 3, "epochs": 1, "train.steps_per_epoch": 2} | OVER_A_DAY,
    "variants": {"plain": {}, "penalty": {"diagonal": "penalty", "grid": {"model.strength": [0.5, 8]}}},
}
GRID = "runs/penalty/model.strength={}/seed-0/metrics.json"


def in_this_process(setup):
    """Spares each test the seconds that a worker takes to start."""
    return workers.ThisProcess()


def read(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def finished(roads, tmp_path_factory):
    """A study run by a real worker, in which one variant exits and another raises."""
    folder = tmp_path_factory.mktemp("study")
    (folder / "models.py").write_text(MODELS)
    raises, exits = (f"{folder / 'models.py'}:{name}" for name in ("raises", "exits"))
    failing = {"exits": {"grid": {"model": [exits, raises]}}, "raises": {"model": raises}}
    file = FILE | {"data": str(roads.csv), "variants": failing | FILE["variants"], "reference": "plain"}
    (folder / "study.yaml").write_text(yaml.safe_dump(file, sort_keys=False))
    arguments = "study", folder / "study.yaml", "--out", folder / "out", "--workers", 1
    result = CliRunner().invoke(cli, [*map(str, arguments), "--model", raises, "--model", exits])
    return folder / "out", result


@pytest.fixture
def again(finished, roads, tmp_path, monkeypatch):
    """The arguments that run a copy of that study, in `tmp_path / "out"`, without its failing variants."""
    monkeypatch.setattr(scheduler, "Workers", in_this_process)
    shutil.copytree(finished[0], tmp_path / "out")

    def arguments(**changes):
        file = FILE | {"data": str(roads.csv)} | changes
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(file, sort_keys=False))
        return "study", tmp_path / "study.yaml", "--out", tmp_path / "out"

    return arguments


def test_failed_runs_are_named_and_do_not_end_the_study(finished):
    out, result = finished
    summary = read(out / "summary.json")
    assert result.exit_code == 1 and "4 of its runs failed" in result.stderr
    assert {name: each["seeds"] for name, each in summary["variants"].items()} == {
        "exits": [], "raises": [], "plain": [0, 1], "penalty": [0, 1],
    }  # fmt: skip
    for cause in "SystemExit: 9", "a bug in the model", "raises, seed 0; raises, seed 1":
        assert cause in (out / "report.html").read_text()


def test_the_figures_are_those_of_the_runs(finished):
    out, _ = finished
    variants, table = (
        read(out / "summary.json")["variants"],
        pd.read_csv(out / "report.csv", index_col="variant"),
    )
    for name in "plain", "penalty":
        maes = [
            RunFolder(out / run).metrics["test"]["model"]["overall"]["mae"] for run in variants[name]["runs"]
        ]
        expected = statistics.mean(maes), statistics.stdev(maes)
        assert tuple(table.loc[name, ["mae", "mae sd"]]) == pytest.approx(expected) and expected[1] > 0
    penalty = table.loc["penalty"]
    assert penalty["difference"] == pytest.approx(penalty["mae"] - table.loc["plain", "mae"], abs=1e-6)
    assert penalty["low"] < penalty["difference"] < penalty["high"] and penalty["detectable"] > 0
    mass = variants["penalty"]["attention"]["temporal.0"]
    assert mass["diagonal_mass"]["mean"] < mass["uniform_diagonal_mass"]["mean"] == pytest.approx(1 / 7)
    assert len(list(out.glob("runs/penalty/*/seed-1"))) == 1  # only the winner gets the other seeds


def test_the_attentions_effects_and_the_curves_are_those_of_the_runs(finished):
    out, _ = finished
    plain, text = read(out / "summary.json")["variants"]["plain"], (out / "report.md").read_text()
    runs = [RunFolder(out / run) for run in plain["runs"]]
    found, layers = plain["attention"]["temporal.0"], [run.probe.layers[0] for run in runs]
    for edit in "uniform", "self":
        effects = [layer.effect[edit] for layer in layers]
        assert found["effect"][edit]["values"] == effects and len(set(effects)) == 2
        assert f"{statistics.mean(effects):+.1%}" in text
    assert plain["effect"]["uniform"]["values"] == [run.probe.effect["uniform"] for run in runs]
    assert found["sink_rate"]["values"] == [layer.sink_rate.mean() for layer in layers]
    assert plain["curves"] == [[pytest.approx(run.metrics["val"]["model"]["overall"]["mae"])] for run in runs]
    assert "Validation error during training" in (out / "report.html").read_text()


@pytest.mark.parametrize(("winner", "loser"), [(0.5, 8), (8, 0.5)])
def test_validation_picks_the_winner_whatever_the_test_says(command, again, tmp_path, winner, loser):
    for strength, val, test in (winner, 1, 9), (loser, 2, 0.1):
        metrics = read(path := tmp_path / "out" / GRID.format(strength))
        metrics["val"]["model"]["overall"]["mae"], metrics["test"]["model"]["overall"]["mae"] = val, test
        path.write_text(json.dumps(metrics))
    command(*again(seeds=[0]))
    penalty = read(tmp_path / "out/summary.json")["variants"]["penalty"]
    assert (penalty["config"]["model.strength"], penalty["test"]["overall"]["mae"]["mean"]) == (winner, 9)


def test_a_grid_point_that_lacks_a_seed_cannot_win(again, tmp_path):
    for strength, seed, val in (0.5, 0, 1), (0.5, 1, None), (8, 0, 2), (8, 1, 2):
        run = tmp_path / f"out/runs/penalty/model.strength={strength}/seed-{seed}"
        shutil.copytree(tmp_path / "out/runs/plain/seed-0", run, dirs_exist_ok=True)
        metrics = read(run / "metrics.json")
        metrics["val"]["model"]["overall"]["mae"] = val
        (run / "metrics.json").write_text(json.dumps(metrics) if val else "{")
    progress = StudyProgress(read_design(again(grid_seeds=[0, 1])[1], tmp_path / "out"))
    assert progress.winner(progress.design.variants[1]).point == {"model.strength": 8}


def test_only_what_is_missing_is_trained_and_ends_the_same(command, again, finished, tmp_path):
    (tmp_path / "out/runs/plain/seed-1/metrics.json").unlink()
    progress = command(*again()).stderr
    assert "Runs to train: 1," in progress and progress.count("validation MAE") == 1
    before, after = (
        read(out / "summary.json")["variants"]["plain"] for out in (finished[0], tmp_path / "out")
    )
    assert after["test"] == before["test"]


def test_comparisons_stay_within_a_protocol_and_are_corrected_for_their_number(command, again, tmp_path):
    def interval(**variants):
        output = command(*again(seeds=[0], variants=FILE["variants"] | variants)).stdout
        summary = read(tmp_path / "out/summary.json")
        found = summary["variants"]["penalty"]["difference"]
        return found["high"] - found["low"], summary, output

    alone, *_ = interval()
    among, summary, output = interval(mask={"diagonal": "mask"}, long={"window": 9})
    assert among > alone and summary["comparisons"] == 2
    assert [group["variants"] for group in summary["groups"]] == [["plain", "penalty", "mask"], ["long"]]
    assert summary["variants"]["long"]["difference"] is None and "long is not compared" in output


def test_models_with_different_options_share_a_study(command, again):
    text = command(*again(seeds=[0], variants={"plain": {}, "stid": {"model": "stid"}})).stdout
    plain, stid = text.partition("What differs")[2].splitlines()[2:4]
    assert "model.width=16" in plain and "model.name=stid" in stid and "protocol" not in plain + stid


def test_a_new_metric_is_shown_for_the_runs_that_have_it(command, again, tmp_path, monkeypatch):
    monkeypatch.setitem(METRICS, "bias", Metric(lambda error, target: error))
    text = command(*again(seeds=[0], variants={"plain": {}, "new": {}})).stdout
    old, new = read(tmp_path / "out/summary.json")["variants"].values()
    bias = RunFolder(tmp_path / "out" / new["runs"][0]).metrics["test"]["model"]["overall"]["bias"]
    assert old["test"]["overall"]["bias"] is None and new["test"]["overall"]["bias"]["mean"] == bias
    assert list(pd.read_csv(tmp_path / "out/report.csv")["bias"]) == pytest.approx(
        [math.nan, bias], nan_ok=True
    )
    header, plain = text.partition("Test errors")[2].splitlines()[2:4]
    assert header.endswith("BIAS") and plain.endswith("n/a")


def test_runs_of_other_settings_or_data_are_never_mixed_in(command, again, roads, tmp_path):
    assert "train.epochs was 1 and is now 2" in command.refused(*again(config=FILE["config"] | {"epochs": 2}))
    (roads.frame + 1).to_csv(tmp_path / "other.csv")
    assert "the readings differ" in command.refused(*again(data=str(tmp_path / "other.csv")))


def test_runs_with_a_former_default_are_kept_with_a_note(command, again, tmp_path):
    assert "defaults" not in command(*again()).stderr
    for config in tmp_path.glob("out/runs/**/config.yaml"):
        config.write_text(config.read_text().replace("clip: 1.0", "clip: 3.0"))
    notes = command(*again()).stderr
    assert "begun with: train.clip=3.0." in notes and "Runs to train: 0," in notes
    assert read(tmp_path / "out/summary.json")["variants"]["plain"]["config"]["train.clip"] == 3
    assert "defaults" not in command(*again(config=FILE["config"] | {"train.clip": 3})).stderr
    assert "train.clip was 3.0 and is now 1.0" in command.refused(
        *again(config=FILE["config"] | {"train.clip": 1})
    )

    variants = {"plain": {}, "mask": {"diagonal": "mask"}, "today": {"train.clip": 1}}
    command(*again(seeds=[2], grid_seeds=[0], variants=variants))
    clips = [RunFolder(tmp_path / f"out/runs/{name}/seed-2").config.train.clip for name in variants]
    assert clips == [3, 3, 1]


@pytest.mark.parametrize("name", ["report.tex", "report.csv", "summary.json"])
def test_a_file_of_the_users_is_not_replaced_by_the_results(name, command, again, tmp_path):
    (tmp_path / name).write_text('{"mine": 1}')
    assert f"{name}: the study would replace it" in command.refused(*again(), "--out", tmp_path)
    assert (tmp_path / name).read_text() == '{"mine": 1}'


def test_a_damaged_run_fails_alone(again, tmp_path):
    (tmp_path / "out/runs/plain/seed-1/metrics.json").write_text("{")
    assert CliRunner().invoke(cli, list(map(str, again()))).exit_code == 1
    summary = read(tmp_path / "out/summary.json")
    assert "damaged" in summary["failed"]["plain, seed 1"]
    found = summary["variants"]["penalty"]["difference"]
    assert (found["seeds"], found["reference_seeds"]) == (2, 1)


def test_bad_data_and_a_taken_folder_get_one_message(command, again, tmp_path):
    assert "absent.csv" in command.refused(*again(data="absent.csv"))
    assert "--workers" in command.refused(*again(), "--workers", 0)
    assert "a single run" in command.refused(*again(), "--out", tmp_path / "out/runs/plain/seed-0")
    assert "cannot write" in command.refused(*again(), "--out", tmp_path / "study.yaml")
    with RunFolder(tmp_path / "out").locked():
        assert "another process" in command.refused(*again())


def test_an_interrupted_study_says_how_to_go_on(again, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(workers.ThisProcess, "finished", interrupt)
    result = CliRunner().invoke(cli, list(map(str, again(seeds=[5]))))
    assert result.exit_code == 130 and "To go on" in result.stderr


def test_variants_are_compared_by_interval_score(finished):
    out, result = finished
    table = pd.read_csv(out / "report.csv", index_col="variant")
    variants = read(out / "summary.json")["variants"]
    for name in table.index:
        own = [RunFolder(out / run).metrics["intervals"] for run in variants[name]["runs"]]
        scores = [each["overall"]["interval_score"] for each in own]
        expected = statistics.mean(scores), statistics.stdev(scores)
        assert tuple(table.loc[name, ["interval_score", "interval_score sd"]]) == pytest.approx(expected)
        covered = [each["regimes"]["free_flow"]["coverage"] for each in own]
        assert variants[name]["intervals"]["regimes"]["free_flow"]["coverage"]["values"] == covered
    low, mean, high = (table.loc["penalty", f"interval_score {key}"] for key in ("low", "difference", "high"))
    assert low < mean < high
    assert mean == pytest.approx(table["interval_score"].diff()["penalty"], abs=1e-6)
    assert "Paired differences in overall test interval score" in result.stdout


def test_a_run_without_interval_scores_is_compared_by_error_alone(command, again, tmp_path):
    run = RunFolder(tmp_path / "out/runs/plain/seed-1")
    older = {key: run.metrics["intervals"][key] for key in ("level", "coverage", "width")}
    older["overall"] = {"coverage": 0.9, "width": 9}
    run.write_json(
        "metrics.json",
        {key: each for key, each in run.metrics.items() if key != "jams"} | {"intervals": older},
    )
    run.write_arrays(
        "details.safetensors", {key: each for key, each in run.details.items() if "score" not in key}
    )
    command(*again())
    plain, penalty = read(tmp_path / "out/summary.json")["variants"].values()
    assert (
        plain["intervals"]["overall"]["interval_score"]
        is plain["jams"]
        is penalty["interval_difference"]
        is None
    )
    assert penalty["difference"]["seeds"] == 2


def test_targets_are_compared_each_on_its_own_and_known_inputs_resume(command, again, roads, tmp_path):
    speeds = roads.frame.iloc[:, :2].rename_axis(columns="sensor").stack().rename("speed").reset_index()
    speeds.assign(flow=900 - 10 * speeds["speed"]).to_csv(data := tmp_path / "two.csv", index=False)
    pd.DataFrame({"rain": roads.frame.index.hour % 5}, roads.frame.index).to_csv(
        known := tmp_path / "rain.csv"
    )
    config = FILE["config"] | {"value_column": ["flow", "speed"], "unit": "cars+mph", "probe": False}
    variants = {
        "plain": {},
        "rain": {"known": str(known), "value_column": ["speed", "flow"], "unit": "mph+cars"},
    }
    arguments = *again(data=str(data), config=config, variants=variants, seeds=[0]), "--out", tmp_path / "two"
    command(*arguments)
    result = command(*arguments)
    assert "Runs to train: 0," in result.stderr and "Test errors, in mph (speed)" in result.stdout
    table = pd.read_csv(tmp_path / "two/report.csv", index_col=["variant", "target"])
    for target in "flow", "speed":
        plain, rain = (
            RunFolder(tmp_path / f"two/runs/{name}/seed-0").metrics["targets"][target]["test"]["model"][
                "overall"
            ]
            for name in variants
        )
        assert table.loc[("rain", target), "difference"] == pytest.approx(
            rain["mae"] - plain["mae"], abs=1e-4
        )
    assert tuple(table.loc[("rain", "flow"), ["unit", "also reads"]]) == ("cars", "speed; rain (known ahead)")
