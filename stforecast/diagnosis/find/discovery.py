"""Which softmaxes of a model are temporal attention, and what to call them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

from torch import nn

from stforecast.diagnosis.find.axes import Axes, Survey, find_axes, find_origins, is_cross, why_not_temporal
from stforecast.diagnosis.find.blocks import Block, Heads, Surroundings
from stforecast.diagnosis.result import Skipped
from stforecast.diagnosis.trace.gradients import sources
from stforecast.diagnosis.trace.inputs import Inputs
from stforecast.diagnosis.trace.recording import Call, CallKey, Site
from stforecast.errors import InputError


@dataclass(frozen=True)
class Found:
    """A temporal attention, described so that it can be met again in another run."""

    name: str
    module: str
    holder: CallKey  # the innermost module call around it
    place: int  # its place among the softmaxes of that call
    axes: Axes
    block: Block | None
    heads: Heads
    has_diagonal: bool  # key i is the step of query i


@dataclass(frozen=True)
class Discovery:
    found: list[Found]
    skipped: list[Skipped]
    calls: dict[str, set[int]]  # for each module that holds a softmax, the calls in which it ran one
    stepping: set[str]  # modules whose keys grow by one at each call, as a decoder's do step by step


def discover(model: nn.Module, inputs: Inputs, layers: Sequence[str] | None) -> Discovery:
    patterns = _checked_patterns(model, layers)
    axes, reasons, tapped = _first_look(model, inputs)
    survey = Survey(axes, tapped)
    survey.run(model, inputs, differentiable=True, wake=True)
    sites = survey.sites
    if len(sites) != len(axes) + len(reasons):
        raise InputError(
            f"{type(model).__name__} ran {len(axes) + len(reasons)} softmaxes, then {len(sites)}: its "
            "control flow depends on its attention. Probe one of its blocks, with that block's inputs."
        )

    origins = {}
    for index in axes:
        site = sites[index]
        arguments = [point for call in site.calls for point in call.inputs.values()]
        origins[index] = find_origins(site, axes[index], survey.series, arguments, inputs.time_axis)
        in_series = [origins[index][point] for point in survey.series if point in origins[index]]
        if reason := why_not_temporal(site, axes[index], in_series, inputs):
            reasons[index] = reason
    if patterns is not None:
        reasons = _override(patterns, sites, set(axes), reasons)

    found, skipped, seen = [], [], Counter[str]()

    def unique(module: str) -> str:
        name = module or type(model).__name__
        seen[name] += 1
        return name if seen[name] == 1 else f"{name}#{seen[name]}"

    for site in sites:
        if site.index in reasons:
            continue
        own = _own_calls(site, set(axes))
        around = Surroundings(site, axes[site.index], own, origins[site.index], inputs.window)
        named = [call for call in own if any(_matches(call.key[0], p) for p in patterns or ())]
        usual = around.block([])
        block = around.block(named) if named else usual
        holder = site.calls[-1]
        module = block.call[0] if block and not block.ends_at_mix else _own_name(site, set(axes))
        found.append(
            Found(
                name=unique(module),
                module=module,
                holder=holder.key,
                place=holder.sites.index(site.index),
                axes=axes[site.index],
                block=block,
                # A named module may be handed its heads already split, and they would pass for sequences.
                heads=around.heads(usual) if usual else Heads(),
                has_diagonal=_has_diagonal(model, site, axes[site.index], own[0], sites)
                and not (block and block.picked),
            )
        )
    for index in sorted(reasons):
        skipped.append(Skipped(unique(_own_name(sites[index], set(axes))), reasons[index]))
    calls: dict[str, set[int]] = {}
    for module, number in (call.key for site in sites for call in site.calls):
        calls.setdefault(module, set()).add(number)
    return Discovery(found, skipped, calls, _stepping(sites))


def why_none(skipped: list[Skipped], inputs: Inputs) -> str:
    """What to tell the owner of a model in which no temporal attention was found."""
    if inputs.window == 1:
        return (
            f"No temporal attention was found: time_axis={inputs.time_axis} has a single step in inputs of "
            f"shape {list(inputs.readings.shape)}. Check that it is the axis of the steps."
        )
    if not skipped:
        return (
            "No temporal attention was found: the model called no softmax, scaled_dot_product_attention "
            "or nn.MultiheadAttention."
        )
    # Attention over another axis is what a wrong time_axis looks like.
    telling = next((each for each in skipped if "time_axis" in each.reason), skipped[0])
    return (
        f"No temporal attention was found. {telling.name} was skipped because {telling.reason}. "
        "Check that time_axis is the axis of the steps, or name the layers with layers=[...]."
    )


def _first_look(model: nn.Module, inputs: Inputs) -> tuple[dict[int, Axes], dict[int, str], set[CallKey]]:
    """The axes of each attention, why the other softmaxes are none, and the calls that could be blocks."""
    survey = Survey({}, set())
    survey.run(model, inputs, differentiable=True, wake=True)
    results = {site.index: find_axes(site) for site in survey.sites}
    axes = {index: result for index, result in results.items() if isinstance(result, Axes)}
    reasons = {index: result for index, result in results.items() if isinstance(result, str)}
    return axes, reasons, {call.key for index in axes for call in _own_calls(survey.sites[index], set(axes))}


def _stepping(sites: list[Site]) -> set[str]:
    keys: dict[str, list[int]] = {}
    for site in sites:
        keys.setdefault(site.calls[-1].key[0], []).append(site.shape[site.axis])
    return {name for name, n in keys.items() if len(n) > 2 and n == list(range(n[0], n[0] + len(n)))}


def _own_calls(site: Site, attentions: set[int]) -> list[Call]:
    """The calls around a site that hold no more attention than its scope does, outermost first."""
    least = attentions.intersection((site.scope or site.calls[-1]).sites)
    return [call for call in site.calls if attentions.intersection(call.sites) <= least]


def _own_name(site: Site, attentions: set[int]) -> str:
    """The largest submodule that holds no other attention, or failing that the smallest."""
    alone = (call for call in site.calls[1:] if attentions.intersection(call.sites) == {site.index})
    return next(alone, site.calls[-1]).key[0]


def _has_diagonal(model: nn.Module, site: Site, axes: Axes, call: Call, sites: list[Site]) -> bool:
    holder = model.get_submodule(site.calls[-1].key[0])
    # nn.MultiheadAttention can append keys that are no steps.
    extra = (
        (holder.bias_k is not None) + holder.add_zero_attn if isinstance(holder, nn.MultiheadAttention) else 0
    )
    if site.shape[axes.query] != site.shape[axes.key] - extra or is_cross(site, axes, call):
        return False
    if site.scores is None:
        return True
    # A decoder written in one forward(): its queries have passed an attention that the values have not.
    only_scores = sources([site.scores]) - sources(site.values)
    return not any(
        other.weights and other.mixed and sources([other.weights]) & only_scores for other in sites
    )


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _checked_patterns(model: nn.Module, layers: Sequence[str] | None) -> list[str] | None:
    if layers is None:
        return None
    patterns = [layers] if isinstance(layers, str) else list(layers)
    if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
        raise InputError("layers must list module names or globs, such as ['encoder.layers.*'], or be None.")
    names = [name for name, _ in model.named_modules()]
    # A module held under two names is traced under its first, and the model itself is shown by its class.
    first = {id(module): name for name, module in model.named_modules()}
    aliases = {name: first[id(module)] for name, module in model.named_modules(remove_duplicate=False)}
    aliases.setdefault(type(model).__name__, "")
    for name, module in model.named_modules():
        # A list of modules is never called, and an nn.Softmax counts as part of its parent.
        if isinstance(module, nn.ModuleList | nn.ModuleDict) and len(module):
            aliases[name] = f"{name}.*"
        elif isinstance(module, nn.Softmax):
            aliases[name] = name.rpartition(".")[0]
    patterns = [aliases.get(re.sub(r"#\d+$", "", pattern), pattern) for pattern in patterns]
    for pattern in patterns:
        if not any(_matches(name, pattern) for name in names):
            nearest = get_close_matches(pattern, names[1:], n=5, cutoff=0)
            raise InputError(
                f"layers names {pattern!r}, which matches no module of {type(model).__name__}. "
                f"The nearest names are: {', '.join(nearest) or 'none, as it has no submodules'}."
            )
    return patterns


def _override(
    patterns: list[str], sites: list[Site], attentions: set[int], reasons: dict[int, str]
) -> dict[int, str]:
    """The reasons to skip under `layers`. A named module gives its temporal attention, or else all."""
    chosen: set[int] = set()
    for pattern in patterns:
        held: dict[str, set[int]] = {}
        for site in sites:
            if call := next((call for call in site.calls if _matches(call.key[0], pattern)), None):
                held.setdefault(call.key[0], set()).add(site.index)
        if not any(indices & attentions for indices in held.values()):
            cause = next((reasons[min(indices)] for indices in held.values()), "no softmax ran inside it")
            raise InputError(
                f"layers names {pattern!r}, which holds no attention map: {cause}. "
                "Name a module that is called and holds one, or leave layers out."
            )
        for indices in held.values():
            chosen |= (indices - set(reasons)) or (indices & attentions)
    return {s.index: reasons.get(s.index, "layers does not name it") for s in sites if s.index not in chosen}
