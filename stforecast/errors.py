"""How the package tells users about their input."""

import warnings


class InputError(ValueError):
    """A mistake the user can mend. The message names the file, the cause and the remedy."""


class NoReadings(InputError):
    """A part of a split has no observed reading."""


class InputWarning(UserWarning):
    """The input was usable, but not as given. The message says what was done about it."""


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)


class Terminated(SystemExit):
    """SIGTERM arrived. Unless it is caught, the process ends with the status that a shell expects."""

    def __init__(self) -> None:
        super().__init__(128 + 15)
