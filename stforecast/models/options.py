"""The options that models share. Each model adds its own in its file. Light, because `--help` imports it."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from stforecast.models import MODELS
from stforecast.models.cure_options import CureOptions
from stforecast.nn.options import ATTENTIONS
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

    @property
    def needs_regularize(self) -> bool:
        """As in `CureOptions`, which a model with attention adds."""
        return False

    def as_built(self) -> Self:
        return self


class DiagonalOptions(CureOptions, ModelOptions):
    """Those of any model with attention to cure."""


def check_heads(width: int, heads: int) -> None:
    if width % heads:
        raise ValueError(f"width ({width}) must be a multiple of heads ({heads}).")


class AttentionOptions(DiagonalOptions):
    controls_its_diagonal: ClassVar[bool] = True

    attention: Literal[*ATTENTIONS] = Field(  # type: ignore[valid-type]
        default="sdpa", description="How one step scores another."
    )
