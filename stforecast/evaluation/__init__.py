"""Metrics, baselines, intervals, and statistics over seeds. Nothing here imports torch."""
