"""Hashing all that a factory rests on, so that a run can tell its model from an edited one."""

import dis
import sys
from argparse import Namespace
from collections.abc import Mapping, Set
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from stforecast.models.custom.code_record import ModelCode
from stforecast.models.custom.source_files import (
    ReachedSource,
    bytecode_digest,
    digest,
    functions_of,
    has_source,
    is_library,
    nested_code,
)
from stforecast.models.factories import Factory, find_factory

LONGEST_VALUE = 60  # characters; a longer one is kept as its digest
DEEPEST_VALUE = 6  # containers within containers
READS_ALL_ATTRIBUTES = {"vars", "__dict__", "asdict"}
PLAIN = bool | int | float | complex | str | bytes | None


def code_of(factory: str | Factory) -> ModelCode:
    found, source = find_factory(factory), ReachedSource()
    everything = _ReachedObjects(source, attributes=None)
    everything.add_factory(found)
    # A script's `args` also hold its seed and its --resume, which the model never reads.
    words = source.words | everything.words
    used = _ReachedObjects(source, attributes=None if words & READS_ALL_ATTRIBUTES else words)
    used.add_factory(found)
    return ModelCode(definitions=source.digests | used.digests, values=used.values)


class _ReachedObjects:
    """Code in a module's file is read from that file.

    A script's file also holds what the script does, such as its seeds, and a notebook has none. So their code
    is taken as Python holds it, with the variables that it uses. So is a lambda or a nested function.
    """

    def __init__(self, source: ReachedSource, attributes: set[str] | None) -> None:
        """Of an object, only these `attributes` count, or else all."""
        self.source, self.attributes = source, attributes
        self.words: set[str] = set()  # the names, attributes and texts in the code that Python holds
        self.digests: dict[str, str] = {}
        self.values: dict[str, str] = {}
        self._seen: set[int] = set()

    def add_factory(self, factory: Any) -> None:
        if isinstance(factory, partial):
            for place, value in enumerate(factory.args, 1):
                self._add_value(f"argument {place}", value)
            for name, value in factory.keywords.items():
                self._add_value(name, value)
            self.add_factory(factory.func)
            return
        if isinstance(factory, type | FunctionType):
            self._add_definition(factory, even_of_a_library=True)
        self._add_value("the factory", factory)

    def _add_value(self, name: str, value: Any) -> None:
        text = self._described(value, DEEPEST_VALUE)
        text = (
            text if len(text) <= LONGEST_VALUE else f"a {type(value).__name__} with the hash {digest(text)}"
        )
        while self.values.setdefault(name, text) != text:  # two scopes may use one name
            name += "'"

    def _described(self, value: Any, depth: int) -> str:
        """The same text for an equal value in another process."""

        def within(item: Any) -> str:
            return self._described(item, depth - 1)

        if isinstance(value, PLAIN | np.generic):
            return repr(value)
        if isinstance(value, type | FunctionType):
            self._add_definition(value)
            return value.__name__
        if isinstance(value, ModuleType):
            if value.__spec__ and has_source(value.__spec__) and not is_library(str(value.__spec__.origin)):
                self.source.reach(value.__spec__, None)
            return value.__name__
        if depth == 0:
            return type(value).__name__
        if isinstance(value, torch.device):
            return "a device"
        if sparse.issparse(value):
            entries = value.tocoo()
            return within([entries.shape, entries.row, entries.col, entries.data])
        if isinstance(value, Tensor):
            dense = value.detach().cpu().to_dense()
            return within(dense.float().numpy() if dense.dtype == torch.bfloat16 else dense.numpy())
        if hasattr(value, "__array__"):
            array = np.asarray(value)
            content = within(array.tolist()) if array.dtype == object else array.tobytes()
            return f"an array {list(array.shape)} with the hash {digest(content)}"
        if isinstance(value, Mapping):
            return "{" + ", ".join(f"{within(key)}: {within(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list | tuple):
            return "[" + ", ".join(map(within, value)) + "]"
        if isinstance(value, Set):
            return "{" + ", ".join(sorted(map(within, value))) + "}"
        if isinstance(value, partial):
            return within([value.func, value.args, value.keywords])
        if isinstance(value, MethodType):
            return within([value.__func__, value.__self__])
        if isinstance(value, nn.Module):
            return within([repr(value), [type(each) for each in value.modules()], value.state_dict()])
        if _holds_settings(value):
            names = sorted(name for name in vars(value) if self.attributes is None or name in self.attributes)
            return within(type(value)) + within({name: vars(value)[name] for name in names})
        return within(type(value)) if " at 0x" in repr(value) else repr(value)

    def _add_definition(self, definition: type | FunctionType, even_of_a_library: bool = False) -> None:
        if id(definition) in self._seen:
            return
        self._seen.add(id(definition))
        module = sys.modules.get(definition.__module__)
        spec = None if definition.__module__ == "__main__" else getattr(module, "__spec__", None)
        if spec is not None:
            if not has_source(spec) or (is_library(spec.origin) and not even_of_a_library):
                return
            if definition.__qualname__.isidentifier():
                with suppress(SyntaxError):  # the file is being edited, and Python holds the last sound code
                    self.source.reach(spec, definition.__qualname__, definition)
                    return
        self._add_as_held(definition)

    def _add_as_held(self, definition: type | FunctionType) -> None:
        functions = functions_of(definition)
        parts = [(each.__name__, bytecode_digest(each.__code__)) for each in functions]
        if isinstance(definition, type):
            parts += [("base", self._described(base, 1)) for base in definition.__bases__]
            for name, value in vars(definition).items():
                if not name.startswith("_") and not functions_of(value):
                    self._add_value(f"{definition.__name__}.{name}", value)
        for function in functions:
            for code in nested_code(function.__code__):
                self.words |= {*code.co_names, *map(str, code.co_consts)}
            defaults = [function.__defaults__, function.__kwdefaults__]
            parts.append(("defaults", self._described(defaults, DEEPEST_VALUE)))
            for name, value in _variables_of(function).items():
                if isinstance(value, type | FunctionType | ModuleType):
                    parts.append((name, self._described(value, 1)))
                else:
                    self._add_value(name, value)
        label = definition.__name__
        while label in self.digests:
            label += "'"
        self.digests[label] = digest(repr(parts))


def _holds_settings(value: Any) -> bool:
    """A namespace, or an object of the user's own class. A library's, such as a logger, has other state."""
    if isinstance(value, SimpleNamespace | Namespace):
        return True
    module = type(value).__module__
    file = getattr(sys.modules.get(module), "__file__", None)
    return hasattr(value, "__dict__") and (
        module == "__main__" or (file is not None and not is_library(file))
    )


def _variables_of(function: FunctionType) -> dict[str, Any]:
    """Those of its module and of enclosing functions that it reads."""
    instructions = (each for code in nested_code(function.__code__) for each in dis.get_instructions(code))
    names = [each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    found = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            found[name] = cell.cell_contents
    return found
