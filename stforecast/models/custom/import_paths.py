"""Importing models from several folders into one process, though each has its own `models` or `layers`.

Python keeps one module of each name. So a study's second model would be built from the layers of its first.
"""

import sys
from contextlib import suppress
from pathlib import Path

_used: set[Path] = set()  # the folders that models have been imported from
_added: set[Path] = set()  # those of them that were not on the path before


def import_from(folder: Path) -> None:
    """From now on, a name that this folder shares with an earlier model's means this folder's module."""
    for other in _used - {folder}:
        shared = _module_names(folder) & _module_names(other)
        if shared:
            _give_way(other, shared)
            _put_first(folder)
    if str(folder) not in sys.path:
        _put_first(folder)
    _used.add(folder)


def _module_names(folder: Path) -> set[str]:
    """Published code often has no `__init__.py`, so any folder of Python files counts as a package."""
    modules = {file.stem for file in folder.glob("*.py")}
    return modules | {file.parent.name for file in folder.glob("*/*.py")}


def _give_way(folder: Path, names: set[str]) -> None:
    """Models that were built from these modules keep them."""
    if folder in _added:
        _added.remove(folder)
        with suppress(ValueError):  # the program has set its path anew
            sys.path.remove(str(folder))
    loaded = {name: module for name, module in sys.modules.copy().items() if _package(name) in names}
    files = {name: getattr(module, "__file__", None) for name, module in loaded.items()}
    stale = {_package(name) for name, file in files.items() if file and _lies_in(folder, name, file)}
    for name in loaded:
        if _package(name) in stale:
            del sys.modules[name]


def _package(module: str) -> str:
    return module.partition(".")[0]


def _lies_in(folder: Path, module: str, file: str) -> bool:
    place, path = folder / _package(module), Path(file).resolve()
    return path.is_relative_to(place) or path == place.with_suffix(".py")


def _put_first(folder: Path) -> None:
    if str(folder) in sys.path:
        sys.path.remove(str(folder))
    else:
        _added.add(folder)
    sys.path.insert(0, str(folder))
