"""Forecasts that any program saved, as arrays or as a table, and their scores."""
