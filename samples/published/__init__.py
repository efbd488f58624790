"""Benchmarks whose papers have a table of results. `benchmarks.published` scores each by its protocol."""
