"""Custom models from several repositories in one process, and what is said when one fails."""

import sys

import pytest

from stforecast import InputError
from stforecast.models.custom.code import code_of
from stforecast.models.factories import blaming, find_factory

NET = "from zoo_layers.parts import WIDTH\n\n\ndef build():\n    return WIDTH\n"


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.chdir(tmp_path)

    def write(name, width, packages=False):
        files = {"zoo_models/net.py": NET, "net.py": NET, "zoo_layers/parts.py": f"WIDTH = {width}\n"}
        if packages:
            files |= {"zoo_models/__init__.py": "", "zoo_layers/__init__.py": ""}
        for file, text in files.items():
            (tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / file).write_text(text)

    yield write
    for module in [name for name in sys.modules if name.startswith("zoo_")]:
        del sys.modules[module]


@pytest.mark.parametrize("packages", [(False, False), (True, False), (False, True), (True, True)])
@pytest.mark.parametrize("model", ["net.py:build", "zoo_models.net:build"])
def test_each_model_is_built_from_its_own_repositorys_modules(repository, model, packages):
    repository("first", 1, packages[0])
    repository("second", 2, packages[1])
    factories = [find_factory(f"{name}/{model}") for name in ("first", "second", "first", "first", "second")]
    assert [build() for build in factories] == [1, 2, 1, 1, 2]
    assert code_of(f"first/{model}") != code_of(f"second/{model}")


def test_a_file_that_imports_from_its_repositorys_root_is_told_how_to_name_it(repository):
    repository("first", 1)
    with pytest.raises(InputError, match=r"'zoo_layers', at line 1 of net\.py .* FOLDER/models\.Net:Model"):
        find_factory("first/zoo_models/net.py:build")
    with pytest.raises(InputError, match="frist: no such folder"):
        find_factory("frist/zoo_models.net:build")


def test_an_error_without_words_is_known_by_its_line():
    with pytest.raises(InputError) as caught, blaming("net", "the model", "Mend."):
        raise KeyError
    line = caught.value.__cause__.__traceback__.tb_next.tb_lineno
    assert str(caught.value) == (
        f"net: the model raised KeyError, at line {line} of test_model_folders.py (`raise KeyError`). Mend."
    )
