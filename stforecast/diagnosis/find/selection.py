"""The `layers` argument: module names and globs that override which attention is probed."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from torch import nn

from stforecast.diagnosis.trace.recording import Softmax
from stforecast.errors import InputError

_NUMBER = re.compile(r"#\d+$")  # picks one of the softmaxes that share a name


def matches(name: str, pattern: str) -> bool:
    pattern = _NUMBER.sub("", pattern)
    return name == pattern or fnmatchcase(name, pattern)


def checked_patterns(model: nn.Module, layers: Sequence[str] | None) -> list[str]:
    if layers is None:
        return []
    patterns = [layers] if isinstance(layers, str) else list(layers)
    if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
        raise InputError("layers must list module names or globs, such as ['encoder.layers.*'], or be None.")
    # A module held under two names is traced under its first, and the model itself is shown by its class.
    first = {id(module): name for name, module in model.named_modules()}
    names = list(first.values())
    aliases = {name: first[id(module)] for name, module in model.named_modules(remove_duplicate=False)}
    aliases.setdefault(type(model).__name__, "")
    for name, module in model.named_modules():
        # A list of modules is never called, and an nn.Softmax counts as part of its parent.
        if isinstance(module, nn.ModuleList | nn.ModuleDict) and len(module):
            aliases[name] = f"{name}.*"
        elif isinstance(module, nn.Softmax):
            aliases[name] = name.rpartition(".")[0]
    modules = [_NUMBER.sub("", pattern) for pattern in patterns]
    patterns = [aliases.get(m, m) + p.removeprefix(m) for m, p in zip(modules, patterns, strict=True)]
    for pattern in patterns:
        if not any(matches(name, pattern) for name in names):
            nearest = get_close_matches(pattern, names[1:], n=5, cutoff=0)
            raise InputError(
                f"layers names {pattern!r}, which matches no module of {type(model).__name__}. "
                f"The nearest names are: {', '.join(nearest) or 'none, as it has no submodules'}."
            )
    return patterns


def select(
    patterns: list[str], softmaxes: list[Softmax], maps: set[int], reasons: dict[int, str], numbers: list[int]
) -> dict[int, str]:
    """The reasons to skip under `layers`. A named module gives its temporal attention, or else all."""
    chosen: set[int] = set()
    for pattern in patterns:
        held: dict[str, set[int]] = {}
        wanted = _NUMBER.search(pattern)
        for softmax in softmaxes:
            if wanted and wanted[0] != f"#{numbers[softmax.index]}":
                continue
            if call := next((call for call in softmax.calls if matches(call.module, pattern)), None):
                held.setdefault(call.module, set()).add(softmax.index)
        if not any(indices & maps for indices in held.values()):
            cause = next(
                (reasons[min(indices)] for indices in held.values()), "no such softmax ran inside it"
            )
            raise InputError(
                f"layers names {pattern!r}, which holds no attention map: {cause}. "
                "Name a module that is called and holds one, or leave layers out."
            )
        for indices in held.values():
            chosen |= (indices - set(reasons)) or (indices & maps)
    unchosen = set(range(len(softmaxes))) - chosen
    return {index: reasons.get(index, "layers does not name it") for index in unchosen}
