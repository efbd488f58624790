"""The options that models share. Each model adds its own in its file. Light, because `--help` imports it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from stforecast.models import MODELS
from stforecast.nn.options import ATTENTIONS, DEFAULT_STRENGTH, diagonal_strength
from stforecast.settings import Before, Settings

DEFAULT_MODEL = "tts"

# Format 1 lists these for every model, so a model that has no use for one still accepts this value.
FORMAT_1_OPTIONS = {
    **{"diagonal": "none", "strength": None, "attention": "sdpa", "residual": True},
    **{"constant_variance": False, "width": 16, "heads": 2, "blocks": 1, "feedforward": 32, "hidden": 64},
    **{"space": "diffusion", "graph_layers": 3, "learned_graph": 16},
    **{"embeddings": True, "profile": True, "dropout": 0.2},
}


class ModelOptions(Settings):
    """Which model is trained."""

    name: str = Field(
        default=DEFAULT_MODEL, description=f"{', '.join(MODELS)}, or your own as MODULE:FACTORY."
    )
    quantiles: Annotated[bool, Before(False)] = Field(
        default=True,
        description="Forecast a distribution that depends on the situation. If not, one width for each step.",
    )
    sensor_scale: Annotated[bool, Before(False)] = Field(
        default=True,
        description="Give each sensor a scale of its own, unless all targets are speeds.",
    )

    @classmethod
    def for_model(cls, values: Mapping[str, Any]) -> Self:
        for key in values.keys() - cls.model_fields.keys():
            # `--set` gives text.
            if key not in FORMAT_1_OPTIONS or str(values[key]).lower() != str(FORMAT_1_OPTIONS[key]).lower():
                raise ValueError(
                    f"'{key}' has no effect on {values.get('name', DEFAULT_MODEL)}. Leave it out."
                )
        return cls.model_validate({key: values[key] for key in values if key in cls.model_fields})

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
