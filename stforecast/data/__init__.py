"""Files to one validated series with its graph. Nothing here imports torch."""
