"""The base of every typed config. Light, because `--help` imports it."""

from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from pathlib import PurePath
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from stforecast.errors import InputError

NEAR = 0.7  # the least likeness of two names, out of 1, at which one is suggested for the other

# A file's place, which Python users give as a `Path` too
PathText = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, PurePath) else value)]


class SettingsError(InputError):
    def __init__(self, source: str, problem: str) -> None:
        super().__init__(source, problem)
        self.source, self.problem = source, problem

    def __str__(self) -> str:
        return f"{self.source}: {self.problem}"


class Settings(BaseModel):
    """A group of options. Each field is declared once; its flag, YAML key and docs follow from it."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str = "settings") -> Self:
        """Validate `values`, blaming `source` for any mistake."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise SettingsError(source, "; ".join(map(_describe, error.errors()))) from None

    @classmethod
    def dotted_keys(cls) -> list[str]:
        keys = []
        for name, field in cls.model_fields.items():
            keys.append(name)
            if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
                keys += [f"{name}.{key}" for key in field.annotation.dotted_keys()]
        return keys

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        known = cls.dotted_keys()
        for key in _typed_keys(values, known):
            if key not in known:
                raise ValueError(f"unknown key '{key}'. {cls.hint(key, values)}")
        return values

    @classmethod
    def hint(cls, key: str, values: Mapping[str, Any]) -> str:
        """For an unknown `key` among `values`. A far-fetched guess would mislead, so it is not made."""
        nearest = max(cls.dotted_keys(), key=lambda candidate: _likeness(key, candidate))
        if _likeness(key, nearest)[0] < NEAR:
            return "Leave it out, or look it up in docs/reference/commands.md."
        return f"Did you mean '{nearest}'?"


def _typed_keys(values: Any, known: list[str], prefix: str = "") -> Iterator[str]:
    """Also those inside sections, so that a key in the wrong section is pointed to the right one."""
    for key, value in values.items() if isinstance(values, Mapping) else ():
        yield (dotted := f"{prefix}{key}")
        if any(candidate.startswith(f"{dotted}.") for candidate in known):
            yield from _typed_keys(value, known, f"{dotted}.")


def _likeness(typed: str, known: str) -> tuple[float, float]:
    """Of the last names, and then of the whole keys."""
    name, known_name = typed.lower().rpartition(".")[2], known.rpartition(".")[2]
    words = known_name.split("_")
    likeness = SequenceMatcher(None, name, known_name).ratio()
    is_initials = len(words) > 1 and name == "".join(word[:1] for word in words)  # as lr is
    if is_initials or name in words or known_name in name.split("_"):
        likeness = max(likeness, NEAR)
    return likeness, SequenceMatcher(None, typed, known).ratio()


def _describe(problem: Mapping[str, Any]) -> str:
    where = ".".join(map(str, problem["loc"]))
    if problem["type"] == "value_error":
        what = str(problem["ctx"]["error"])
    else:
        what = f"{problem['msg'][0].lower()}{problem['msg'][1:]}, not {problem['input']!r}"
    return f"{where}: {what}" if where else what
