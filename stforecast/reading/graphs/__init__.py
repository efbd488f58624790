"""From a file of roads or coordinates to one adjacency. `read` runs the steps."""
