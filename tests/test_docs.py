import importlib
import re
import runpy
import shlex
from pathlib import Path

import pytest

import stforecast
from stforecast.studies.design import read_design

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("*/README.md"), *ROOT.glob("docs/**/*.md")]


def test_the_public_names_are_those_listed():
    listed = set(re.findall(r"^\| `(stforecast[\w.]+)`", (ROOT / "docs/reference/python.md").read_text(), re.MULTILINE))
    offered = {"stforecast.diagnosis.callback.ProbeCallback"}
    for package in "stforecast", "stforecast.nn", "stforecast.diagnosis":
        offered |= {f"{package}.{name}" for name in importlib.import_module(package).__all__}
    assert listed == offered - {"stforecast.nn"}
    for name in listed:
        module, _, attribute = name.rpartition(".")
        assert callable(getattr(importlib.import_module(module), attribute))
    members = {name for name in dir(stforecast.Run) if not name.startswith("_")}
    assert members == {
        "path",
        "metrics",
        "scores",
        "sensors",
        "model",
        "predict",
        "evaluate",
        "update",
        "export",
        "probe",
    }


def test_the_reference_is_that_of_todays_program():
    made = runpy.run_path(str(ROOT / "docs/make_reference.py"))
    assert made["PAGE"].read_text() == made["reference"](), "run python docs/make_reference.py"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.parent.name[0] != "."], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("study", sorted(ROOT.glob("configs/studies/*.yaml")), ids=lambda path: path.name)
def test_every_study_has_variants_of_its_own(study, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    named = re.findall(r"--model (\S+:\w+)", (ROOT / "docs/results/findings.md").read_text())
    variants = read_design(study, tmp_path, tuple(named)).variants
    configs = [candidate.config for variant in variants for candidate in variant.candidates]
    assert len(set(configs)) == len(configs) > 1


def wording(text):
    """Spacing apart, and the model's own figures, which vary with the processor."""
    lines = [" ".join(line.split()) for line in text.splitlines()]
    exact = re.compile("last_value|historical_average|Span|Steps|Sensors|Graph|Errors on|Wrote")
    return "\n".join(line if exact.search(line) else re.sub(r"\d+(\.\d+)?", "N", line) for line in lines)


@pytest.mark.slow
def test_the_tutorials_commands_print_what_it_shows(command, tmp_path, monkeypatch):
    page = (ROOT / "docs/tutorial.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    steps = re.findall(r"^\$ (.*?)\n(.*?)(?=^\$ |^```)", page, re.DOTALL | re.MULTILINE)
    assert len(steps) == page.count("\n$ ") > 0
    for line, shown in steps:
        program, *arguments = shlex.split(line)
        if program == "grep":
            printed = "".join(re.findall(f".*{arguments[0]}.*\n", Path(arguments[1]).read_text()))
        else:
            printed = command(*arguments).stdout
        pattern = ".*".join(re.escape(part.strip()) for part in wording(shown).split("..."))
        assert re.fullmatch(pattern, wording(printed).strip(), re.DOTALL), f"{line}\n{printed}"
    assert "Paired differences" in Path("comparison.html").read_text()
