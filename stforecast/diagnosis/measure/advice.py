"""What to do about a layer, from its verdict and its effect on the error."""

import shlex
from dataclasses import replace

from stforecast.diagnosis.measure.verdict import LEANING, top_key
from stforecast.diagnosis.values import Layer
from stforecast.nn.options import LayerChoice

_WITHOUT_TARGETS = {
    "diffuse": "No sink to cure: the layer mostly averages. If training is over, try a plain mean in its "
    "place, or stronger position embeddings.",
    "mixing": "Nothing to cure: the layer chooses among other {units}.",
    "undetermined": "Look at the map of each head, and probe more windows or a later checkpoint.",
}
# A mask ends a diagonal sink of any depth. A penalty does so only where it outweighs the sink's scores.
_CURES = {"diagonal-sink": "diagonal='mask'", "position-sink": "diagonal='none', spare_key=True"}
_CURE_FLAGS = {"diagonal-sink": ["--diagonal", "mask"], "position-sink": ["--spare-key"]}
# By `Layer.reliance`. A sink's sentence goes on to its cure.
_WITH_SINK = {
    None: "Pass targets to learn whether it matters. To cure it, {cure}",
    "unclear": "Probe more windows to learn whether it matters. To cure it, {cure}",
    "relied-on": "The model relies on this pattern, so do not remove it from trained weights. To learn "
    "whether the model can do better without it, {cure}",
    "idle": "The error hardly depends on this pattern, so the layer's choice goes unused. Drop it or, to put "
    "it to work, {cure}",
    "harmful": "Plain averaging does better than this pattern, so cure it: {cure}",
}
_WITHOUT_SINK = {
    "relied-on": "Keep it: the model relies on where this layer attends.",
    "idle": "The error hardly depends on where this layer attends. Try a plain mean in its place.",
    "harmful": "Plain averaging does better on these windows. Check for overfitting, or for inputs unlike "
    "those of training.",
}
_SUNK_HEAD = "A sunk head may be idle, or the layer's way to keep a key."
_FLAGS = "For `stforecast train`, the flags are: {}"
CHANGE_THE_MASK = "The mask or graph alone makes this pattern, so no cure applies. To change it, change them."


def with_advice(layer: Layer) -> Layer:
    sunk = [verdict for verdict in layer.head_verdicts if verdict.endswith("sink")]
    if not sunk and not layer.verdict.endswith("sink"):
        return replace(layer, advice=_without_a_sink(layer))
    kind = layer.verdict if layer.verdict.endswith("sink") else sunk[0]
    heads = [head for head, verdict in enumerate(layer.head_verdicts) if verdict == kind]
    call, flags = _cure(layer, kind, heads)
    cure = f"retrain or fine-tune with {call}, and compare validation errors."
    if layer.verdict.endswith("sink"):
        opening = _WITH_SINK[layer.reliance].format(cure=cure)
    else:
        reliance = _WITHOUT_SINK.get(layer.reliance or "", _SUNK_HEAD)
        opening = f"{reliance} To cure such heads alone, {cure}"
    places = _about_places(layer, heads) if kind == "position-sink" else []
    advice = " ".join([opening, *places, _FLAGS.format(flags)])
    return replace(layer, advice=advice, cure_flags=flags)


def without_flags(layer: Layer) -> Layer:
    """For a built-in model that `train` cannot cure."""
    if not layer.cure_flags:
        return layer
    advice = layer.advice.removesuffix(_FLAGS.format(layer.cure_flags))
    return replace(layer, advice=f"{advice}`stforecast train` has no cure for this model.", cure_flags="")


def without_the_map(layer: Layer) -> str:
    """For a layer whose map says nothing about it."""
    if layer.sensitivity is None:
        return "Go by its effect on the error, which needs targets and does not rest on the map."
    return "Go by the sensitivity matrix, which does not rest on the map."


def _without_a_sink(layer: Layer) -> str:
    usual = _WITHOUT_TARGETS[layer.verdict].format(
        units=layer.unit + ("es" if layer.unit == "patch" else "s")
    )
    if layer.reliance not in _WITHOUT_SINK:
        unsure = layer.reliance and layer.verdict != "undetermined"
        return f"{usual} Probe more windows to learn whether it matters." if unsure else usual
    opening = "" if layer.verdict == "undetermined" else "No sink to cure. "
    return opening + _WITHOUT_SINK[layer.reliance]


def _cure(layer: Layer, kind: str, heads: list[int]) -> tuple[str, str]:
    """The same cure as a call in Python, and as flags."""
    arguments, flags = [_CURES[kind]], [*_CURE_FLAGS[kind]]
    some_heads = heads if len(heads) < len(layer.head_verdicts) else []
    if some_heads or layer.unit == "sensor":
        arguments.append(f"layers=[{layer.name!r}]")
        flags += ["--cure-layers", str(LayerChoice(layer.name, tuple(some_heads)))]
    if some_heads:
        arguments.append(f"heads={some_heads}")
    return f"regularize(model, inputs, {', '.join(arguments)})", shlex.join(flags)


def _about_places(layer: Layer, heads: list[int]) -> list[str]:
    """Of position sinks that may be no fault. Each head is taken by itself, since their places differ."""
    places = set()
    for attention in layer.head_attention[heads] if heads else [layer.attention]:
        key, share = top_key(attention, layer.uniform_attention)
        if share.excess >= LEANING:  # or else the sink moves
            places.add(key)
    sentences = []
    for key in sorted(places.intersection(layer.added_keys)):
        sentences.append(
            f"Key {key} is a token that holds no readings, so a sink there may already serve as a spare key."
        )
    freshest = max(set(range(layer.size[1])) - set(layer.added_keys), default=None)
    if freshest in places and layer.key_word in ("step", "patch"):
        sentences.append(f"A sink on {layer.unit} {freshest}, the last, may be sound, as it is the freshest.")
    return sentences
