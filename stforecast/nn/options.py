"""The kinds of attention, and of its cures. Light, because `--help` imports it."""

from typing import NamedTuple, Self

from stforecast.errors import InputError

# Each is a module that scores queries against keys, built from the heads and the constant-variance switch.
ATTENTIONS = {
    "sdpa": "stforecast.nn.attention:DotScores",
    "clock": "stforecast.nn.clocks:ClockScores",
    "clock-causal": "stforecast.nn.clocks:CausalClockScores",
}
DEFAULT_STRENGTH = {"none": 0.0, "mask": 0.0, "dropout": 0.5, "penalty": 2.0}
FIRST_SHARE = 0.1  # of a typical row, for a new spare key: enough to have a gradient, and little harm


class LayerChoice(NamedTuple):
    """A layer to cure, written LAYER, or LAYER:0+2 for some of its heads."""

    layer: str
    heads: tuple[int, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        layer, colon, listed = text.partition(":")
        heads = listed.split("+") if colon else []
        if not layer or not all(head.isdecimal() for head in heads):
            raise InputError(
                f"'{text}' is no choice of a layer. Write its name, as in encoder.0, "
                "or add some of its heads, as in encoder.0:1+3."
            )
        return cls(layer, tuple(map(int, heads)))

    def __str__(self) -> str:
        return f"{self.layer}:{'+'.join(map(str, self.heads))}" if self.heads else self.layer


def diagonal_strength(diagonal: str, strength: float | None) -> float:
    if diagonal not in DEFAULT_STRENGTH:
        raise InputError(f"Unknown diagonal '{diagonal}'. Choose from {', '.join(DEFAULT_STRENGTH)}.")
    if strength is None:
        return DEFAULT_STRENGTH[diagonal]
    if diagonal == "dropout" and not 0 <= strength <= 1:
        raise InputError(f"The strength of dropout is a probability, from 0 to 1, not {strength}.")
    if not strength >= 0:
        raise InputError(f"The strength is subtracted from a score, so it must be 0 or more, not {strength}.")
    return strength
