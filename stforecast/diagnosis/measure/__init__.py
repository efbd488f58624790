"""Measure and judge each attention that was found, and the forecast of the whole model."""
