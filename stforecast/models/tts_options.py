"""The options of the Time-then-Space model."""

from typing import Literal, Self

from pydantic import Field, model_validator

from stforecast.models.options import AttentionOptions, check_heads
from stforecast.nn.graph import CONVOLUTIONS, OPERATORS

SHORT_DATA_SKIPS = 0.15  # on a few days the graph layers learn single jams by heart; on more, skipping costs


class TimeThenSpaceOptions(AttentionOptions):
    """The Time-then-Space model."""

    residual: bool = Field(default=True, description="Keep the residual around attention.")
    constant_variance: bool = Field(default=False, description="Give a clock one variance at every step.")
    width: int = Field(default=16, ge=2, le=4096, description="Channels for each step of a window.")
    heads: int = Field(default=2, ge=1, description="Attention heads; must divide `width`.")
    blocks: int = Field(default=1, ge=1, le=100, description="Temporal attention blocks.")
    feedforward: int = Field(default=32, ge=1, le=16384, description="Inner channels of a temporal block.")
    hidden: int = Field(default=64, ge=2, le=4096, description="Channels for each sensor, after time.")
    space: Literal[*OPERATORS, *CONVOLUTIONS] = Field(  # type: ignore[valid-type]
        default="diffusion",
        description="Diffusion with and against the traffic, or a layer of PyTorch Geometric.",
    )
    graph_layers: int = Field(default=3, ge=0, le=100, description="Graph convolution layers.")
    graph_dropout: float | None = Field(
        default=None,
        ge=0,
        lt=1,
        description="Probability in training that a sensor skips a graph layer. "
        f"Default: {SHORT_DATA_SKIPS} with under 14 days of training rows, and otherwise 0.",
    )
    learned_graph: int = Field(
        default=16, ge=0, le=1024, description="Rank of the learned adjacency; 0 turns it off."
    )
    embeddings: bool = Field(default=True, description="Embed the sensor, time of day and day of week.")
    profile: bool = Field(default=True, description="Read each sensor's usual readings around this time.")
    profile_noise: float = Field(
        default=0.35,
        ge=0,
        le=10,
        description="Shift the profile in training by about this share of its spread.",
    )
    caution: bool = Field(
        default=True, description="Trust the calendar less at hours and on kinds of day that training lacked."
    )
    ahead: int = Field(
        default=32, ge=2, le=4096, description="Channels for each step ahead, with history or covariates."
    )
    dropout: float = Field(
        default=0.2,
        ge=0,
        lt=1,
        description="Probability in training of hiding an embedding; half that for a window.",
    )

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        check_heads(self.width, self.heads)
        return self
