"""The options that cure an attention sink in training. Light, because `--help` imports it."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from stforecast.nn.options import DEFAULT_STRENGTH, FIRST_SHARE, LayerChoice, diagonal_strength
from stforecast.settings import Settings


class CureOptions(Settings):
    """What `regularize` offers, as part of a model's options."""

    controls_its_diagonal: ClassVar[bool] = False  # the model's own layers do, though only all alike

    diagonal: Literal[*DEFAULT_STRENGTH] = Field(  # type: ignore[valid-type]
        default="none", description="What is done to a step's attention to itself."
    )
    strength: float | None = Field(
        default=None, description="The penalty (default 2), or the dropout probability (default 0.5)."
    )
    spare_key: bool = Field(
        default=False, description="Give each head a learned key with no value, to cure a position sink."
    )
    spare_share: float = Field(
        default=FIRST_SHARE, gt=0, lt=1, description="The share of the weight that a spare key starts with."
    )
    cure_layers: tuple[str, ...] = Field(
        default=(),
        description="A layer to cure, by its name in the probe or a glob; NAME:1+3 cures those heads alone. "
        "Default: all temporal layers.",
    )

    @field_validator("cure_layers", mode="before")
    @classmethod
    def _one_is_a_list(cls, layers: Any) -> Any:
        return [layers] if isinstance(layers, str) else layers or ()

    @field_validator("cure_layers")
    @classmethod
    def _each_is_a_choice(cls, layers: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(str(LayerChoice.parse(text)) for text in layers)

    @model_validator(mode="after")
    def _strength_suits(self) -> Self:
        diagonal_strength(self.diagonal, self.strength)
        return self

    @property
    def outer_diagonal(self) -> str:
        """The diagonal control that the model's own layers cannot give."""
        return "none" if self.controls_its_diagonal and not self.cure_layers else self.diagonal

    @property
    def needs_regularize(self) -> bool:
        return self.spare_key or self.outer_diagonal != "none"

    def as_built(self) -> Self:
        """Less all that `regularize` adds to the model afterwards."""
        diagonal = self.diagonal if self.outer_diagonal == "none" else "none"
        return self.model_copy(update={"diagonal": diagonal, "spare_key": False, "cure_layers": ()})
