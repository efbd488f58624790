"""What a run records of a custom model's code. Light, because `health` reads runs without torch."""

from stforecast.settings import Settings


class ModelCode(Settings):
    """Digests and short texts alone, so nothing in it can be run."""

    definitions: dict[str, str]  # the digest of each, under a label such as `Net in model.py`
    values: dict[str, str]  # a partial's arguments, and the variables of a closure or a script
