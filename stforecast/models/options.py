"""The options that models share. Each model adds its own in its file. Light, because `--help` imports it."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from stforecast.models import MODELS
from stforecast.nn.options import ATTENTIONS, DEFAULT_STRENGTH, diagonal_strength
from stforecast.settings import Settings

DEFAULT_MODEL = "tts"


class ModelOptions(Settings):
    """Which model is trained."""

    name: str = Field(
        default=DEFAULT_MODEL, description=f"{', '.join(MODELS)}, or your own as MODULE:FACTORY."
    )
    sensor_scale: bool = Field(
        default=True,
        description="Give each sensor a scale of its own, unless all targets are speeds.",
    )

    @classmethod
    def for_model(cls, values: Mapping[str, Any]) -> Self:
        for key in values:
            if key not in cls.model_fields:
                name = values.get("name", DEFAULT_MODEL)
                raise ValueError(f"'{key}' has no effect on {name}. {cls.instead_of(key)}")
        return cls.model_validate(values)

    @classmethod
    def instead_of(cls, key: str) -> str:
        """The remedy for another model's option."""
        return "Leave it out."

    @property
    def foreign(self) -> bool:
        """Whether it is a user's own."""
        return self.name not in MODELS


class DiagonalOptions(ModelOptions):
    diagonal: Literal[*DEFAULT_STRENGTH] = Field(  # type: ignore[valid-type]
        default="none", description="What is done to a step's attention to itself."
    )
    strength: float | None = Field(
        default=None, description="The penalty (default 2), or the dropout probability (default 0.5)."
    )

    @model_validator(mode="after")
    def _strength_suits(self) -> Self:
        diagonal_strength(self.diagonal, self.strength)
        return self


def check_heads(width: int, heads: int) -> None:
    if width % heads:
        raise ValueError(f"width ({width}) must be a multiple of heads ({heads}).")


class AttentionOptions(DiagonalOptions):
    attention: Literal[*ATTENTIONS] = Field(  # type: ignore[valid-type]
        default="sdpa", description="How one step scores another."
    )
