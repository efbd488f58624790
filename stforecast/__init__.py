"""Spatio-temporal traffic forecasting, with a probe for attention sinks."""

__version__ = "0.1.0"
