import dataclasses
import importlib
import inspect
import re
import runpy
import shlex
import warnings
from pathlib import Path
from pkgutil import resolve_name

import click
import pytest

import stforecast
from stforecast.cli import cli
from stforecast.studies.design import read_design

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("[!.]*/README.md"), *ROOT.glob("docs/**/*.md")])
PYTHON_PAGE = (ROOT / "docs/reference/python.md").read_text()
PUBLIC = set(re.findall(r"^::: (.*)", PYTHON_PAGE, re.MULTILINE)) - {"stforecast.keywords"}
MEMBERS = {
    name: members.split(", ")
    for name, members in re.findall(r"^::: (.*)\n(?: .*\n)*? +members: \[(.*)\]", PYTHON_PAGE, re.MULTILINE)
}


def from_root(path):
    return path.relative_to(ROOT).as_posix()


def test_the_public_names_are_those_listed():
    offered = {"stforecast.diagnosis.callback.ProbeCallback"}
    for package in "stforecast", "stforecast.nn", "stforecast.diagnosis":
        offered |= {f"{package}.{name}" for name in importlib.import_module(package).__all__}
    assert offered - {"stforecast.nn"} == PUBLIC
    for name in "stforecast.Run", "stforecast.Study":
        assert set(MEMBERS[name]) == {each for each in dir(resolve_name(name)) if not each.startswith("_")}


@pytest.mark.parametrize(
    "name", sorted([*PUBLIC, *(f"{name}.{member}" for name in MEMBERS for member in MEMBERS[name])])
)
def test_every_public_argument_is_documented(name):
    public = resolve_name(name)
    docstring = inspect.getdoc(public)
    assert docstring
    only_returned = dataclasses.is_dataclass(public) or public is stforecast.Study
    if only_returned or isinstance(public, property) or name.startswith("stforecast.Input"):
        return
    # Those of `**options` are described in keywords.py, from the settings.
    parameters = inspect.signature(public).parameters.values()
    own = [each.name for each in parameters if each.default is not ... and not re.match("_|self$", each.name)]
    assert re.findall(r"^    (\w+): ", docstring.partition("Args:")[2], re.MULTILINE) == own


def test_every_field_of_a_layer_is_documented():
    page = (ROOT / "docs/reference/probe.md").read_text()
    fields = [field.name for field in dataclasses.fields(stforecast.diagnosis.Layer)]
    stems = {re.sub("^uniform_|_interval$", "", name) for name in fields}
    assert not [stem for stem in stems if f"`{stem}`" not in page]


def test_the_reference_is_that_of_todays_program():
    made = runpy.run_path(str(ROOT / "docs/make_reference.py"))
    assert made["PAGE"].read_text() == made["reference"](), "run python docs/make_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=from_root)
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


@pytest.mark.parametrize("page", PAGES, ids=from_root)
def test_each_command_that_is_shown_has_only_real_flags(page):
    examples = "".join(re.findall(r"^```.*?^```", joined(page), re.DOTALL | re.MULTILINE))
    for line in re.findall(r"^(?:\$ )?stforecast (.*)", examples, re.MULTILINE):
        name, *arguments = shlex.split(line, comments=True)
        program = cli.commands[name]
        program.make_parser(click.Context(program)).parse_args(arguments)


def test_no_page_or_config_needs_a_folder_outside_the_project():
    files = [*PAGES, *ROOT.glob("configs/**/*.yaml")]
    assert not [from_root(file) for file in files if "../shared" in file.read_text()]


def joined(page):
    """With each command on one line."""
    return page.read_text().replace("\\\n", " ")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tutorial", "guides/forecast", "guides/your-data"])
def test_a_pages_commands_print_what_it_shows(name, command, tmp_path, monkeypatch):
    page = joined(ROOT / f"docs/{name}.md")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```(python|console)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert sum(f"\n{text}".count("\n$ ") for _, text in blocks) == page.count("\n$ ") > 0
    for language, text in blocks:
        if language == "python":
            with warnings.catch_warnings(action="ignore", category=stforecast.InputWarning):
                exec(text, {})
        for line, shown in re.findall(r"^\$ (.*?)\n(.*?)(?=^\$ |\Z)", text, re.DOTALL | re.MULTILINE):
            printed = typed(line, command)
            pattern = ".*".join(re.escape(part.strip()) for part in wording(shown).split("..."))
            assert re.fullmatch(pattern, wording(printed).strip(), re.DOTALL), f"{line}\n{printed}"


def typed(line, command):
    program, *arguments = shlex.split(line)
    if program == "grep":
        return "".join(re.findall(f".*{arguments[0]}.*\n", Path(arguments[1]).read_text()))
    return command(*arguments).stdout
