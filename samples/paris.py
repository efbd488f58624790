"""Hourly flow on one link in Paris, as the city's open data portal exports it."""

from samples.copies import copies
from samples.source import Source

SOURCE = Source("louisgthier/paris-traffic-prediction", "ad62f2138f25d49956d24dd29fbf396e4ffc9fd7")
EXPORT = "comptages-routiers-permanents-washington.csv"
SAMPLE = copies({f"paris/{EXPORT}": (SOURCE, f"data/{EXPORT}")})
