"""The block around an attention: where it starts and ends, and its steps, channels and heads."""

import math
from dataclasses import dataclass

import torch

from stforecast.diagnosis.find.axes import Axes
from stforecast.diagnosis.find.heads import Heads
from stforecast.diagnosis.find.origins import DISTINCT, Origin
from stforecast.diagnosis.trace.gradients import Point, backward, energy_by_axis, graph_leaves
from stforecast.diagnosis.trace.recording import Call, CallKey, Softmax

_OWN_ROW = 0.4  # how far from chance to certainty an output step must draw on its own row of weights


@dataclass(frozen=True)
class Block:
    call: CallKey
    arguments: tuple[int, ...]  # the float arguments that are its input; the first feeds the values
    in_axis: int
    out_axis: int | None  # None for a single query
    channel_axis: int | None  # of the input
    sequences: int
    ends_at_mix: bool  # its output is weights times values, as no module returns that step by step
    picks_queries: bool  # rows of the weights are queries chosen anew for each sequence, as in Informer


@dataclass(eq=False)
class _Candidate:
    """A module call that could be the block, since the keys are the steps of one of its arguments."""

    call: Call
    position: int  # of that argument
    input: Point
    axis: int  # of its steps
    inner: "_Candidate | None"

    def is_wrapper(self) -> bool:
        """Whether it only passes its input to the next module and returns the result, like a stack of one."""
        if self.inner is None or self.inner.call.output is None or self.call.output is None:
            return False
        passed_on = self.inner.input.edge.node.next_functions[0][0] is self.input.edge.node
        return passed_on and self.inner.call.output.edge.node is self.call.output.edge.node

    def keeps_a_shape(self) -> bool:
        output = self.call.output
        return output is not None and any(output.shape == each.shape for each in self.call.inputs.values())

    def is_whole_model(self) -> bool:
        """Whether it embeds the readings. Such a model's forecast has the input's shape only by chance."""
        if self.call.module or self.inner is None:
            return False
        return self.input.shape.numel() != self.inner.input.shape.numel()


class BlockFinder:
    """Chooses among the module calls around one attention that hold no other, given outermost first."""

    def __init__(
        self, softmax: Softmax, axes: Axes, calls: list[Call], origins: dict[Point, Origin], window: int
    ) -> None:
        assert softmax.weights is not None
        self._softmax, self._weights, self._axes = softmax, softmax.weights, axes
        self._queries, keys = axes.sizes(softmax.shape)
        self._grid = axes.grid(softmax.shape)
        self._candidates: list[_Candidate] = []
        inner = None
        for call in reversed(calls):
            for position, point in call.inputs.items():
                origin = origins.get(point)
                # A longer axis has time folded in with something else.
                if origin and origin.strength >= DISTINCT and origin.size <= max(keys, window):
                    inner = _Candidate(call, position, point, origin.axis, inner)
                    self._candidates.insert(0, inner)
                    break

    def block(self, named: list[Call]) -> Block | None:
        """A module that the user named, else the largest that keeps its input's shape, else any that fits."""
        chosen = [each for each in self._candidates if each.call in named]
        usual = [each for each in self._candidates if not each.is_wrapper() and not each.is_whole_model()]
        same_shape = [c for c in usual if c.call.output and c.call.output.shape == c.input.shape]
        if self._queries == 1:  # its block keeps the shape of the query, and is never the whole model
            same_shape = [c for c in usual if c.call.module and c.keeps_a_shape()]
            usual.reverse()
        for each in dict.fromkeys(chosen + same_shape + usual + self._candidates):
            if each.call.output and (block := self._block(each, each.call.output)):
                return block
        if self._candidates and len(self._softmax.mixed) == 1:
            return self._block(self._candidates[-1], self._softmax.mixed[0])
        return None

    def heads(self, block: Block) -> Heads:
        """The maps that feed one sequence of the output are that sequence's heads."""
        start = [each.call.key for each in self._candidates].index(block.call)
        maps = math.prod(self._grid)
        for each in self._candidates[start:]:
            if (output := each.call.output) is None:
                continue
            kept = [each.axis, self._channel_axis(each)] if output.ndim == each.input.ndim else []
            kept = kept if self._queries > 1 else [output.ndim - 1]
            one = tuple(slice(None) if axis in kept else 0 for axis in range(output.ndim))
            cotangent = output.zeros()
            cotangent[one] = output.noise()[one]
            gradient = self._axes.maps(output.gradient(self._weights, cotangent))
            fed = gradient.flatten(1).any(1).nonzero().flatten().tolist()
            count, stride = len(fed), fed[1] if len(fed) > 1 else 1
            regular = count and fed == list(range(0, count * stride, stride)) and maps % (count * stride) == 0
            if regular and (count * block.sequences == maps or maps < block.sequences):
                return Heads(self._grid, count, stride)
            if heads := self._heads_with_some_dead(fed, block.sequences):
                return heads
        return self._heads_by_origin(self._candidates[start].input, maps, block.sequences)

    def _heads_with_some_dead(self, fed: list[int], sequences: int) -> Heads | None:
        """A ReLU can leave a head with no values in one sequence. The others may still show the layout."""
        count, rest = divmod(math.prod(self._grid), sequences)
        if rest or not 1 < len(fed) < count:
            return None
        strides = [
            stride
            for stride in range(1, sequences + 1)
            if sequences % stride == 0 and set(fed) <= set(range(0, count * stride, stride))
        ]
        return Heads(self._grid, count, strides[0]) if len(strides) == 1 else None

    def _heads_by_origin(self, block_input: Point, maps: int, sequences: int) -> Heads:
        """For a block whose output mixes sequences: the heads of one draw on the same part of the input."""
        count, mixed = maps // sequences, self._softmax.mixed
        if maps % sequences or count < 2:
            return Heads(self._grid)
        noise = [point.noise().requires_grad_() for point in mixed]
        by_map = Point(self._axes.maps(backward(mixed, noise, [self._weights], graph=True)[0]).sum((1, 2)))

        def support(index: int) -> torch.Tensor:
            return by_map.gradient(block_input, by_map.ones_at(0, index)).bool()

        first = support(0)
        strides = (stride for stride in range(1, sequences + 1) if sequences % stride == 0)
        return next(
            (Heads(self._grid, count, stride) for stride in strides if (support(stride) & first).any()),
            Heads(self._grid),
        )

    def _block(self, candidate: _Candidate, output: Point) -> Block | None:
        """The block from a candidate's input to `output`, if some axis of that follows the queries."""
        shape, in_axis = candidate.input.shape, candidate.axis
        series = [each for each in candidate.call.inputs.values() if each.ndim == len(shape)]
        lengths = {self._queries, *(each.shape[in_axis] for each in series)}
        found = self._out_axis(output, in_axis, lengths) if self._queries > 1 else (None, True)
        if found is None:
            return None
        channel_axis = self._channel_axis(candidate)
        return Block(
            call=candidate.call.key,
            arguments=self._moving_arguments(candidate),
            in_axis=in_axis,
            out_axis=found[0],
            channel_axis=channel_axis,
            sequences=math.prod(n for a, n in enumerate(shape) if a not in (in_axis, channel_axis)),
            ends_at_mix=output is not candidate.call.output,
            picks_queries=not found[1],
        )

    def _out_axis(self, output: Point, in_axis: int, lengths: set[int]) -> tuple[int, bool] | None:
        """The axis that follows the queries, and whether it has them in their order."""
        for axis in sorted(range(output.ndim), key=lambda axis: axis != in_axis):
            if output.shape[axis] in lengths:
                in_order = self._draws_on_own_rows(output, axis)
                if in_order or self._picks_rows(output, axis):
                    return axis, in_order
        return None

    def _draws_on_own_rows(self, output: Point, axis: int) -> bool:
        """Whether output step i draws on row i of the weights. Two steps must show it."""
        chance, steps = 1 / self._queries, min(self._queries, output.shape[axis])
        shown = 0
        for step in dict.fromkeys([0, steps // 2, steps - 1]):
            gradient = output.gradient(self._weights, output.noise(axis, step))
            by_row = energy_by_axis(self._axes.maps(gradient))[1]
            if not by_row.any():  # a mask after the softmax leaves this step nothing to choose
                continue
            if by_row[step] < chance + _OWN_ROW * (1 - chance):
                return False
            shown += 1
            if shown == min(steps, 2):
                return True
        return False

    def _picks_rows(self, output: Point, axis: int) -> bool:
        """Whether an output step draws on one row of a map at most, and not the same one in every map."""
        for step in range(output.shape[axis]):
            rows = self._axes.maps(*output.reach([self._weights], axis, step)).any(-1)  # [map, query]
            if rows.sum(1).max() > 1:
                return False
            if rows.any(0).sum() > 1:
                return True
        return False

    def _channel_axis(self, candidate: _Candidate) -> int | None:
        """The last axis of the input over which one value is computed, time aside."""
        values = self._softmax.values[0]
        cotangent = values.zeros()
        cotangent[(0,) * values.ndim] = 1
        spread = energy_by_axis(values.gradient(candidate.input, cotangent))
        others = [axis for axis in range(candidate.input.ndim) if axis != candidate.axis]
        wide = [axis for axis in others if spread[axis].count_nonzero() > 1]
        return wide[-1] if wide else others[-1] if len(others) > 1 else None

    def _moving_arguments(self, candidate: _Candidate) -> tuple[int, ...]:
        """In attention(x + position, x + position, x), all three arguments move with x."""
        x, scores = candidate.input, self._softmax.scores
        alike = [
            position
            for position, point in candidate.call.inputs.items()
            if point is not x and point.shape == x.shape and graph_leaves([point]) == graph_leaves([x])
            if scores and scores.gradient(point, scores.noise()).any()
        ]
        return candidate.position, *alike
