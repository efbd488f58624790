"""Run any model without changing it, and record its module calls and softmaxes."""
