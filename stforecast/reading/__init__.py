"""From a raw table or array to a `Series`, with its graph and its known inputs."""
