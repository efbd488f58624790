"""A forecaster as a row of a table, or a line of a plot: its figures, as a mean over its seeds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from typing import NamedTuple

from stforecast.evaluation.scores import ForecasterScores, Score
from stforecast.evaluation.statistics import spread
from stforecast.reporting.figures import COLOURS, LINE_STYLES, SOFT
from stforecast.reporting.labels import BASELINES, BORROWED_MARK, is_percent, spaced

OVERALL = None  # in place of a step


class Estimate(NamedTuple):
    value: Score  # None if any seed lacks the figure
    sd: float | None = None  # over seeds, if there are several

    def in_percent(self) -> "Estimate":
        if self.value is None:
            return self
        return Estimate(100 * self.value, None if self.sd is None else 100 * self.sd)


@dataclass(frozen=True)
class ScoreRow:
    """A measure is named as for `ForecasterScores.measure`. One that is a share is given in percent."""

    name: str
    seeds: Sequence[ForecasterScores]
    style: str = "-"
    colour: str = COLOURS[0]
    borrows_quantiles: bool = False

    @property
    def marked_name(self) -> str:
        """For wherever its quantiles are scored."""
        return f"{self.name} {BORROWED_MARK}" if self.borrows_quantiles else self.name

    @property
    def horizon(self) -> int:
        return self.seeds[0].errors.horizon

    @property
    def level(self) -> float:
        """Of its intervals."""
        intervals = self.seeds[0].intervals
        assert intervals is not None
        return intervals.level

    @property
    def mae(self) -> float:
        return self.overall("mae") or 0.0

    def has(self, measure: str) -> bool:
        return all(scores.measure(measure) is not None for scores in self.seeds)

    def at(self, measure: str, step: int | None) -> Estimate:
        """The first step is 1."""

        def figure(scores: ForecasterScores) -> Score:
            steps = scores.measure(measure)
            if steps is None:
                return None
            return steps.overall if step is OVERALL else steps.by_step[step - 1]

        estimate = self._over_seeds(figure)
        return estimate.in_percent() if is_percent(measure) else estimate

    def overall(self, measure: str) -> Score:
        return self.at(measure, OVERALL).value

    def in_regime(self, regime: str, measure: str) -> Estimate:
        """`measure` is a field of `RegimeScores`."""

        def figure(scores: ForecasterScores) -> Score:
            found = scores.regime(regime)
            return None if found is None else getattr(found, measure)

        estimate = self._over_seeds(figure)
        return estimate.in_percent() if is_percent(measure) else estimate

    def on_holidays(self) -> Estimate:
        """The MAE."""
        return self._over_seeds(lambda scores: scores.holidays.holidays if scores.holidays else None)

    def on_other_days(self) -> Estimate:
        """The MAE."""
        return self._over_seeds(lambda scores: scores.holidays.other_days if scores.holidays else None)

    def reliability(self) -> dict[float, float]:
        """By level, the share of the targets under that quantile. Empty if any seed lacks it."""
        by_seed = []
        for scores in self.seeds:
            if scores.intervals is None or scores.intervals.reliability is None:
                return {}
            by_seed.append(scores.intervals.reliability)
        shares = {}
        for place, level in enumerate(by_seed[0].levels):
            found = spread([each.observed[place] for each in by_seed])
            if found is not None:
                shares[level] = found.mean
        return shares

    def _over_seeds(self, figure: Callable[[ForecasterScores], Score]) -> Estimate:
        values = [figure(scores) for scores in self.seeds]
        if len(values) == 1:
            return Estimate(values[0])
        found = spread(values)
        return Estimate(None) if found is None else Estimate(found.mean, found.sd)


def model_rows(models: Mapping[str, Sequence[ForecasterScores]]) -> list[ScoreRow]:
    """Each gets a line of its own look."""
    looks = cycle(product(LINE_STYLES, COLOURS))
    return [ScoreRow(name, seeds, *next(looks)) for name, seeds in models.items()]


def baseline_rows(baselines: Mapping[str, ForecasterScores]) -> list[ScoreRow]:
    return [
        ScoreRow(spaced(name), [scores], BASELINES[name].style, SOFT) for name, scores in baselines.items()
    ]
