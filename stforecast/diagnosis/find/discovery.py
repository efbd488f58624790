"""Which softmaxes of a model are attention over time or over sensors, and what to call them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from torch import nn

from stforecast.diagnosis.find.axes import Axes, WiringTrace, find_axes
from stforecast.diagnosis.find.blocks import Block, BlockFinder
from stforecast.diagnosis.find.heads import Heads, find_order
from stforecast.diagnosis.find.origins import (
    Keys,
    Origin,
    added_keys,
    are_summaries,
    find_origins,
    has_diagonal,
    interpret_keys,
    is_aligned,
)
from stforecast.diagnosis.find.selection import checked_patterns, matches, select
from stforecast.diagnosis.progress import ProbeProgress
from stforecast.diagnosis.trace.gradients import Point
from stforecast.diagnosis.trace.inputs import CallArguments
from stforecast.diagnosis.trace.recording import Address, Call, Softmax
from stforecast.diagnosis.values import Skipped
from stforecast.errors import InputError


@dataclass(frozen=True)
class Attention:
    """An attention, described so that it can be met again in another run."""

    name: str
    module: str
    address: Address
    axes: Axes
    block: Block | None
    around: str | None  # the module that calls the block
    heads: Heads
    order: tuple[int, ...] | None  # as `find_order` gives it
    has_diagonal: bool  # key i is the step of query i
    aligned: bool  # though in another series
    unit: str  # what its keys run over
    key_word: str  # what to call one: the unit, unless they are other things too
    keys: int
    added: tuple[int, ...]  # keys that come from no input
    picks_queries: bool  # anew for each sequence, as Informer does
    uses: int  # how often its weights meet values


@dataclass(frozen=True)
class Discovery:
    attentions: list[Attention]
    spatial: list[Attention]
    skipped: list[Skipped]  # all but `attentions`
    calls: dict[str, int]  # for each module that holds a softmax, its calls up to the last that ran one
    stepping: set[str]  # modules whose keys grow by one at each call, as a decoder's do step by step
    work: int  # as in `Trace`


def discover(
    model: nn.Module,
    inputs: CallArguments,
    layers: Sequence[str] | None,
    progress: ProbeProgress,
    *,
    spatial: bool,
) -> Discovery:
    patterns = checked_patterns(model, layers)
    trace, reasons = _trace_wiring(model, inputs, patterns)
    softmaxes, origins, keys = trace.softmaxes, {}, {}
    own_names = [_own_name(softmax, trace.axes) for softmax in softmaxes]
    # Counted over all softmaxes, so that neither `time_axis` nor `layers` changes a number.
    numbers = [own_names[: index + 1].count(name) for index, name in enumerate(own_names)]
    described: dict[int, Attention] = {}
    taken = Counter[str]()

    def name(module: str, index: int) -> str:
        module = module or type(model).__name__
        taken[module] = number = max(numbers[index], taken[module] + 1)
        return module if number == 1 else f"{module}#{number}"

    with progress.stage("finding attention", 2 * len(trace.axes)) as advance:
        for index, axes in trace.axes.items():
            found = origins[index] = find_origins(softmaxes[index], axes, trace.series, inputs.time_axis)
            in_series = {number: found[point] for number, point in enumerate(trace.series) if point in found}
            keys[index] = interpret_keys(softmaxes[index], axes, in_series, inputs)
            advance(1)
        reasons |= {index: each.not_temporal for index, each in keys.items() if each.not_temporal}
        if patterns:
            reasons = select(patterns, softmaxes, set(keys), reasons, numbers)
        chosen, skipped = set(keys) - set(reasons), []
        for index, softmax in enumerate(softmaxes):
            named = [call for call in softmax.calls if any(matches(call.module, each) for each in patterns)]
            wanted = spatial and index in keys and bool(named or not patterns)
            if index in chosen or (wanted and keys[index].unit == "sensor"):
                # A named module is the block, even beside other attention, if it holds no other chosen one.
                blocks = [call for call in named if chosen.intersection(call.softmaxes) == {index}]
                attention = _describe(trace, softmax, origins[index], keys[index], blocks, described.values())
                described[index] = replace(attention, name=name(attention.module, index))
            if index not in chosen:
                known = described.get(index)
                skipped.append(
                    Skipped(known.name if known else name(own_names[index], index), reasons[index])
                )
            advance(index in keys)
    return Discovery(
        attentions=[each for index, each in described.items() if index in chosen],
        spatial=[each for index, each in described.items() if index not in chosen],
        skipped=skipped,
        calls={name: n + 1 for name, n in sorted(call.key for each in softmaxes for call in each.calls)},
        stepping=_stepping(softmaxes),
        work=trace.work,
    )


def _describe(
    trace: WiringTrace,
    softmax: Softmax,
    origins: dict[Point, Origin],
    keys: Keys,
    named: list[Call],
    earlier: Iterable[Attention],
) -> Attention:
    axes, inputs, own = trace.axes[softmax.index], trace.inputs, _own_calls(softmax, trace.axes)
    finder = BlockFinder(softmax, axes, own, origins, inputs.window)
    block = usual = finder.block([])
    if named:
        calls = [call for call in softmax.calls if call in own or call in named]
        block = BlockFinder(softmax, axes, calls, origins, inputs.window).block(named)
    # A named module may be handed its heads already split, and they would pass for sequences.
    heads = finder.heads(usual) if usual else Heads(axes.grid(softmax.shape))
    module = _own_name(softmax, trace.axes)
    for call in softmax.calls if block and not block.ends_at_mix else ():
        alone = _rivals(softmax, trace.axes).intersection(call.softmaxes) == {softmax.index}
        module = call.module if block and call.key == block.call and (alone or call in named) else module
    path = [call.module for call in softmax.calls]
    picks_queries = trace.picks.decide_rows_of(softmax) or (block is not None and block.picks_queries)
    sizes = {axis: size for axis, size in enumerate(inputs.readings.shape) if axis != keys.axis and size > 1}
    count = softmax.shape[axes.key]
    # The layers of a stack have the same keys, so the first speaks for all.
    added = next((each.added for each in earlier if (each.unit, each.keys) == (keys.unit, count)), None)
    if added is None:
        as_many = keys.axis is None or inputs.readings.shape[keys.axis :][:1] == (count,)
        added = () if as_many else added_keys(softmax, axes, trace.series)
    own_keys = count - len(added)
    has_others = own_keys != keys.size if keys.unit == "sensor" else own_keys > keys.size
    key_word = "key" if has_others else keys.unit
    if are_summaries(softmax, trace.axes, trace.softmaxes):
        key_word = "summary"
    return Attention(
        name=module,
        module=module,
        address=softmax.address,
        axes=axes,
        block=block,
        around=(path[path.index(module) - 1] or type(trace.model).__name__) if module else None,
        heads=heads,
        order=find_order(softmax, axes, heads, trace.series[0], sizes),
        has_diagonal=not picks_queries
        and has_diagonal(trace.model, softmax, axes, own[0], trace.softmaxes, keys.unit),
        aligned=is_aligned(trace.model, softmax),
        unit=keys.unit,
        key_word=key_word,
        keys=count,
        added=added,
        picks_queries=picks_queries,
        uses=len(softmax.mixed),
    )


def why_none(skipped: list[Skipped], inputs: CallArguments, over_sensors: bool = False) -> str:
    """What to tell the owner of a model in which no temporal attention was found."""
    if inputs.window == 1:
        return (
            f"No temporal attention was found: time_axis={inputs.time_axis} has a single step in inputs of "
            f"shape {list(inputs.readings.shape)}. Check that it is the axis of the steps."
        )
    if not skipped:
        return (
            "No temporal attention was found: the model called no softmax, in any spelling, and no "
            "scaled_dot_product_attention."
        )
    if inputs.layout_is_given and over_sensors:
        return "No temporal attention was found, only attention over sensors."
    # Attention over another axis is what a wrong time_axis looks like.
    telling = next((each for each in skipped if "time_axis" in each.reason), skipped[0])
    check = "Name" if inputs.layout_is_given else "Check that time_axis is the axis of the steps, or name"
    return (
        f"No temporal attention was found. {telling.name} was skipped because {telling.reason}. "
        f"{check} the layers with layers=[...] or --layers."
    )


def _trace_wiring(
    model: nn.Module, inputs: CallArguments, patterns: list[str]
) -> tuple[WiringTrace, dict[int, str]]:
    """One run finds each map's axes, and why other softmaxes are no maps. The next uses those axes."""
    first = WiringTrace(model, inputs, axes={}).softmaxes
    results = {softmax.index: find_axes(model, softmax) for softmax in first}
    axes = {index: result for index, result in results.items() if isinstance(result, Axes)}
    watched = {call.key for index in axes for call in _own_calls(first[index], axes)}
    calls = {call.key for index in axes for call in first[index].calls}
    watched |= {key for key in calls if any(matches(key[0], pattern) for pattern in patterns)}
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


def _rivals(softmax: Softmax, axes: dict[int, Axes]) -> set[int]:
    """The maps that its block should not hold. A single query, which may be a router's, splits no other's."""
    full = {index for index, each in axes.items() if each.query is not None}
    return full if softmax.index in full else set(axes)


def _own_calls(softmax: Softmax, axes: dict[int, Axes]) -> list[Call]:
    """The calls around a softmax that hold no more attention than its scope does, outermost first."""
    maps = _rivals(softmax, axes)
    least = maps.intersection((softmax.scope or softmax.calls[-1]).softmaxes)
    return [call for call in softmax.calls if maps.intersection(call.softmaxes) <= least]


def _own_name(softmax: Softmax, axes: dict[int, Axes]) -> str:
    """The largest submodule that holds no other attention, or failing that the smallest."""
    maps = _rivals(softmax, axes)
    alone = (call for call in softmax.calls[1:] if maps.intersection(call.softmaxes) == {softmax.index})
    return next(alone, softmax.calls[-1]).module
