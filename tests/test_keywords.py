import inspect
import runpy
from pathlib import Path

import pytest

import stforecast
from stforecast.cli import cli

# Flags that only a terminal has a use for, or that Python spells otherwise.
OF_THE_TERMINAL = {"as_json", "assignments", "models"}


def test_the_keywords_are_those_of_todays_settings():
    made = runpy.run_path(str(Path(__file__).parents[1] / "docs/make_keywords.py"))
    assert made["MODULE"].read_text() == made["keywords"](), "run python docs/make_reference.py"


@pytest.mark.parametrize(
    ("name", "not_in_python"),
    [
        *((name, set()) for name in ("train", "pretrain", "backtest", "study", "report", "score")),
        *((name, {"out"}) for name in ("forecast", "health")),
        *((name, {"model"}) for name in ("evaluate", "update", "export")),  # which `load` takes
        ("predict", {"model", "out"}),
    ],
)
def test_each_flag_is_a_keyword_that_a_notebook_can_see(name, not_in_python):
    function = getattr(stforecast.Run, name, None) or getattr(stforecast, name)
    flags = {each.name for each in cli.commands[name].params if each.param_type_name == "option"}
    assert flags - {*inspect.signature(function).parameters} - OF_THE_TERMINAL == not_in_python
