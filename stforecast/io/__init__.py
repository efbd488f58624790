"""A file to the raw table or array that it holds, and writing one. Nothing here knows of traffic."""
