"""The one reader and the one writer of `backtest.json` and of a fold in it.

docs/reference/backtests.md shows the layout.
"""

from stforecast.backtesting.result import BacktestResult, FoldResult, FoldScores
from stforecast.evaluation.score_json import Json, from_json, read_targets, to_json, write_targets
from stforecast.evaluation.scores import ErrorScores

FORMAT = 1


def write_result(result: BacktestResult) -> Json:
    return {
        "format": FORMAT,
        "refit": result.refit,
        "sensors": list(result.sensors),
        "overall": write_targets(result.overall(), to_json),
        "folds": [write_fold(fold) for fold in result.folds],
    }


def read_result(document: Json) -> BacktestResult:
    folds = tuple(read_fold(fold) for fold in document["folds"])
    return BacktestResult(document["refit"], tuple(document["sensors"]), folds)


def write_fold(fold: FoldResult) -> Json:
    document: Json = {"start": fold.start, "end": fold.end, "run": fold.run}
    if fold.borrows_quantiles is not None:
        document["borrows_quantiles"] = fold.borrows_quantiles
    return document | write_targets(fold.targets, _write_target)


def read_fold(document: Json) -> FoldResult:
    targets = read_targets(document, _read_target)
    borrows_quantiles = document.get("borrows_quantiles")
    return FoldResult(document["start"], document["end"], document["run"], targets, borrows_quantiles)


def _write_target(scores: FoldScores) -> Json:
    """Each forecaster's errors stand at the top, under its name."""
    document = to_json(scores)
    return document.pop("errors") | document


def _read_target(document: Json) -> FoldScores:
    forecasters = document["sensors"]["mae"]
    errors = {name: from_json(ErrorScores, document[name]) for name in forecasters}
    return from_json(FoldScores, document | {"errors": errors})
