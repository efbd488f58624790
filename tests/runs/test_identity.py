"""Two models are never taken for one."""

import logging
import sys
from argparse import Namespace
from functools import partial
from types import SimpleNamespace

import pytest
import torch
import yaml

import stforecast
from stforecast import InputError, InputWarning
from stforecast.models.custom.code import code_of
from stforecast.models.factories import find_factory
from stforecast.reporting.seeds import edited_models, pool_seeds
from stforecast.runs.store.folder import RunFolder
from stforecast.runs.store.identity import code_changes, model_changes
from stforecast.studies import scheduler, workers

FILES = {
    "net.py": '''
from torch import nn
from net_parts import squash

GAIN = 1


class Net(nn.Module):
    """A linear map."""

    def __init__(self, window, horizon, skip=0):
        super().__init__()
        self.head, self.skip = nn.Linear(window, horizon), skip

    def forward(self, x):
        from net_parts.late import shift

        steps = squash(x[..., :1].transpose(1, 3))
        return GAIN * self.head(steps).transpose(1, 3) + self.skip * x[:, -1:, :, :1] + shift()


class Other(Net):
    pass


if __name__ == "__main__":
    print("trying")
''',
    "net_parts/__init__.py": "from .layers import squash\n",
    "net_parts/layers.py": "def squash(x):\n    return x.tanh()\n\n\ndef unused():\n    return 5\n",
    "net_parts/late.py": "def shift():\n    return 0\n",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "net_parts").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def restart():
        for module in [name for name in sys.modules if name.startswith("net_parts")]:
            del sys.modules[module]

    def edit(name, old, new):
        assert old in FILES[name]
        (tmp_path / name).write_text(FILES[name].replace(old, new))

    yield SimpleNamespace(model=f"{tmp_path / 'net.py'}:Net", edit=edit, restart=restart)
    restart()


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("net.py", "+ self.skip", "- self.skip", "Net in net.py"),
        ("net.py", "GAIN = 1", "GAIN = 2", "the top level of net.py"),
        ("net_parts/layers.py", "tanh", "relu", "squash in net_parts/layers.py"),
        ("net_parts/late.py", "0", "1", "shift in net_parts/late.py"),
        ("net.py", "A linear map.", "One map.", None),
        ("net.py", "GAIN = 1", "\n\nGAIN = (1)  # for now", None),
        ("net.py", "class Other(Net):\n    pass", "import math\nclass Other(Net):\n    x = math.e", None),
        ("net.py", "trying", "testing", None),
        ("net_parts/layers.py", "5", "6", None),
    ],
)
def test_an_edit_counts_if_the_model_reaches_it(project, file, old, new, named):
    before = code_of(project.model)
    project.edit(file, old, new)
    project.restart()
    expected = [f"the model's code has changed ({named})"] if named else []
    assert code_changes(before, code_of(project.model)) == expected


def test_a_model_is_the_same_under_another_file_name_and_after_it_has_run(project, tmp_path):
    before = code_of(project.model)
    find_factory(project.model)(7, 3)(torch.zeros(2, 7, 5, 3))
    (tmp_path / "net.py").rename(tmp_path / "renamed.py")
    assert code_changes(before, code_of(find_factory(f"{tmp_path / 'renamed.py'}:Net"))) == []
    assert code_changes(before, code_of(f"{tmp_path / 'renamed.py'}:Other"))


def test_old_code_that_python_still_holds_does_not_pass_for_the_edited_file(project):
    code_of(project.model)
    project.edit("net_parts/layers.py", "tanh", "relu")
    stale = code_of(project.model)
    project.restart()
    (change,) = code_changes(stale, code_of(project.model))
    assert "squash as it was imported" in change


def test_a_notebooks_model_is_known_by_its_cells_and_the_variables_that_it_reads():
    cell = """
from torch import nn
width, seed = 8, 0
class Block(nn.Module):
    def forward(self, x):
        return x + 1
def build(window):
    return nn.Sequential(nn.Linear(window, width), Block())
"""

    def run(text):
        exec(text, notebook := {"__name__": "__main__"})
        return code_of(notebook["build"])

    assert code_changes(run(cell), run("\n\n" + cell.replace("8, 0", "8, 1"))) == []
    assert code_changes(run(cell), run(cell.replace("8, 0", "9, 0"))) == ["width was 8 and is now 9"]
    assert code_changes(run(cell), run(cell.replace("+ 1", "+ 2"))) == [
        "the model's code has changed (Block)"
    ]


def test_of_a_scripts_arguments_only_those_that_the_model_reads_count():
    def script(**given):
        args, log = Namespace(**given), logging.getLogger("script")
        logging.getLogger(f"made meanwhile {given}")
        return code_of(lambda: log.info("building") or torch.nn.Linear(args.width, 1))

    first = script(width=8, seed=0, resume=False)
    assert code_changes(first, script(width=8, seed=1, resume=True)) == []
    assert code_changes(first, script(width=9, seed=0, resume=False)) == [
        "args was Namespace{'width': 8} and is now Namespace{'width': 9}"
    ]


def test_closures_and_arrays_are_told_apart_by_their_content():
    def closing_over(roads):
        return code_of(lambda: torch.nn.Linear(len(roads), 1))

    assert code_changes(closing_over(torch.eye(300)), closing_over(torch.eye(300))) == []
    (change,) = code_changes(closing_over(torch.eye(300)), closing_over(torch.eye(300).roll(1, 0)))
    assert change.startswith("roads was an array [300, 300]")


@pytest.mark.slow
def test_partials_with_other_arguments_are_two_models(project, train_quickly):
    net = find_factory(project.model)
    first, again, other = (
        RunFolder(train_quickly(model=partial(net, skip=skip), seed=seed, epochs=1).path)
        for seed, skip in enumerate([0, 0, 1])
    )
    assert model_changes(first, again) == []
    assert model_changes(first, other) == ["skip was 0 and is now 1"]
    assert list(pool_seeds({"a": first, "b": again, "c": other})) == ["a +1", "c"]
    assert edited_models(pool_seeds({"a": first, "b": again, "c": other})) == [
        "c has the settings of a +1, but is another model: skip was 0 and is now 1."
    ]
    with pytest.warns(InputWarning, match="skip was 1 and is now 0"):
        stforecast.load(other.path, partial(net, skip=0))


@pytest.mark.slow
def test_edited_code_is_not_pooled_resumed_or_loaded_in_silence(
    project, roads, command, tmp_path, monkeypatch
):
    monkeypatch.setattr(scheduler, "Workers", lambda setup: workers.ThisProcess())
    config = {"model": project.model, "epochs": 1, "train.steps_per_epoch": 2, "probe": False}

    def study(seeds):
        file = {"data": str(roads.csv), "config": config, "seeds": seeds, "variants": {"net": {}}}
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(file))
        return "study", tmp_path / "study.yaml", "--out", tmp_path / "out", "--model", project.model

    command(*study([0]))
    (run,) = (tmp_path / "out").rglob("seed-0")
    stforecast.load(run, project.model)
    project.edit("net.py", "GAIN * ", "-GAIN * ")
    refusal = command.refused(*study([0, 1]))
    assert "code has changed (Net in net.py)" in refusal and f"delete {run.parent}," in refusal
    assert not run.with_name("seed-1").exists()
    with pytest.warns(InputWarning, match=r"other code.*Net in net\.py") as warned:
        stforecast.load(run, project.model)
    assert warned[0].filename == __file__
    with pytest.raises(InputError, match="cannot resume, because the model's code has changed"):
        stforecast.train(roads.csv, out=run, config=config, resume=True)

    # As if the file had been edited while the study ran
    stforecast.train(roads.csv, out=run.with_name("seed-1"), config=config, seed=1, progress=False)
    assert "not of the same model" in command.refused(*study([0, 1]))
