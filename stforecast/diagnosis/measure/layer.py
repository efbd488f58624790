"""All that is measured of one attention without targets, gathered into a `Layer`."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from stforecast.diagnosis.find.discovery import Attention
from stforecast.diagnosis.measure.advice import CHANGE_THE_MASK, without_the_map
from stforecast.diagnosis.measure.conditions import Conditions
from stforecast.diagnosis.measure.jacobian import TOO_COSTLY, Effort, Norms, off_diagonal_mean
from stforecast.diagnosis.measure.replay import PATHS, AttentionReplay
from stforecast.diagnosis.measure.sinks import Maps, measure_maps, rows_of_one
from stforecast.diagnosis.measure.verdict import Judge, diagonal_share, top_key
from stforecast.diagnosis.trace.inputs import CallArguments
from stforecast.diagnosis.values import Layer

_SINGLE_KEY = 0.9  # with this share of rows left a single key, the mask is itself the pattern
_RECEIVED = 0.3  # the threshold of Gu et al., arXiv 2410.10781
_EMPTY_VALUE = 0.5  # of the other keys' mean norm
_WORTH_A_WORD = 0.05  # as a sink rate, or as a share of the weight
_ROUNDING = 1e-3  # of the sensitivity: less than this goes through no residual

# Why a map may say nothing about its layer.
_NO_EFFECT = "The attention has no effect on its block's output, whatever its map shows."
_MASKED_LATER = (
    "Its weights are masked and further changed after the softmax, so the map is not what it uses."
)
_PICKS_QUERIES = "It picks its queries anew for each sequence, so a row of its map is no one step."
_NO_CHOICE = "Its mask or graph leaves each query a single {unit}, so it has nothing to choose between."


def measure_layer(
    model: nn.Module,
    inputs: CallArguments,
    attention: Attention,
    conditions: Conditions,
    effort: Effort | None,
) -> Layer | None:
    """None if the model's real run does not reach this attention. With no `effort`, it has no sensitivity."""
    replay = AttentionReplay(model, inputs, attention=attention)
    if not replay.reached:
        return None
    layer = _from_weights(replay, attention, conditions)
    flaw = _PICKS_QUERIES if attention.picks_queries else _MASKED_LATER if replay.masked_later else ""
    if flaw:
        layer = _undetermined(layer, flaw)
    if effort is not None and not replay.has_block:
        missing = " Its rows could not be traced to the steps of a module, so it has no sensitivity."
        layer = replace(layer, reason=layer.reason + missing)
    elif effort is not None:
        norms = replay.sensitivity(effort, by_path=True)
        del replay  # one graph at a time
        uniform = AttentionReplay(model, inputs, attention=attention, uniform=True) if norms else None
        layer = _with_sensitivity(layer, attention, norms, uniform.sensitivity(effort) if uniform else None)
    return replace(layer, advice=without_the_map(layer)) if flaw else layer


def _with_sensitivity(
    layer: Layer, attention: Attention, norms: Norms | None, reference: Norms | None
) -> Layer:
    """`reference` is that of the same block with uniform attention."""
    if not norms or not reference:
        return replace(layer, notes=(*layer.notes, f"Its sensitivity {TOO_COSTLY}"))
    figures: dict[str, Any] = {"standard_error": norms.error}
    for prefix, total in ("", norms.total), ("uniform_", reference.total):
        figures[f"{prefix}sensitivity"] = total
        if attention.has_diagonal and total.shape[0] == total.shape[1]:
            figures[f"{prefix}diagonal_sensitivity"] = float(total.diagonal().mean())
            figures[f"{prefix}off_diagonal_sensitivity"] = off_diagonal_mean(total)
    paths, contributions = (dict(zip(PATHS, each, strict=True)) for each in (norms.parts, norms.projections))
    layer = replace(layer, paths=paths, contributions=contributions, **figures)
    if not paths["value"].any() and not paths["weight"].any():
        layer = replace(_undetermined(layer, _NO_EFFECT), advice=without_the_map(layer))
    return _with_block(layer, attention, bool(paths["residual"].sum() > _ROUNDING * norms.total.sum()))


def _with_block(layer: Layer, attention: Attention, has_residual: bool) -> Layer:
    """Says what the sensitivity is of, where that is not the usual block."""
    assert attention.block is not None
    module, note = attention.block.call[0] or "the whole model", ""
    if attention.block.ends_at_mix:
        note = f"Its sensitivity runs from the input of {module} to the weighted mean of the values."
    elif attention.aligned:
        note = "Its keys are the same steps of another series, and its sensitivity is to that series."
    elif not has_residual and attention.has_diagonal:
        note = f"Its sensitivity is that of {module} alone, with no residual: compare it only with its like."
        if attention.around is not None:
            around = attention.around
            note += f" If the module around it adds one, pass layers=[{around!r}], or that name to --layers."
    notes = (*layer.notes, note) if note else layer.notes
    return replace(layer, block=attention.block.call[0], has_residual=has_residual, notes=notes)


def _from_weights(replay: AttentionReplay, attention: Attention, conditions: Conditions) -> Layer:
    split, has_diagonal = attention.heads.split, attention.has_diagonal
    weights, openings = split(replay.weights).float(), split(replay.openings).float()
    choices = openings.count_nonzero(-1)
    single_key = bool((choices[choices > 0] == 1).float().mean() >= _SINGLE_KEY)
    # Which sensors and days there are is up to the data. Among steps, such a mask is the model's own doing.
    mask_is_pattern = single_key and attention.unit not in ("sensor", "day")
    even = rows_of_one(torch.ones_like(openings) if mask_is_pattern else openings)
    real = split(replay.real_queries(ignoring_keys=single_key))
    maps = measure_maps(weights, even, real, has_diagonal)
    sequences = even.any(-1, keepdim=True).sum(0).clamp_min(1)  # in which a query has any weight to give
    by_head, uniform_by_head = ((each.sum(0) / sequences).cpu().double().numpy() for each in (weights, even))
    mean, uniform = by_head.mean(0), uniform_by_head.mean(0)
    (verdict, reason), head_verdicts = Judge(attention, maps, by_head, uniform_by_head).layer()
    if mask_is_pattern:
        reason += " The mask leaves each step one key, so uniform here means without the mask."
    if attention.axes.query is None:
        reason += " It pools its keys with a single query, so it has no diagonal."
    elif not has_diagonal:
        reason += " Its queries are not its keys, so it has no diagonal."
    diagonal = diagonal_share(mean, uniform)
    top_step, top = top_key(mean, uniform)
    first = maps.received.at(maps.first_key)
    sink_rate_by, standing_out = conditions.rates(attention, maps)
    layer = Layer(
        name=attention.name,
        module=attention.module,
        size=(len(mean), len(mean[0])),
        unit=attention.unit,
        other_keys="" if attention.key_word == attention.unit else attention.key_word,
        added_keys=attention.added,
        verdict=verdict,
        reason=reason,
        attention=mean,
        uniform_attention=uniform,
        head_attention=by_head,
        head_verdicts=head_verdicts,
        diagonal_mass=float(diagonal.mass) if has_diagonal else None,
        uniform_diagonal_mass=float(diagonal.uniform) if has_diagonal else None,
        entropy=float(maps.entropy[maps.real].mean()),
        uniform_entropy=float(maps.uniform_entropy[maps.real].mean()),
        top_step=top_step,
        top_step_mass=float(top.mass),
        uniform_top_step_mass=float(top.uniform),
        distance_from_uniform=float(maps.distance[maps.real].mean()),
        sink_rate=maps.rate(maps.sunk),
        sink_rate_by=sink_rate_by,
        first_key_rate=maps.rate(first.mass > _RECEIVED),
        uniform_first_key_rate=maps.rate(first.uniform > _RECEIVED),
        spare_mass=_spare_mass(weights),
    )
    if (norms := replay.value_norms()) is not None:
        layer = _with_values(layer, maps, weights, even, real, split(norms))
    layer = replace(layer, notes=(*_notes(layer), *standing_out))
    if single_key and not mask_is_pattern:
        layer = _undetermined(layer, _NO_CHOICE.format(unit=attention.unit))
    return replace(layer, advice=CHANGE_THE_MASK) if single_key else layer


def _spare_mass(weights: Tensor) -> np.ndarray:
    """[head]: what the rows lack of one. A row of zeros is padding."""
    totals = weights.sum(-1)
    lacking = ((1 - totals) * (totals > 0)).sum((0, 2)) / (totals > 0).sum((0, 2)).clamp_min(1)
    return lacking.cpu().double().numpy().clip(0)


def _with_values(
    layer: Layer, maps: Maps, weights: Tensor, uniform: Tensor, real: Tensor, norms: Tensor
) -> Layer:
    """`norms` are those of the values, [sequence, head, key]."""
    sunk, seen = maps.sunk_on_key & maps.real, maps.received.uniform > 0
    weighted = rows_of_one(weights * norms[:, :, None]) * weights.sum(-1, keepdim=True)
    weighted_maps = measure_maps(weighted, uniform, real, layer.diagonal_mass is not None)
    sizes = norms.cpu().double().numpy()
    own = np.take_along_axis(sizes, maps.key[..., None], -1)[..., 0]
    others = ((sizes * seen).sum(-1) - own) / np.maximum(seen.sum(-1) - 1, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        sink_value = np.where(sunk, own, 0).sum(0) / np.where(sunk, others, 0).sum(0)
    return replace(layer, weighted_sink_rate=maps.rate(weighted_maps.sunk), sink_value=sink_value)


def _notes(layer: Layer) -> list[str]:
    notes = []
    if layer.other_keys == "summary":
        notes.append(f"Each key is a summary that the attention before it made, and no one {layer.unit}.")
    elif layer.other_keys and layer.unit != "key":
        notes.append(f"Not each key is one {layer.unit}: some are pooled, or come from other inputs.")
    if not layer.verdict.endswith("sink") and not any(each.endswith("sink") for each in layer.head_verdicts):
        head = int(layer.sink_rate.argmax())
        if layer.sink_rate[head] >= _WORTH_A_WORD:
            notes.append(f"Head {head} has a sink in {layer.sink_rate[head]:.0%} of the sequences.")
    if layer.sink_value is not None and layer.weighted_sink_rate is not None:
        empty = (np.array(layer.head_verdicts) == "position-sink") & (layer.sink_value < _EMPTY_VALUE)
        if empty.any():
            notes.append(
                f"In {empty.sum()} of the heads the sink's value is nearly empty, at "
                f"{layer.sink_value[empty].mean():.0%} of the norm of the others: it adds little, and "
                f"serves to turn the head down. Weighed by the values, their sink rate is "
                f"{layer.weighted_sink_rate[empty].mean():.0%}, not {layer.sink_rate[empty].mean():.0%}."
            )
    if layer.spare_mass.max() >= _WORTH_A_WORD:
        head = int(layer.spare_mass.argmax())
        notes.append(
            f"A spare key takes {layer.spare_mass.mean():.0%} of the weight, and most in head {head}."
        )
    return notes


def _undetermined(layer: Layer, reason: str) -> Layer:
    heads = ("undetermined",) * len(layer.head_verdicts)
    return replace(layer, verdict="undetermined", reason=reason, head_verdicts=heads, notes=())
