"""What the probe found in a variant's temporal attention, over its seeds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from stforecast.diagnosis import Diagnosis, Layer
from stforecast.diagnosis.show.tables import EDITS
from stforecast.diagnosis.values import finite

BySeed = list[float | None]
PROBED = ("diagonal_mass", "diagonal_sensitivity", "off_diagonal_sensitivity", "entropy")  # fields of `Layer`


@dataclass(frozen=True)
class BesideUniform:
    model: BySeed
    uniform: BySeed


@dataclass(frozen=True)
class LayerOverSeeds:
    verdicts: dict[str, int]  # how many seeds got each, the commonest first
    figures: dict[str, BesideUniform]  # each of `PROBED`
    sink_rate: BySeed
    effect: dict[str, BySeed]  # on the error, of each of `EDITS`

    @classmethod
    def of(cls, by_seed: Sequence[Layer]) -> Self:
        def field(name: str) -> BySeed:
            return [finite(getattr(layer, name)) for layer in by_seed]

        return cls(
            verdicts=dict(Counter(layer.verdict for layer in by_seed).most_common()),
            figures={name: BesideUniform(field(name), field(f"uniform_{name}")) for name in PROBED},
            sink_rate=[layer.mean_sink_rate for layer in by_seed],
            effect=_by_edit([layer.effect for layer in by_seed]),
        )


@dataclass(frozen=True)
class AttentionOverSeeds:
    layers: dict[str, LayerOverSeeds]
    effect: dict[str, BySeed]  # of all layers at once

    @classmethod
    def of(cls, probes: Sequence[Diagnosis | None]) -> Self:
        """A seed that was not probed has None."""
        layers: dict[str, list[Layer]] = {}
        for probe in probes:
            for layer in probe.layers if probe else ():
                layers.setdefault(layer.name, []).append(layer)
        return cls(
            layers={name: LayerOverSeeds.of(by_seed) for name, by_seed in layers.items()},
            effect=_by_edit([probe.effect if probe else None for probe in probes]),
        )


def _by_edit(by_seed: Sequence[Mapping[str, float | None] | None]) -> dict[str, BySeed]:
    return {edit: [(effects or {}).get(edit) for effects in by_seed] for edit in EDITS}
