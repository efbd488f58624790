"""Makes the real data files that the benchmarks, findings and tests read. See docs/results/samples.md."""
