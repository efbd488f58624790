"""Tell which recorded softmaxes are temporal attention, and find the block and heads of each."""
