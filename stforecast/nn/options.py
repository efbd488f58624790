"""The kinds of attention and of diagonal control. Light, because `--help` imports it."""

from stforecast.errors import InputError

# Each is a module that scores queries against keys, built from the heads and the constant-variance switch.
ATTENTIONS = {
    "sdpa": "stforecast.nn.attention:DotScores",
    "clock": "stforecast.nn.clocks:ClockScores",
    "clock-causal": "stforecast.nn.clocks:CausalClockScores",
}
DEFAULT_STRENGTH = {"none": 0.0, "mask": 0.0, "dropout": 0.5, "penalty": 2.0}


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
