# The default recipe with stochastic clock attention (arXiv 2509.14678), whose clocks run from 0 to 1.
model:
  attention: clock
