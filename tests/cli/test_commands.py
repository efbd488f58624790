import errno
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

import stforecast
from stforecast.cli import cli
from stforecast.data.simulate import simulate

pytestmark = pytest.mark.slow


def program(*arguments, **environment):
    command = [sys.executable, "-X", "importtime", "-m", "stforecast", *map(str, arguments)]
    encoding = environment.get("PYTHONIOENCODING", "utf-8")
    result = subprocess.run(
        command, capture_output=True, encoding=encoding, check=True, env=os.environ | environment
    )
    lines = result.stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines if line.startswith("import time:")}
    return result.stdout, [line for line in lines if not line.startswith("import time:")], imported


def test_help_and_inspect_import_nothing_heavy(roads):
    text, _, imported = program("--help")
    assert "Examples:" in text and not imported & {"torch", "pandas", "numpy"}
    text, _, imported = program("inspect", roads.csv, "--graph", roads.edges, "--json")
    expected = {"steps": 1152, "sensors": 11, "freq_seconds": 300, "edges": 10}
    assert expected.items() <= json.loads(text).items() and "torch" not in imported
    text, _, imported = program("health", roads.csv, "--json")
    assert json.loads(text)[0]["fault"] == "silent" and "torch" not in imported


def test_version_completion_and_examples(command):
    assert command("--version").stdout == f"stforecast {stforecast.__version__}\n"
    words = {"COMP_WORDS": "stforecast train x --attention cl", "COMP_CWORD": "4"}
    assert program(_STFORECAST_COMPLETE="bash_complete", **words)[0].split() == [
        "plain,clock",
        "plain,clock-causal",
    ]
    for name in cli.commands:
        assert f"  stforecast {name} " in command(name, "--help").stdout.partition("Example")[2]


def test_train_prints_results_alone_and_works_without_a_compiler(roads, command, tmp_path):
    arguments = "train", roads.csv, "--graph", roads.edges, "--out", tmp_path / "run", *command.quick
    no_compiler = {"CXX": "absent-compiler", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    text, messages, _ = program(*arguments, "--set", "train.compile=true", **no_compiler)
    scores = json.loads((tmp_path / "run/metrics.json").read_text())["test"]
    for name in scores:
        assert any(name in line and f"{scores[name]['rmse'][2]:.3f}" in line for line in text.splitlines())
    assert "step 3 (15 min)" in text and "off-diagonal sensitivity" in text
    assert {line.split()[0] for line in messages} == {"Note:", "epoch"}
    assert any("uncompiled" in line for line in messages)


def test_runs_land_in_a_new_folder_by_default(roads, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for extra in [], [], ["--resume"]:
        command("train", roads.csv, *command.quick, *extra)
    assert sorted(run.name for run in (tmp_path / "runs").iterdir()) == ["speeds", "speeds-2"]


def test_bad_data_gets_one_message_and_leaves_no_run(roads, command, tmp_path):
    (tmp_path / "empty.csv").touch()
    roads.frame.head(30).to_csv(tmp_path / "short.csv")
    (tmp_path / "elsewhere.csv").write_text("from,to,weight\nx,y,1\ny,z,1\n")
    for arguments, expected in [
        ([tmp_path / "absent.csv"], "absent.csv: no such file"),
        ([tmp_path / "empty.csv"], "empty.csv"),
        ([tmp_path / "short.csv"], "It has 30 rows, and a window of 12 with a horizon of 12 needs 63"),
        ([roads.csv, "--graph", tmp_path / "elsewhere.csv"], "elsewhere.csv"),
        ([roads.csv, "--epochs", "0"], "train.epochs"),
        ([roads.csv, "--set", "model.widht=3"], "Did you mean 'model.width'"),
        ([roads.csv, "--set", "epochs"], "KEY=VALUE"),
        ([roads.csv, "--set", "resume=1"], "unknown key 'resume'"),
        ([roads.csv, "--set", "train.device=cuda", "--set", "train.devices=64"], "GPUs"),
        ([roads.csv, "--config", tmp_path / "absent.yaml"], "absent.yaml"),
    ]:
        assert expected in command.refused("train", *arguments, "--out", tmp_path / "run")
        assert not (tmp_path / "run").exists()
    assert "cannot write" in command.refused("train", roads.csv, "--out", tmp_path / "empty.csv/run")


@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet", "xlsx", "json"])
def test_predict_writes_each_format(trained, roads, command, tmp_path, ending):
    command("predict", trained.path, roads.csv, "--out", out := tmp_path / f"new/forecast.{ending}")
    readers = {"csv": pd.read_csv, "tsv": pd.read_table, "parquet": pd.read_parquet, "xlsx": pd.read_excel}
    written, expected = readers.get(ending, pd.read_json)(out), trained.predict(roads.csv)
    written["timestamp"] = pd.to_datetime(written["timestamp"])
    pd.testing.assert_frame_equal(written, expected, check_dtype=False)


def test_an_id_stays_text_in_a_spreadsheet(train_quickly, roads, command, tmp_path):
    roads.frame.iloc[:, :3].set_axis(["=1+1", "007", "-5"], axis=1).to_csv(data := tmp_path / "odd.csv")
    run = train_quickly(data)
    for name in "out.csv", "out.xlsx":
        command("predict", run.path, data, "--out", tmp_path / name)
    assert pd.read_csv(tmp_path / "out.csv", dtype=str)["sensor"][:3].tolist() == ["'=1+1", "007", "-5"]
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["B"][1:4]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=1+1", "s"), ("007", "s"), ("-5", "s")]


def test_a_bad_output_is_refused(trained, roads, command, tmp_path):
    for out, expected in (
        (tmp_path / "a.doc", ".csv"),
        (roads.csv, "replace"),
        (roads.csv / "a.csv", "cannot write"),
    ):
        assert expected in command.refused("predict", trained.path, roads.csv, "--out", out)
    assert ".onnx" in command.refused("export", trained.path, "--out", tmp_path / "a.csv")


def test_no_command_writes_over_data_or_a_run(train_quickly, trained, roads, command, tmp_path):
    (days := tmp_path / "days").mkdir()
    roads.frame[:600].to_csv(days / "a.csv")
    roads.frame[600:].to_csv(days / "b.csv")
    data, graph = shutil.copy(roads.csv, tmp_path), shutil.copy(roads.edges, tmp_path)
    run = train_quickly(data, tmp_path / "run", graph=graph).path
    (tmp_path / "link.csv").symlink_to(data)
    (tmp_path / "link.onnx").symlink_to(run / "weights.safetensors")
    np.savez(tmp_path / "saved.npz", prediction=np.ones((3, 2, 1)), target=np.ones((3, 2, 1)))
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.*") if file.is_file()}
    for *arguments, out in [
        ("predict", run, days, "--out", days / "b.csv"),
        ("predict", run, days, "--out", data),
        ("predict", run, days, "--out", tmp_path / "link.csv"),
        ("predict", run, days, "--out", graph),
        ("predict", run, days, "--out", run / "metrics.json"),
        ("predict", trained.path, days, "--out", run / "../run/run.json"),
        ("report", trained.path, run, "--out", data),
        ("export", run, "--out", tmp_path / "link.onnx"),
    ]:
        assert f"{out}: writing it would replace" in command.refused(*arguments, out)
    assert before == {file: file.read_bytes() for file in tmp_path.rglob("*.*") if file.is_file()}
    for _ in range(2):
        command("predict", run, days, "--out", run / "forecast.csv")


def test_an_output_that_is_open_elsewhere_gets_the_true_cause(trained, roads, command, tmp_path, monkeypatch):
    def replace(*_):
        raise PermissionError(errno.EACCES, "Access is denied")  # as Windows answers

    monkeypatch.setattr(os, "replace", replace)
    message = command.refused("predict", trained.path, roads.csv, "--out", tmp_path / "a.csv")
    assert "Close it if another program has it open" in message and not any(tmp_path.iterdir())


def test_a_name_that_the_outputs_encoding_lacks_is_printed(roads, tmp_path):
    roads.frame.assign(Łódź=np.nan).to_csv(tmp_path / "speeds.csv")
    text, _, _ = program("inspect", tmp_path / "speeds.csv", PYTHONIOENCODING="cp1252")
    assert "\\u0141ód\\u017a" in text


def test_evaluate_and_probe_repeat_what_train_found(trained, roads, command):
    assert "90% intervals cover" in command("evaluate", trained.path).stdout
    assert (
        json.loads(command("evaluate", trained.path, roads.csv, "--json").stdout)["test"]
        == trained.metrics["test"]
    )
    stored = json.loads((trained.path / "probe.json").read_text())["layers"][0]
    (layer,) = json.loads(command("probe", trained.path, "--json").stdout)["layers"]
    np.testing.assert_allclose(layer["sensitivity"], stored["sensitivity"], rtol=1e-5)
    assert stored["verdict"] in command("probe", trained.path).stdout


@pytest.mark.parametrize(
    "name", ["run.json", "config.yaml", "metrics.json", "weights.safetensors", "tables.safetensors"]
)
@pytest.mark.parametrize("damage", ["gone", "empty", "half", "a list"])
def test_a_damaged_run_is_named(trained, command, tmp_path, name, damage):
    file = shutil.copytree(trained.path, tmp_path / "run") / name
    content = file.read_bytes()
    file.unlink()
    if damage != "gone":
        file.write_bytes({"empty": b"", "half": content[: len(content) // 2], "a list": b"[1]"}[damage])
    assert name in command.refused("evaluate", file.parent)


def test_a_newer_format_is_refused(trained, command, tmp_path):
    record = shutil.copytree(trained.path, tmp_path / "run") / "run.json"
    record.write_text(json.dumps({"format": 4, "new": "key"}))
    assert "format 4, and this stforecast reads up to 3. Upgrade" in command.refused(
        "evaluate", record.parent
    )
    assert "no such folder" in command.refused("probe", tmp_path / "absent")
    assert "not a run folder" in command.refused("export", tmp_path, "--out", tmp_path / "a.onnx")


def test_the_demo_says_that_it_is_simulated(command, monkeypatch, tmp_path):
    series, graph = simulate(4, 1)
    short = replace(series, values=series.values[:80], index=series.index[:80])
    monkeypatch.setattr("stforecast.data.simulate.simulate", lambda: (short, graph))
    assert "simulated data, not real traffic" in command("demo", "--out", tmp_path / "demo").stdout
    page = (tmp_path / "demo/report.html").read_text()
    assert "Simulated data, not real traffic" in page and "<span>demo</span></pre>" in page
    assert "Test errors, in mph" in page and "data&#39;s units" not in page
