# A lower error, at about seven times the default's cost: seven wider models, averaged.
model:
  hidden: 96
train:
  members: 7
  probe: false # its cost grows with the square of the members; `stforecast probe RUN` gives it later
