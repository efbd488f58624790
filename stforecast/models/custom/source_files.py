"""The definitions that a class or function rests on, in its own file and in the local files that it imports.

Files are parsed, and never run. Comments, docstrings, layout and unused definitions do not count.
"""

import ast
import hashlib
import inspect
import site
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

LIBRARY_FOLDERS = (
    *(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[2]),  # stforecast itself
)
LOOKS_UP_BY_TEXT = {"globals", "eval", "__name__"}  # code with one of these may reach any definition
MAIN_GUARD = "__name__ == '__main__'"
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:16]


def has_source(spec: ModuleSpec | None) -> bool:
    return spec is not None and str(spec.origin).endswith(".py") and Path(str(spec.origin)).is_file()


def is_library(file: str) -> bool:
    """Installed code, which is known by its version and is not followed."""
    return any(Path(file).resolve().is_relative_to(Path(folder).resolve()) for folder in LIBRARY_FOLDERS)


class SourceFile:
    """A module's statements: those that only define a name, and those that count whatever is used of it."""

    def __init__(self, spec: ModuleSpec) -> None:
        self.spec, self.path = spec, Path(str(spec.origin))
        self.label = "/".join(self.path.parts[-2:]) if spec.parent else self.path.name
        tree = ast.parse(self.path.read_bytes(), self.path)
        compiled = compile(tree, self.path, "exec", dont_inherit=True)
        self.bytecodes = {bytecode_digest(code) for code in nested_code(compiled)}
        self.named: dict[str, list[ast.stmt]] = defaultdict(list)
        self.top_level: list[ast.stmt] = []
        for statement in _without_docstrings(tree).body:
            self._sort(statement)

    def _sort(self, statement: ast.stmt) -> None:
        if isinstance(statement, Definition):
            self.named[statement.name].append(statement)
            if statement.decorator_list:  # it may register itself somewhere
                self.top_level.append(ast.Expr(ast.Name(statement.name)))
        elif isinstance(statement, ast.Import):
            for alias in statement.names:
                self.named[alias.asname or alias.name.partition(".")[0]].append(ast.Import([alias]))
        elif isinstance(statement, ast.ImportFrom) and statement.names[0].name != "*":
            for alias in statement.names:
                alone = ast.ImportFrom(statement.module, [alias], statement.level)
                self.named[alias.asname or alias.name].append(alone)
        elif isinstance(statement, ast.If) and ast.unparse(statement.test) == MAIN_GUARD:
            self.top_level += statement.orelse
        else:
            self.top_level.append(statement)

    def imports_in(self, statements: Sequence[ast.stmt]) -> Iterator[tuple[str, str | None]]:
        """Each module, with the name that is taken from it, or None for all."""
        for node in (node for statement in statements for node in ast.walk(statement)):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield alias.name, None
                    if alias.asname is None:
                        yield alias.name.partition(".")[0], None
            elif isinstance(node, ast.ImportFrom) and (self.spec.parent or not node.level):
                module = resolve_name("." * node.level + (node.module or ""), self.spec.parent)
                for alias in node.names:
                    yield module, None if alias.name == "*" else alias.name
                    yield f"{module}.{alias.name}", None  # if it is a module itself


class ReachedSource:
    """Gathers `digests`, under labels such as `Net in model.py`."""

    def __init__(self) -> None:
        self.digests: dict[str, str] = {}
        self.words: set[str] = set()  # the names, attributes and texts in that code
        self._files: dict[str, SourceFile] = {}
        self._reached: set[tuple[Path, str]] = set()

    def reach(self, spec: ModuleSpec, name: str | None, running: Any = None) -> None:
        """Add a module's definition of `name`, or all. `running` is that definition as Python holds it."""
        file = self._opened(spec)
        for each in list(file.named) if name is None else [name]:
            self._reach_name(file, each, running)

    def _opened(self, spec: ModuleSpec) -> SourceFile:
        if str(spec.origin) in self._files:
            return self._files[str(spec.origin)]
        file = self._files[str(spec.origin)] = SourceFile(spec)
        if file.top_level:
            self._add(f"the top level of {file.label}", file, file.top_level)
        # A module's top level runs once it is imported, whether or not it is used.
        for statements in list(file.named.values()):
            imports = [each for each in statements if not isinstance(each, Definition)]
            for module, _ in file.imports_in(imports):
                self._follow(module, name="")
        return file

    def _reach_name(self, file: SourceFile, name: str, running: Any = None) -> None:
        if name not in file.named or (file.path, name) in self._reached:
            return
        self._reached.add((file.path, name))
        self._add(f"{name} in {file.label}", file, file.named[name])
        if running is None and file.spec.name in sys.modules:
            running = vars(sys.modules[file.spec.name]).get(name)
        # Python goes on with what it has imported, though the file has been edited since.
        codes = [each.__code__ for each in functions_of(running)]
        held = {bytecode_digest(code) for code in codes if code.co_filename == str(file.path)}
        if not held <= file.bytecodes:
            self.digests[f"{name} as it was imported from {file.label}"] = digest(repr(sorted(held)))

    def _add(self, label: str, file: SourceFile, statements: Sequence[ast.stmt]) -> None:
        while label in self.digests:  # two folders may hold files of one name
            label += "'"
        self.digests[label] = digest("\n".join(map(ast.unparse, statements)))
        nodes = [node for statement in statements for node in ast.walk(statement)]
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        self.words |= names | {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        self.words |= {str(node.value) for node in nodes if isinstance(node, ast.Constant)}
        for name in sorted(file.named if names & LOOKS_UP_BY_TEXT else names):
            self._reach_name(file, name)
        for module, taken in file.imports_in(statements):
            self._follow(module, taken)

    def _follow(self, module: str, name: str | None) -> None:
        spec = _find_spec(module)
        if spec is not None and has_source(spec) and not is_library(str(spec.origin)):
            with suppress(SyntaxError):  # Python cannot import it either, so it is not in use
                self.reach(spec, name)


def _find_spec(module: str) -> ModuleSpec | None:
    """Unlike `importlib.util.find_spec`, it imports no parent package."""
    if module in sys.modules:
        return getattr(sys.modules[module], "__spec__", None)
    package, _, name = module.rpartition(".")
    if not package:
        return PathFinder.find_spec(module)
    parent = _find_spec(package)
    if parent is None or not parent.submodule_search_locations:
        return None
    spec = PathFinder.find_spec(name, list(parent.submodule_search_locations))
    if spec is not None:
        spec.name = module
    return spec


def _without_docstrings(tree: ast.Module) -> ast.Module:
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | Definition) and ast.get_docstring(node) is not None:
            del node.body[0]
    return tree


def functions_of(definition: Any) -> list[FunctionType]:
    """A function itself, or a class's own methods."""
    members = vars(definition).values() if isinstance(definition, type) else [definition]
    found = []
    for member in members:
        function = member.fget if isinstance(member, property) else member
        if isinstance(function, FunctionType | staticmethod | classmethod):
            found.append(inspect.unwrap(function))  # type: ignore[arg-type]
    return [each for each in found if isinstance(each, FunctionType)]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def bytecode_digest(code: CodeType) -> str:
    """Wherever in a file the code stands. Each minor version of Python gives another."""
    parts = []
    for each in nested_code(code):
        constants = [
            sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
            for constant in each.co_consts
            if not isinstance(constant, CodeType)
        ]
        parts.append((each.co_code, each.co_names, each.co_varnames, constants))
    return digest(repr(parts))
