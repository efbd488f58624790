"""What is said before anything else, where a model is worse than a simple rule."""

from collections.abc import Mapping, Sequence

from stforecast.evaluation.scores import RunScores, SensorScores
from stforecast.formatting import format_number, joined
from stforecast.reporting.causes import NO_CAUSE, likely_causes, sensors_behind_a_loss, winning_baseline
from stforecast.reporting.document import Block
from stforecast.reporting.groups import Heading, ScoredGroup
from stforecast.reporting.labels import BASELINES, with_unit
from stforecast.reporting.long_lists import named_sensors
from stforecast.reporting.targets import Target
from stforecast.runs.store.folder import RunFolder

MANY_TIMES = 3  # from here a loss is told as a multiple


def loss_text(
    who: str, errors: Mapping[str, float], causes: Sequence[str], unit: str | None = None
) -> str | None:
    """`errors` has the MAE of `model` and of each baseline. None unless the model is behind one."""
    baseline = winning_baseline(errors)
    if baseline is None:
        return None
    error, rule = errors["model"], errors[baseline]
    sentence = (
        f"{who} is worse than a simple rule, {BASELINES[baseline].meaning}: "
        f"its MAE is {with_unit(format_number(error), unit)} against {format_number(rule)}"
        f"{_how_much(error, rule)}."
    )
    if not causes or NO_CAUSE in causes:
        return " ".join([sentence, *causes])
    return " ".join([sentence, f"Likely cause{'s' if causes[1:] else ''}:", *causes])


def losing_sensors(
    errors: Mapping[str, float],
    by_sensor: SensorScores | None,
    sensors: tuple[str, ...],
    untrained: tuple[str, ...] = (),
) -> list[Block]:
    """All the sensors that a loss is blamed on, of which its opening sentence names the first few."""
    baseline = winning_baseline(errors)
    if baseline is None or by_sensor is None:
        return []
    names = sensors_behind_a_loss(by_sensor, baseline, sensors, untrained)
    return named_sensors("The loss to the best simple rule comes from", names, "loss.csv")


def _how_much(error: float, rule: float) -> str:
    if rule == 0:
        return ""
    if error >= MANY_TIMES * rule:
        return f", or {error / rule:,.1f} times as high"
    change = error / rule - 1
    return f", or {change:.0%} higher" if round(change, 2) else ", or less than 1% higher"


def run_losses(run: RunFolder, evaluated: RunScores | None = None) -> list[str]:
    """A paragraph for each target that lost: in the run's own test, or in what was `evaluated`."""
    targets = Target.all_of(run)
    found = []
    for target, scores in zip(targets, (evaluated or run.scores).targets, strict=True):
        who = f"For {target.name}, the model" if len(targets) > 1 else "The model"
        causes = likely_causes(target, on_new_data=scores if scores.drift else None)
        found.append(loss_text(who, scores.test_maes, causes, target.unit))
    return [text for text in found if text]


def contest_losses(contests: Sequence[ScoredGroup], headings: Sequence[Heading]) -> list[str]:
    """A paragraph for each group. It spells out the best of the forecasters that lost, and names the rest."""
    alone = len({name for contest in contests for name in contest.results}) == 1
    found = []
    for contest, heading in zip(contests, headings, strict=True):
        rules = {name: each.errors.mae for name, each in contest.group.baselines.items()}
        errors = {row.name: row.mae for row in contest.models}
        losers = [
            name for name in sorted(errors, key=errors.__getitem__) if errors[name] > min(rules.values())
        ]
        if not losers:
            continue
        best, *others = losers
        who = "the model" if alone else f"the model {best}"
        who = f"For {heading.label}, {who}" if heading.label else f"T{who[1:]}"
        causes = contest.results[best].loss_causes
        text = loss_text(who, rules | {"model": errors[best]}, causes, contest.group.unit)
        found.append(f"{text} Also behind that rule: {joined(others)}." if others else f"{text}")
    return found
