"""The steps from a graph's file to its adjacency. `stforecast.data.graph` runs them."""
