"""Data that is too large for memory: read in pieces, put in order on disk, and mapped from the cache."""
