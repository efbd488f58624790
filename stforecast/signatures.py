"""Keywords in a function's signature, for the tools that complete from a running program."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, get_args, get_type_hints

F = TypeVar("F", bound=Callable[..., Any])


def with_keywords(function: F) -> F:
    """Spell out `**options: Unpack[...]`, which editors read in the source and notebooks do not."""
    signature = inspect.signature(function)
    *named, options = signature.parameters.values()
    (keywords,) = get_args(options.annotation)
    further = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=..., annotation=annotation)
        for name, annotation in get_type_hints(keywords).items()
        if name not in signature.parameters
    ]
    function.__signature__ = signature.replace(parameters=[*named, *further, options])  # type: ignore[attr-defined]
    return function
