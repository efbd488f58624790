import gc
import os
import shutil
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import settings

import stforecast
from stforecast.cli import cli
from stforecast.data.simulate import simulate

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the models are tiny, and tests run side by side
if os.environ.get("STFORECAST_TEST_DEVICE") != "cuda":  # many compare bit for bit; `make gpu` tries a GPU
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
gc.set_threshold(100_000)  # as the command does; exporting and compiling make a great many objects
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

DEFAULT_SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
SHARED = Path(os.environ.get("STFORECAST_SAMPLES") or DEFAULT_SHARED).resolve()  # some tests change folder
# Sizes differ from each other, so that swapped axes cannot go unnoticed.
QUICK = {"protocol.window": 7, "protocol.horizon": 3, "train.epochs": 2, "train.steps_per_epoch": 4}


@pytest.fixture(scope="session")
def shared():
    """The folder of real data, which is other people's and so lives outside the project."""
    if not SHARED.is_dir():
        pytest.skip("no real data: run `python -m samples all`, and set STFORECAST_SAMPLES=datasets/samples")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test touches the user's cache."""
    os.environ["STFORECAST_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def large(monkeypatch, tmp_path_factory):
    """Inside `with large(cells)`, any file counts as large, and a piece has so many cells."""
    monkeypatch.setenv("STFORECAST_CACHE", str(folder := tmp_path_factory.mktemp("cache")))

    @contextmanager
    def large(cells=150):
        with monkeypatch.context() as patch:
            for name, value in {"LARGE": 0, "PIECE_CELLS": cells, "PIECE_ROWS": cells}.items():
                patch.setattr(f"stforecast.io.limits.{name}", value)
            yield folder

    return large


@pytest.fixture(scope="module")
def chromium():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="session")
def roads(tmp_path_factory):
    """Four simulated days of 11 sensors: the table and the graph, in memory and as files."""
    series, graph = simulate(sensors=11, days=4)
    folder = tmp_path_factory.mktemp("roads")

    class Roads:
        frame = pd.DataFrame(series.values[..., 0], series.index.rename("timestamp"), series.sensors).round(2)
        adjacency = graph
        csv, edges = folder / "speeds.csv", folder / "roads.csv"

    Roads.frame.to_csv(Roads.csv)
    ends = zip(*graph.nonzero(), strict=True)
    Roads.edges.write_text(
        "from,to,weight\n" + "".join(f"{series.sensors[i]},{series.sensors[j]},1\n" for i, j in ends)
    )
    return Roads


@pytest.fixture(scope="session")
def train_quickly(roads, tmp_path_factory):
    """A few steps of the real training path. The probe and the page are slow, so a test asks for them."""

    def train(data=None, out=None, config=None, page=False, **options):
        options.setdefault("graph", roads.adjacency if data is None else None)
        with nullcontext() if page else mock.patch("stforecast.api.folders.write_report"):
            return stforecast.train(
                roads.csv if data is None else data,
                out=out or tmp_path_factory.mktemp("run"),
                config=QUICK | {"train.probe": False} | (config or {}),
                progress=False,
                **options,
            )

    return train


@pytest.fixture(scope="session")
def trained(train_quickly):
    """A finished run that tests only read."""
    return train_quickly(probe=True, page=True)


@pytest.fixture(scope="session")
def command():
    """Runs the program in this process. `refused` returns the one message of a user's mistake."""

    class Command:
        quick = tuple(part for key, value in QUICK.items() for part in ("--set", f"{key}={value}"))

        def __call__(self, *arguments):
            result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
            assert result.exit_code == 0, result.output
            return result

        def refused(self, *arguments):
            result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
            assert result.exit_code in (1, 2) and not result.stdout, result.output
            (message,) = [line for line in result.stderr.splitlines() if line.startswith("Error: ")]
            return message

    return Command()
