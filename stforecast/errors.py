"""How the package tells users about their input."""


class InputError(ValueError):
    """A mistake the user can mend. The message names the file, the cause and the remedy."""


class InputWarning(UserWarning):
    """The input was usable, but not as given. The message says what was done about it."""
