"""The plain sentences that a report opens with, for someone who will read no table."""

import math
from collections.abc import Sequence

from stforecast.evaluation.statistics import Difference
from stforecast.formatting import SECONDS, column_format, format_duration, joined
from stforecast.io.spelling import counted
from stforecast.reporting.differences import Comparison
from stforecast.reporting.groups import Group, Heading, ScoredGroup, stand_apart
from stforecast.reporting.labels import BASELINES, FITTED_RANGE, spaced, with_unit
from stforecast.reporting.rows import ScoreRow

MOST_NAMED = 4  # comparisons that are spelled out
NAMED_REGIMES = {"congested": "in congestion", "jam_onset": "when a jam began", "holiday": "on holidays"}


def scope(groups: Sequence[Group]) -> str:
    """What was forecast, where the `groups` are the targets of one file."""
    group, what = groups[0], f"{joined([each.target for each in groups])} at " if groups[1:] else ""
    horizon, windows = group.protocol.horizon, group.protocol.windows.test
    tested = (windows + horizon - 1) * group.freq_seconds
    period = next((name for name in ("day", "hour") if tested >= 2 * SECONDS[name]), "minute")
    return (
        f"Forecasts of {what}{counted(group.sensors, 'sensor')} in {group.data}, up to "
        f"{format_duration(horizon * group.freq_seconds)} ahead, tested on the last "
        f"{counted(round(tested / SECONDS[period]), period)} of the readings."
    )


def lead(groups: Sequence[Group], introduction: str) -> str:
    return introduction if not groups or stand_apart(groups) else f"{scope(groups)} {introduction}".strip()


def findings(contests: Sequence[ScoredGroup], headings: Sequence[Heading]) -> list[str]:
    """Paragraphs. With several groups, each has one."""
    apart, found = stand_apart([each.group for each in contests]), []
    for contest, heading in zip(contests, headings, strict=True):
        label = heading.label
        if (
            label
            and len(contest.results) == 1
            and len({name for each in contests for name in each.results}) > 1
        ):
            label += f" ({contest.group.variants[0]})"
        start = f"For {label}: {scope([contest.group]) if apart else ''}".strip() if label else ""
        found += paragraphs(start, _topics(contest))
    return found


def paragraphs(start: str, topics: Sequence[Sequence[str]]) -> list[str]:
    """One for each topic or, after a `start` that says what they are about, one for all."""
    parts = [" ".join(sentences) for sentences in topics if sentences]
    return [" ".join([start, *parts])] if start else parts


def on_its_own(row: ScoreRow, unit: str | None, freq_seconds: float | None) -> list[list[str]]:
    """Sentences on a forecaster's error, on its intervals, and on jams."""
    error = [f"The forecast is off by {_amount(row.mae, unit)} on average{_by_step(row, freq_seconds)}."]
    if row.borrows_quantiles:
        return [[*error, *_pooled(row)], [FITTED_RANGE, *_interval(row, unit)]]
    return [[*error, *_pooled(row)], _interval(row, unit), _jams(row)]


def _pooled(row: ScoreRow) -> list[str]:
    return [f"That is the mean of {len(row.seeds)} seeds."] if len(row.seeds) > 1 else []


def _topics(contest: ScoredGroup) -> list[list[str]]:
    group, best = contest.group, min(contest.models, key=lambda each: each.mae)
    context = [*_against_baseline(best, contest), *_on_holidays(best, contest)]
    if len(contest.results) == 1:
        error, *odds = on_its_own(best, group.unit, group.freq_seconds)
        return [[*error, *context], *odds]
    error = [f"The most accurate is {best.name}, off by {_amount(best.mae, group.unit)} on average."]
    return [[*error, *_pooled(best), *context], _tested(contest)]


def _tested(contest: ScoredGroup) -> list[str]:
    """What the paired tests found, and no more than they tested."""
    results = contest.results
    by_error = [each for each in contest.by_error if each[1] in results]
    by_interval_score = [
        (name, reference, found)
        for name, reference, found in contest.by_interval_score
        if not (results[name].borrows_quantiles or results[reference].borrows_quantiles)
    ]
    only_pair = len(results) == 2
    sentences = [
        *_verdicts(by_error, "error", only_pair),
        *_verdicts(by_interval_score, "interval score", only_pair),
    ]
    if any(_is_decided(found) and found.on_one_seed for *_, found in (*by_error, *by_interval_score)):
        sentences.append("That is from one training of each, and another could give another answer.")
    if by_error and len(by_error) < math.comb(len(results), 2):
        references = list(dict.fromkeys(reference for _, reference, _ in by_error))
        sentences.append(f"Only differences from {joined(references)} were tested.")
    return sentences


def _is_decided(found: Difference) -> bool:
    return found.verdict in ("better", "worse")


def _amount(value: float, unit: str | None) -> str:
    return with_unit(f"{value:,{column_format(10 * value)}}", unit)


def _by_step(row: ScoreRow, freq_seconds: float | None) -> str:
    near = row.at("mae", 1).value
    far = row.at("mae", row.horizon).value
    if row.horizon == 1 or near is None or far is None:
        return ""
    first, last = (
        format_duration(step * freq_seconds) if freq_seconds else counted(step, "step")
        for step in (1, row.horizon)
    )
    return f": by {_amount(near, None)} at {first} ahead, and by {_amount(far, None)} at {last}"


def _against_baseline(row: ScoreRow, contest: ScoredGroup) -> list[str]:
    rule = min(contest.baselines, key=lambda each: each.mae)
    meaning = next(each.meaning for name, each in BASELINES.items() if spaced(name) == rule.name)
    text = f"The best simple rule, {meaning}, is off by {_amount(rule.mae, contest.group.unit)}"
    if not rule.mae:
        return [f"{text}."]
    change = row.mae / rule.mae - 1
    if abs(change) < 0.005:
        return [f"{text}, which is about the same."]
    sentences = [f"{text}, so the model's error is {abs(change):.0%} {'lower' if change < 0 else 'higher'}."]
    verdict = next((found.verdict for _, other, found in contest.by_error if other == rule.name), None)
    if change > 0 and verdict in ("too little data", "no difference found"):
        sentences.append("This test cannot tell whether it would lose on other days too.")
    elif verdict == "too little data":
        sentences.append("The test period is too short to tell that from chance.")
    elif verdict == "no difference found":
        sentences.append("That difference could be chance.")
    return sentences


def _on_holidays(row: ScoreRow, contest: ScoredGroup) -> list[str]:
    error = row.on_holidays().value
    if error is None:
        return []
    rules = min(each.on_holidays().value or 0.0 for each in contest.baselines)
    return [
        f"On holidays it is off by {_amount(error, contest.group.unit)}, "
        f"and the best simple rule by {_amount(rules, None)}."
    ]


def _interval(row: ScoreRow, unit: str | None) -> list[str]:
    if row.overall("coverage") is None:
        return []
    sentences = [
        f"Each forecast comes with a range that should hold {row.level:.0%} of the readings.",
        f"It was {_amount(row.overall('width') or 0.0, unit)} wide on average, "
        f"and held {row.overall('coverage'):.0f}%.",
    ]
    shares = []
    for regime, when in NAMED_REGIMES.items():
        share = row.in_regime(regime, "coverage").value
        if share is not None:
            shares.append(f"{share:.0f}% {when}")
    return [*sentences, f"It held {joined(shares)}."] if shares else sentences


def _jams(row: ScoreRow) -> list[str]:
    caught = row.overall("caught")
    if caught is None:
        return []
    right = row.overall("precision")
    if right is None:
        return ["It never gave warning of a jam while the road was still free."]
    return [
        f"When a free road was about to jam, it gave warning {caught:.0f}% of the time, "
        f"and {right:.0f}% of its warnings came true."
    ]


def _how_much(difference: Difference) -> str:
    way = "lower" if difference.mean < 0 else "higher"
    percent = difference.percent(abs(difference.mean))
    if percent is None:
        return way
    return f"{percent:.1f}% {way}" if round(percent, 1) else f"less than 0.1% {way}"


def _verdicts(found: Sequence[Comparison], measure: str, only_pair: bool) -> list[str]:
    decided = [each for each in found if _is_decided(each[2])]
    decided.sort(key=lambda each: each[2].mean)
    sentences = [
        f"The {measure} of {name} is {_how_much(each)} than that of {other}."
        for name, other, each in decided[:MOST_NAMED]
    ]
    if decided[MOST_NAMED:]:
        sentences.append(f"The tables show {counted(len(decided) - MOST_NAMED, 'more such difference')}.")
    undecided: dict[tuple[str, str], list[str]] = {}  # by the verdict and the reference
    for name, reference, each in found:
        if not _is_decided(each):
            undecided.setdefault((each.verdict, reference), []).append(name)
    for (verdict, reference), names in undecided.items():
        if verdict == "too little data":
            pair = "" if only_pair else f" {joined(names)} with {reference}"
            several = any(each.seeds > 1 for name, _, each in found if name in names)
            seeds = ", or else the seeds differ too much" if several else ""
            sentences.append(f"The test period is too short to compare{pair} by {measure}{seeds}.")
        elif only_pair:
            sentences.append(f"No difference in {measure} can be told from chance.")
        else:
            sentences.append(f"In {measure}, {joined(names)} may differ from {reference} by chance alone.")
    return sentences
