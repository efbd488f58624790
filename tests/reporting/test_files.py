"""The files that a report writes, those that it leaves alone, and the command that it gives."""

import re
import shlex
import shutil
from pathlib import Path

import matplotlib
import pytest
import torch
from matplotlib.image import imread

import stforecast
from stforecast.io.writing import write_whole
from stforecast.reporting.document import Document, Figures, Section, write_document
from stforecast.reporting.figures import Figure, draw_bars, draw_line, new_axes
from stforecast.reporting.repeat import repeat_command
from stforecast.reporting.table import ReportTable
from stforecast.runs.store.folder import RunFolder

TOWN = Path(__file__).parents[1] / "format-2/town"


@pytest.mark.slow
def test_every_figure_of_the_page_gets_a_file(command, stored, tmp_path):
    command("report", stored("run").path, "--out", tmp_path / "a.html", "--figures", "pdf")
    files = list(tmp_path.glob("a-figures/*.pdf"))
    assert len(files) == (tmp_path / "a.html").read_text().count("<svg") > 8
    assert tmp_path / "a-figures/scores-mae-at-every-step.pdf" in files
    for content in map(Path.read_bytes, files):
        assert content.startswith(b"%PDF") and b"/Type3" not in content and b"/URI" not in content


@pytest.mark.slow
def test_a_study_a_backtest_and_score_save_their_figures_too(command, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(TOWN, tmp_path / "town"))
    monkeypatch.setattr("stforecast.reporting.pictures.write_figure", lambda _, out: write_whole(out, ""))
    replay = (
        "simulated-flows.csv",
        "--first",
        "2024-05-08",
        "--every",
        "4d",
        "--config",
        "small.yaml",
        "--resume",
    )
    command("backtest", *replay, "--out", "backtest", "--figures", "svg")
    command("study", "study.yaml", "--out", "study", "--figures", "svg")
    command(
        "score",
        TOWN.parents[1] / "evaluation/cross-validation.csv",
        "--out",
        "a/report.html",
        "--figures",
        "svg",
    )
    for folder in map(Path, ["backtest", "study", "a"]):
        assert (
            len([*folder.glob("report-figures/*.svg")])
            == (folder / "report.html").read_text().count("<svg")
            > 1
        )


def test_a_picture_has_its_legend_and_a_name_of_its_own(tmp_path):
    def figure():
        axes = new_axes("x", "y")
        draw_line(axes, [0, 1], [0, 1], r"_$\nope$", "#d55e00")
        draw_bars(axes, [0], [1], ["https://hint"])
        return Figure("../速度: a" + "b" * 300, axes)

    document = Document("", "", [], [Section("..", [Figures([figure(), figure()])])], ReportTable([], []))
    before = matplotlib.rcParams["pdf.fonttype"]
    write_document(document, tmp_path / "a.md", "png")
    first, _ = tmp_path.glob("a-figures/*.png")
    pixels = imread(first)
    under_the_axis = pixels[-len(pixels) // 10 :, :, :3]
    assert (abs(under_the_axis - [213 / 255, 94 / 255, 0]).max(-1) < 0.01).any() and pixels[..., 3].min() == 1
    assert matplotlib.rcParams["pdf.fonttype"] == before


def test_the_results_of_a_study_or_a_backtest_are_never_replaced(command, stored, tmp_path, monkeypatch):
    runs = stored("run").path, stored("stid").path
    for name in "study", "backtest":
        (shutil.copytree(TOWN / name, tmp_path / name) / "report.html").write_text("theirs")
    (tmp_path / "link.html").symlink_to(tmp_path / "backtest/report.html")
    monkeypatch.chdir(tmp_path / "study")
    assert "results of a study" in command.refused("report", *runs)
    assert "results of a study" in command.refused("report", *runs, "--out", "report.tex")
    assert "it is a study" in command.refused("report", ".")
    for out in "../backtest/report.html", "../link.html":
        assert "results of a backtest" in command.refused("report", *runs, "--out", out)
    predict = "predict", runs[0], runs[0].with_name("simulated.csv"), "--out"
    assert "results of a backtest" in command.refused(*predict, "../backtest/backtest.json")
    assert {page.read_text() for page in tmp_path.glob("*/report.html")} == {"theirs"}
    command("report", *runs, "--out", "mine.md")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
def test_the_command_repeats_a_run_and_its_update(command, roads, tmp_path, monkeypatch):
    def pasted(run):
        line = repeat_command(RunFolder(home / run))
        printed = command(*shlex.split(line)[1:]).stdout
        assert str(tmp_path) not in (home / run / "report.html").read_text()
        again, first = RunFolder(re.search("The run is in (.*);", printed)[1]), RunFolder(home / run)
        assert again.metrics["test"] == first.metrics["test"] and again.config == first.config
        assert again.tables["coordinates"].tolist() == first.tables["coordinates"].tolist()
        return line

    (home := tmp_path / "my work").mkdir()
    monkeypatch.chdir(home)
    readings = roads.frame.iloc[:, :3]
    readings[:800].to_csv("first.csv")
    readings.to_csv("all.csv")
    places = [f"{sensor},50.{at},8" for at, sensor in enumerate(readings)]
    Path("places.csv").write_text("\n".join(["sensor,lat,lon", *places]))
    command("train", "first.csv", "--coordinates", "places.csv", "--no-probe", "--out", "a", *command.quick)
    command(
        "update",
        home / "a",
        home / "all.csv",
        "--out",
        "b",
        "--epochs",
        1,
        "--set",
        "train.steps_per_epoch=2",
    )
    assert pasted("a") == "stforecast train first.csv --config a/config.yaml --coordinates places.csv"
    assert pasted("b").startswith("stforecast update a all.csv --out b-again ")


@pytest.mark.slow
def test_objects_in_memory_are_repeated_from_python(train_quickly, roads, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    class Linear(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x[..., 0].mT).mT[..., None]

    objects = {"data": roads.frame, "graph": roads.adjacency, "model": lambda: Linear(7, 3)}
    run = train_quickly(**objects, out="run", epochs=1)
    call = repeat_command(run.loaded.folder).replace(")", f", out='{run.path}-2', progress=False)")
    assert eval(call, {"stforecast": stforecast} | objects).metrics == run.metrics
