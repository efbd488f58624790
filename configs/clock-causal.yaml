# The default recipe with the clock that never sees a later step (arXiv 2509.14678).
model:
  attention: clock-causal
