"""Which softmaxes of a model are temporal attention, and what to call them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from stforecast.diagnosis.find.axes import Axes, WiringTrace, find_axes
from stforecast.diagnosis.find.blocks import Block, BlockFinder, Heads
from stforecast.diagnosis.find.origins import find_origins, has_diagonal, why_not_temporal
from stforecast.diagnosis.find.selection import checked_patterns, matches, select
from stforecast.diagnosis.result import Skipped
from stforecast.diagnosis.trace.inputs import Inputs
from stforecast.diagnosis.trace.recording import Address, Call, Softmax
from stforecast.errors import InputError


@dataclass(frozen=True)
class Attention:
    """A temporal attention, described so that it can be met again in another run."""

    name: str
    module: str
    address: Address
    axes: Axes
    block: Block | None
    heads: Heads
    has_diagonal: bool  # key i is the step of query i


@dataclass(frozen=True)
class Discovery:
    attentions: list[Attention]
    skipped: list[Skipped]
    calls: dict[str, int]  # for each module that holds a softmax, its calls up to the last that ran one
    stepping: set[str]  # modules whose keys grow by one at each call, as a decoder's do step by step


def discover(model: nn.Module, inputs: Inputs, layers: Sequence[str] | None) -> Discovery:
    patterns = checked_patterns(model, layers)
    trace, reasons = _trace_wiring(model, inputs)
    softmaxes, maps = trace.softmaxes, set(trace.axes)
    origins = {}
    for index, axes in trace.axes.items():
        origins[index] = find_origins(softmaxes[index], axes, trace.series, inputs.time_axis)
        in_series = [origins[index][point] for point in trace.series if point in origins[index]]
        if reason := why_not_temporal(softmaxes[index], axes, in_series, inputs):
            reasons[index] = reason
    if patterns:
        reasons = select(patterns, softmaxes, maps, reasons)

    seen = Counter[str]()

    def unique(module: str) -> str:
        name = module or type(model).__name__
        seen[name] += 1
        return name if seen[name] == 1 else f"{name}#{seen[name]}"

    attentions = []
    for index in sorted(maps - set(reasons)):
        softmax, axes = softmaxes[index], trace.axes[index]
        own = _own_calls(softmax, maps)
        finder = BlockFinder(softmax, axes, own, origins[index], inputs.window)
        named = [call for call in own if any(matches(call.module, pattern) for pattern in patterns)]
        usual = finder.block([])
        block = finder.block(named) if named else usual
        module = block.call[0] if block and not block.ends_at_mix else _own_name(softmax, maps)
        # A named module may be handed its heads already split, and they would pass for sequences.
        heads = finder.heads(usual) if usual else Heads()
        picks_queries = block is not None and block.picks_queries
        diagonal = not picks_queries and has_diagonal(model, softmax, axes, own[0], softmaxes)
        attentions.append(Attention(unique(module), module, softmax.address, axes, block, heads, diagonal))
    skipped = [Skipped(unique(_own_name(softmaxes[i], maps)), reasons[i]) for i in sorted(reasons)]
    calls = {name: n + 1 for name, n in sorted(call.key for each in softmaxes for call in each.calls)}
    return Discovery(attentions, skipped, calls, _stepping(softmaxes))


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


def _trace_wiring(model: nn.Module, inputs: Inputs) -> tuple[WiringTrace, dict[int, str]]:
    """One run finds each map's axes, and why other softmaxes are no maps. The next uses those axes."""
    first = WiringTrace(model, inputs, axes={}).softmaxes
    results = dict(enumerate(map(find_axes, first)))
    axes = {index: result for index, result in results.items() if isinstance(result, Axes)}
    watched = {call.key for index in axes for call in _own_calls(first[index], set(axes))}
    del first  # one graph at a time
    trace = WiringTrace(model, inputs, axes=axes, watched=watched)
    if len(trace.softmaxes) != len(results):
        raise InputError(
            f"{type(model).__name__} ran {len(results)} softmaxes, then {len(trace.softmaxes)}: its "
            "control flow depends on its attention. Probe one of its blocks, with that block's inputs."
        )
    return trace, {index: result for index, result in results.items() if isinstance(result, str)}


def _stepping(softmaxes: list[Softmax]) -> set[str]:
    keys: dict[str, list[int]] = {}
    for softmax in softmaxes:
        keys.setdefault(softmax.calls[-1].module, []).append(softmax.shape[softmax.axis])
    return {name for name, n in keys.items() if len(n) > 2 and n == list(range(n[0], n[0] + len(n)))}


def _own_calls(softmax: Softmax, maps: set[int]) -> list[Call]:
    """The calls around a softmax that hold no more attention than its scope does, outermost first."""
    least = maps.intersection((softmax.scope or softmax.calls[-1]).softmaxes)
    return [call for call in softmax.calls if maps.intersection(call.softmaxes) <= least]


def _own_name(softmax: Softmax, maps: set[int]) -> str:
    """The largest submodule that holds no other attention, or failing that the smallest."""
    alone = (call for call in softmax.calls[1:] if maps.intersection(call.softmaxes) == {softmax.index})
    return next(alone, softmax.calls[-1]).module
