"""From the figures of each map to a verdict on a head, and on a layer."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stforecast.diagnosis.find.discovery import Attention
from stforecast.diagnosis.measure.sinks import SINK, Maps, Share

LEANING = 0.25  # as an excess, or as the share of the sequences that have a sink
DIFFUSE = 0.25  # the share of a row's weight that would have to move to make it uniform
_MANY_QUERIES = 10  # fewer, choosing at random, often lean to one key
_ONE_PLACE = 0.9  # of the sequences


class Verdict(NamedTuple):
    name: str
    reason: str


def top_key(attention: np.ndarray, uniform: np.ndarray) -> tuple[int, Share]:
    """The key of a mean map that is furthest above its uniform share."""
    rows = _rows_in_use(uniform)
    received = Share(attention.sum(0) / rows, uniform.sum(0) / rows)
    key = received.excess.argmax()
    return int(key), received.at(np.array(key))


def diagonal_share(attention: np.ndarray, uniform: np.ndarray) -> Share:
    """Of a mean map."""
    rows = _rows_in_use(uniform)
    return Share(attention.trace() / rows, uniform.trace() / rows)


def _rows_in_use(uniform: np.ndarray) -> int:
    """A query that is padding in every sequence leaves a row of zeros."""
    return max(int(uniform.any(1).sum()), 1)


def key_name(attention: Attention, key: int) -> str:
    if key in attention.added:
        return f"key {key}, a token that holds no readings,"
    return f"{attention.key_word} {key}"


@dataclass(frozen=True)
class Judge:
    attention: Attention
    maps: Maps
    mean: np.ndarray  # [head, query, key]
    uniform: np.ndarray

    def layer(self) -> tuple[Verdict, tuple[str, ...]]:
        """The layer's verdict, and each head's."""
        rates = self.maps.rate(self.maps.sunk)
        heads = tuple(self._pooled([head], rate).name for head, rate in enumerate(rates))
        sunk = [head for head, name in enumerate(heads) if name.endswith("sink")]
        others = np.delete(rates, sunk)
        name, reason = self._pooled(list(range(len(heads))), others.mean() if len(others) else 0)
        if sunk and not name.endswith("sink"):
            name = "mixing" if name == "mixing" and "mixing" in heads else "undetermined"
            by_kind = {heads[head]: [str(h) for h in sunk if heads[h] == heads[head]] for head in sunk}
            listed = [
                f"head {each[0]} is a {kind}"
                if len(each) == 1
                else f"heads {', '.join(each)} are each a {kind}"
                for kind, each in by_kind.items()
            ]
            reason = f"The layer as a whole has no sink, but {', and '.join(listed)}."
        elif sunk and len(sunk) < len(heads):
            reason += f" Of its {len(heads)} heads, {len(sunk)} sank."
        return Verdict(name, reason), heads

    def _pooled(self, heads: list[int], sink_rate: float) -> Verdict:
        mean, uniform = self.mean[heads].mean(0), self.uniform[heads].mean(0)
        if not np.isfinite(mean).all():
            reason = "The attention weights are not finite. Check the inputs for NaN, and the masks."
            return Verdict("undetermined", reason)
        counted = self.maps.real & np.isin(np.arange(len(self.mean)), heads)
        if not counted.any():
            return Verdict("undetermined", "A mask leaves it no weight at all.")
        of_mean = {"position-sink": top_key(mean, uniform)[1].excess}
        if self.attention.has_diagonal:
            of_mean["diagonal-sink"] = diagonal_share(mean, uniform).excess
        sinking, leaning = {}, {}
        for kind in of_mean:
            excess = self.maps.shares[kind].excess[counted]
            sinking[kind] = max(excess.mean(), np.median(excess), of_mean[kind])
            leaning[kind] = max(np.median(excess) * (len(mean) >= _MANY_QUERIES), of_mean[kind])
        if sinking[kind := max(sinking, key=sinking.__getitem__)] >= SINK:
            return Verdict(kind, f"{self._takes(kind, counted, SINK)}.")
        if sink_rate >= LEANING:
            return Verdict(
                "undetermined", f"There is a sink in {sink_rate:.0%} of the sequences, but not in most."
            )
        if leaning[kind := max(leaning, key=leaning.__getitem__)] >= LEANING:
            return Verdict(
                "undetermined",
                f"{self._takes(kind, counted, LEANING)}: leaning towards a {kind}, but short of one.",
            )
        distance = self.maps.distance[counted].mean()
        if distance <= DIFFUSE:
            return Verdict("diffuse", f"Moving {distance:.0%} of the attention would make it uniform.")
        return Verdict(
            "mixing", f"{distance:.0%} of the attention lies away from uniform, and no sink accounts for it."
        )

    def _takes(self, kind: str, counted: np.ndarray, excess: float) -> str:
        """Of the most particular place that accounts for this excess."""
        places = [("the diagonal", self.maps.diagonal)] if kind == "diagonal-sink" else self._places(counted)
        means = {place: Share(*(each[counted].mean() for each in share)) for place, share in places}
        place = next((place for place, share in means.items() if share.excess >= excess), list(means)[-1])
        mass, uniform = means[place]
        takes = f"takes {mass:.0%} of the attention, where uniform attention gives it {uniform:.0%}"
        return f"{place[0].upper()}{place[1:]} {takes}"

    def _places(self, counted: np.ndarray) -> list[tuple[str, Share]]:
        maps, unit, places = self.maps, self.attention.key_word, []
        sunk = counted & maps.sunk_on_key
        sunk = sunk if sunk.any() else counted
        common = int(np.bincount(maps.key[sunk]).argmax())
        name, keys = key_name(self.attention, common), np.full_like(maps.key, common)
        if np.mean((maps.key == maps.first_key)[sunk]) > np.mean(maps.key[sunk] == common):
            name, keys = f"the first {unit} that is no padding", maps.first_key
        if np.mean((maps.key == keys)[sunk]) >= _ONE_PLACE:
            places.append((name, maps.received.at(keys)))
        anywhere = f"one {unit} of each map (most often {name.rstrip(',')})"
        return [*places, (anywhere, maps.received.at(maps.key))]
