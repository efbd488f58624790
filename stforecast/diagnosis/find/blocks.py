"""The block around an attention: where it starts and ends, and its steps, channels and heads."""

import math
from dataclasses import dataclass

import torch

from stforecast.diagnosis.find.axes import DISTINCT, Axes, Origin, count_maps
from stforecast.diagnosis.trace.gradients import Point, profiles, pull, sources
from stforecast.diagnosis.trace.recording import Call, CallKey, Site

_OWN_ROW = 0.4  # how far from chance to certainty an output step must draw on its own row of weights


@dataclass(frozen=True)
class Block:
    call: CallKey
    arguments: tuple[int, ...]  # the float arguments that are its input; the first feeds the values
    in_axis: int
    out_axis: int
    channel_axis: int | None  # of the input
    ends_at_mix: bool  # its output is weights times values, as no module returns that step by step
    picked: bool  # rows of the weights are queries chosen anew for each sequence, as in Informer


@dataclass(frozen=True)
class Heads:
    """Map m belongs to head `m // stride % count`."""

    count: int = 1
    stride: int = 1


def count_sequences(shape: torch.Size, time_axis: int, channel_axis: int | None) -> int:
    return math.prod(size for axis, size in enumerate(shape) if axis not in (time_axis, channel_axis))


class Surroundings:
    """The module calls around one site of a survey, outermost first, that hold no further attention."""

    def __init__(self, site: Site, axes: Axes, calls: list[Call], origins: dict[Point, Origin], window: int):
        assert site.weights is not None
        self.site, self.weights, self.axes, self.origins = site, site.weights, axes, origins
        longest = max(site.shape[axes.key], window)  # a longer axis has time folded in with something else
        self.entries: dict[Call, int] = {}
        for call in calls:
            for position, point in call.inputs.items():
                origin = origins.get(point)
                if origin and origin.strength >= DISTINCT and point.shape[origin.axis] <= longest:
                    self.entries.setdefault(call, position)

    def block(self, named: list[Call]) -> Block | None:
        """A module that the user named, else the largest that keeps its input's shape, else any that fits."""
        calls = list(self.entries)
        usual = [call for call in calls if not self._is_wrapper(call) and not self._is_whole_model(call)]
        same_shape = [call for call in usual if call.output and call.output.shape == self._entry(call).shape]
        for call in dict.fromkeys([call for call in calls if call in named] + same_shape + usual + calls):
            if call.output and (found := self._output_axis(call, call.output)):
                return self._build(call, *found, ends_at_mix=False)
        if (
            calls
            and len(self.site.mixed) == 1
            and (found := self._output_axis(calls[-1], self.site.mixed[0]))
        ):
            return self._build(calls[-1], *found, ends_at_mix=True)
        return None

    def heads(self, block: Block) -> Heads:
        """The maps that feed one sequence of the output are that sequence's heads."""
        calls = list(self.entries)
        outer = next(call for call in calls if call.key == block.call)
        sequences = count_sequences(self._entry(outer).shape, block.in_axis, block.channel_axis)
        maps = count_maps(self.site, self.axes)
        for call in calls[calls.index(outer) :]:
            if call.output is None:
                continue
            entry = self._entry(call)
            kept = (
                (self.origins[entry].axis, self._channel_axis(call)) if call.output.ndim == entry.ndim else ()
            )
            one = tuple(slice(None) if axis in kept else 0 for axis in range(call.output.ndim))
            cotangent = call.output.zeros()
            cotangent[one] = call.output.noise()[one]
            (gradient,) = pull([call.output], [cotangent], [self.weights])
            fed = self.axes.maps(gradient).flatten(1).any(1).nonzero().flatten().tolist()
            count, stride = len(fed), fed[1] if len(fed) > 1 else 1
            regular = count and fed == list(range(0, count * stride, stride)) and maps % (count * stride) == 0
            if regular and (count * sequences == maps or maps < sequences):
                return Heads(count, stride)
        return self._heads_by_origin(outer, maps, sequences)

    def _heads_by_origin(self, call: Call, maps: int, sequences: int) -> Heads:
        """For a block whose output mixes sequences: the heads of one draw on the same part of the input."""
        count, mixed = maps // sequences, self.site.mixed
        if maps % sequences or count < 2:
            return Heads()
        noise = [point.noise().requires_grad_() for point in mixed]
        by_map = self.axes.maps(pull(mixed, noise, [self.weights], graph=True)[0]).sum((1, 2))

        def support(index: int) -> torch.Tensor:
            cotangent = torch.zeros_like(by_map)
            cotangent[index] = 1
            return pull([Point(by_map)], [cotangent], [self._entry(call)])[0].bool()

        first = support(0)
        strides = (stride for stride in range(1, sequences + 1) if sequences % stride == 0)
        return next((Heads(count, stride) for stride in strides if (support(stride) & first).any()), Heads())

    def _entry(self, call: Call) -> Point:
        return call.inputs[self.entries[call]]

    def _inner(self, call: Call) -> Call | None:
        calls = list(self.entries)
        return next(iter(calls[calls.index(call) + 1 :]), None)

    def _is_wrapper(self, call: Call) -> bool:
        """Whether it only passes its input to the next module and returns the result, like a stack of one."""
        inner = self._inner(call)
        if inner is None or inner.output is None or call.output is None:
            return False
        passed_on = self._entry(inner).edge.node.next_functions[0][0] is self._entry(call).edge.node
        return passed_on and inner.output.edge.node is call.output.edge.node

    def _is_whole_model(self, call: Call) -> bool:
        """Whether it embeds the readings. Such a model's forecast has the input's shape only by chance."""
        inner = self._inner(call)
        if call.key[0] or inner is None:
            return False
        return math.prod(self._entry(call).shape) != math.prod(self._entry(inner).shape)

    def _output_axis(self, call: Call, output: Point) -> tuple[int, bool] | None:
        """The axis whose step i draws on row i of the weights, and whether the rows are picked instead."""
        entry, queries = self._entry(call), self.site.shape[self.axes.query]
        in_axis = self.origins[entry].axis
        lengths = {queries} | {
            each.shape[in_axis] for each in call.inputs.values() if each.ndim == entry.ndim
        }
        candidates = [axis for axis, size in enumerate(output.shape) if size in lengths]
        for axis in sorted(candidates, key=lambda axis: axis != in_axis):
            common = min(queries, output.shape[axis])
            if all(self._draws_on_own_row(output, axis, step) for step in {0, common // 2}):
                return axis, False
            if self._picks_rows(output, axis):
                return axis, True
        return None

    def _draws_on_own_row(self, output: Point, axis: int, step: int) -> bool:
        (gradient,) = pull([output], [output.noise(axis, step)], [self.weights])
        chance = 1 / self.site.shape[self.axes.query]
        return (float(profiles(gradient)[self.axes.query][step]) - chance) / (1 - chance) >= _OWN_ROW

    def _picks_rows(self, output: Point, axis: int) -> bool:
        """Whether an output step draws on one row of a map at most, and not the same one in every map."""
        for step in range(output.shape[axis]):
            (gradient,) = pull([output], [output.noise(axis, step)], [self.weights])
            rows = self.axes.maps(gradient).any(-1)  # [map, query]
            if rows.sum(1).max() > 1:
                return False
            if rows.any(0).sum() > 1:
                return True
        return False

    def _channel_axis(self, call: Call) -> int | None:
        """The last axis of the input over which one value is computed, time aside."""
        entry, values = self._entry(call), self.site.values[0]
        cotangent = values.zeros()
        cotangent[(0,) * values.ndim] = 1
        spread = profiles(pull([values], [cotangent], [entry])[0])
        others = [axis for axis in range(entry.ndim) if axis != self.origins[entry].axis]
        wide = [axis for axis in others if spread[axis].count_nonzero() > 1]
        return wide[-1] if wide else others[-1] if len(others) > 1 else None

    def _build(self, call: Call, out_axis: int, picked: bool, *, ends_at_mix: bool) -> Block:
        entry = self._entry(call)
        # In attention(x + position, x + position, x), all three arguments move with x.
        twins = {
            position: point
            for position, point in call.inputs.items()
            if point is not entry and point.shape == entry.shape and sources([point]) == sources([entry])
        }
        arguments = [self.entries[call]]
        if twins and self.site.scores:
            gradients = pull([self.site.scores], [self.site.scores.noise()], list(twins.values()))
            arguments += [position for position, g in zip(twins, gradients, strict=True) if g.any()]
        in_axis = self.origins[entry].axis
        return Block(
            call.key, tuple(arguments), in_axis, out_axis, self._channel_axis(call), ends_at_mix, picked
        )
