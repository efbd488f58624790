"""A backtest: history replayed in folds, each forecast by a run that has seen nothing from its start on."""

from stforecast.backtesting.running import backtest

__all__ = ["backtest"]
