"""Users' own models, named as MODULE:FACTORY. Only a name that the user gives now is ever imported."""

import importlib
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from scipy import sparse
from torch import Tensor, nn

from stforecast.errors import InputError
from stforecast.io.limits import check_memory
from stforecast.models.custom.import_paths import import_from
from stforecast.models.custom.source_files import is_library

Factory = Callable[..., nn.Module]
OFFERED = ("sensors", "window", "horizon", "channels", "adjacency", "targets")


@contextmanager
def blaming(name: str, doing: str, remedy: str) -> Iterator[None]:
    """Report whatever a user's code raises as a mistake in it."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raised = f"{type(error).__name__}: {cause}" if cause else type(error).__name__
        raise InputError(f"{name}: {doing} raised {raised}{_place_of(error)}. {remedy}") from error


def _place_of(error: Exception) -> str:
    """The last line of the user's own code that ran, since the command shows no traceback."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.line and not is_library(frame.filename):
            return f", at line {frame.lineno} of {Path(frame.filename).name} (`{frame.line}`)"
    return ""


def factory_name(factory: str | Factory) -> str:
    if isinstance(factory, str):
        return factory
    if isinstance(factory, partial):
        return factory_name(factory.func)
    if isinstance(factory, nn.Module) or not callable(factory):
        raise InputError(
            f"model is a {type(factory).__name__}. Pass a name, or a class or function that builds the model."
        )
    return f"{factory.__module__}:{getattr(factory, '__qualname__', type(factory).__name__)}"


def find_factory(factory: str | Factory) -> Factory:
    if not isinstance(factory, str):
        return factory
    where, _, name = factory.rpartition(":")
    if not where or not name:
        raise InputError(f"--model {factory}: expected MODULE:FACTORY, such as my_model.py:build.")
    if where.endswith(".py") and not Path(where).is_file():
        raise InputError(f"{where}: no such file. Check the path before the colon.")
    if not Path(where).parent.is_dir():
        raise InputError(f"{Path(where).parent}: no such folder. Check the path before the module's name.")
    remedy = (
        "Install what it needs. If it imports from the root of its repository, name that folder first, "
        "as in FOLDER/models.Net:Model."
    )
    with blaming(where, "importing it", remedy):
        module = _import(where)
    if not callable(found := getattr(module, name, None)):
        own = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{where}: it has no class or function '{name}'. It has: {', '.join(own[-12:])}.")
    return found


def _import(where: str) -> ModuleType:
    """As `python FILE.py` would find it or, for FOLDER/MODULE, as `python -m MODULE` would in that folder."""
    path = Path(where)
    if not where.endswith(".py"):
        import_from(path.parent.resolve())
        return importlib.import_module(path.name)
    import_from(path.resolve().parent)
    spec = spec_from_file_location(f"_stforecast_model_{path.stem}", where)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def checked_model(model: Any, name: str) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise InputError(f"{name}: it returned a {type(model).__name__}. It must return a torch.nn.Module.")
    return model


def dense_adjacency(adjacency: sparse.csr_array | None, sensors: int) -> Tensor:
    """What a factory is given. With no graph, each sensor is linked to itself alone."""
    what = f"The factory's `adjacency`, a dense matrix of {sensors:,} sensors,"
    check_memory(4 * sensors**2, what, "Leave out that argument, or use fewer sensors.")
    return (
        torch.eye(sensors) if adjacency is None else torch.from_numpy(adjacency.astype("float32").toarray())
    )
