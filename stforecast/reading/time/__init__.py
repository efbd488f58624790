"""When each reading was taken, and the regular grid of steps that it belongs to."""
