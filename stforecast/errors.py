"""How the package tells users about their input."""

import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


class InputError(ValueError):
    """A mistake in the input. The message names the file, the cause and the remedy."""


class FlagError(InputError):
    """A flag's value is wrong. A caller that knows the flag by another name words the message itself."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name, self.problem = name, problem

    def __str__(self) -> str:
        return f"--{self.name}: {self.problem}"


class NoReadings(InputError):
    """A part of a split has no observed reading."""


class InputWarning(UserWarning):
    """The input was usable, but not as given. The message says what was done about it."""


def warn(message: str) -> None:
    if (held := _held.get()) is None:
        warnings.warn(message, InputWarning, stacklevel=_level_of_the_caller())
    elif message not in held:
        held.append(message)


def _level_of_the_caller() -> int:
    """So that a warning names the user's line, which is the one outside our outermost call."""
    stack = traceback.walk_stack(sys._getframe(1))  # from `warn` outwards
    packages = [frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in stack]
    place = max(place for place, package in enumerate(packages) if package == "stforecast") + 1
    while packages[place : place + 1] == ["contextlib"]:  # a decorator of ours
        place += 1
    return place + 1


@contextmanager
def warnings_held() -> Iterator[list[str]]:
    """Inside, `warn` only lists its messages. Other threads warn as ever."""
    before = _held.set(held := list[str]())
    try:
        yield held
    finally:
        _held.reset(before)


class Terminated(SystemExit):
    """SIGTERM arrived. Unless it is caught, the process ends with the status that a shell expects."""

    def __init__(self) -> None:
        super().__init__(128 + 15)
